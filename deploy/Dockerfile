# From the repository's root: docker build -f deploy/Dockerfile -t REGISTRY/tailkeeper:0.1.0 .
# deploy/image.sh builds an image with no container engine.

# Both stages are Debian 13, for amd64 or arm64, so the binary finds the C library that it was linked against.
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package tailkeeper --bin tailkeeper

# Holds the C library and CA certificates, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/tailkeeper /usr/local/bin/tailkeeper
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8081 10250
ENTRYPOINT ["/usr/local/bin/tailkeeper"]
CMD ["run"]
