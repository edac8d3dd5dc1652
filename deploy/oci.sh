#!/bin/sh
# Packs folders as an OCI image archive, with one single-layer image for each architecture. Needs GNU tar.
# Prints the digest of the whole.
#
#   deploy/oci.sh ARCHIVE REFERENCE CONFIG ARCH=FOLDER...
#
# CONFIG is the JSON object that holds Entrypoint, Env, User and so on. The same input gives the same archive.
set -eu
[ $# -ge 4 ] || { echo "usage: $0 ARCHIVE REFERENCE CONFIG ARCH=FOLDER..." >&2; exit 2; }
archive=$1 reference=$2 config=$3
shift 3
case $reference in
  *[!A-Za-z0-9._/:-]*) echo "$0: '$reference' is not an image reference" >&2; exit 2 ;;
esac
case ${reference##*/} in
  *:*) ;;
  *) echo "$0: '$reference' has no tag" >&2; exit 2 ;;
esac

layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"
pack() { tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=u+w,go-w,a+rX "$@"; }

# Files $layout/new under its digest, and sets $digest and the members of its $descriptor.
store() {
  digest=$(sha256sum < "$layout/new" | cut -d ' ' -f 1)
  descriptor="\"mediaType\":\"application/vnd.oci.image.$1\",\"digest\":\"sha256:$digest\",\"size\":$(wc -c < "$layout/new")"
  mv "$layout/new" "$layout/blobs/sha256/$digest"
}

manifests=
for image; do
  platform="\"architecture\":\"${image%%=*}\",\"os\":\"linux\""
  pack --file "$layout/layer" --directory "${image#*=}" .
  unpacked=$(sha256sum < "$layout/layer" | cut -d ' ' -f 1)
  # Here, since compressing it during a push would change the digest. Fast, since each run of the lab does it.
  gzip --fast --no-name < "$layout/layer" > "$layout/new"
  store layer.v1.tar+gzip
  layer=$descriptor
  printf '{%s,"config":%s,"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' "$platform" "$config" "$unpacked" > "$layout/new"
  store config.v1+json
  printf '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":{%s},"layers":[{%s}]}' \
    "$descriptor" "$layer" > "$layout/new"
  store manifest.v1+json
  manifests="${manifests:+$manifests,}{$descriptor,\"platform\":{$platform}}"
done
printf '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.index.v1+json","manifests":[%s]}' "$manifests" > "$layout/new"
store index.v1+json

by_tag="\"io.containerd.image.name\":\"$reference\",\"org.opencontainers.image.ref.name\":\"${reference##*:}\""
# A Node that imports the archive finds the image by its digest only if it has that name too.
by_digest="\"io.containerd.image.name\":\"${reference%:*}@sha256:$digest\""
printf '{"schemaVersion":2,"manifests":[{%s,"annotations":{%s}},{%s,"annotations":{%s}}]}' \
  "$descriptor" "$by_tag" "$descriptor" "$by_digest" > "$layout/index.json"
printf '{"imageLayoutVersion":"1.0.0"}' > "$layout/oci-layout"
pack --file "$archive" --directory "$layout" blobs index.json oci-layout
echo "sha256:$digest"
