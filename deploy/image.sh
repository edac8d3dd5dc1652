#!/bin/sh
# Builds the operator's image as an OCI archive, and prints its digest. Needs Debian or Ubuntu, but no container engine
# and no root. release.sh and the lab both use it.
#
#   deploy/image.sh ARCHIVE REFERENCE [amd64=BINARY] [arm64=BINARY]
#   deploy/image.sh --check ARCH     only sees whether the base can be fetched
#
# The base is the C library and the CA certificates of this machine's release, with their current updates, so a binary
# that was linked here finds what it needs.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Runs apt-get for $arch on package lists of its own, so that the host's stay as they are.
apt_get() {
  apt-get -qq -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o "Dir::State::Lists=$work/$arch/lists" \
    -o "Dir::Cache=$work/$arch" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)" "$@"
}

fetch_base() {
  mkdir -p "$work/$arch/lists/partial"
  apt_get update --error-on=any >&2
  (cd "$work/$arch" && apt_get download libc6 libgcc-s1 ca-certificates >&2)
}

if [ $# -eq 2 ] && [ "$1" = --check ]; then
  arch=$2
  fetch_base
  exit
fi
[ $# -ge 3 ] || { echo "usage: $0 ARCHIVE REFERENCE ARCH=BINARY..." >&2; exit 2; }
archive=$1 reference=$2 deploy=$(dirname "$0")
shift 2

for image; do
  arch=${image%%=*} binary=${image#*=}
  # The machine's number in an ELF header.
  case $arch in
    amd64) machine=62 ;;
    arm64) machine=183 ;;
    *) echo "$0: '$image' must start with amd64= or arm64=" >&2; exit 2 ;;
  esac
  if [ "$(od -An -tu1 -j18 -N1 "$binary" | tr -d ' ')" != $machine ]; then
    echo "$0: $binary is not a program for $arch" >&2
    exit 2
  fi

  root=$work/$arch/root
  mkdir -p "$root/var/lib/dpkg/status.d" "$root/usr/lib" "$root/usr/lib64"
  ln -s usr/lib usr/lib64 "$root"
  fetch_base
  for package in "$work/$arch"/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
    # Where vulnerability scanners look in an image that has no dpkg.
    dpkg-deb --field "$package" > "$root/var/lib/dpkg/status.d/$(dpkg-deb --field "$package" Package)"
  done
  cp /etc/os-release "$root/etc"
  cat "$root"/usr/share/ca-certificates/mozilla/*.crt > "$root/etc/ssl/certs/ca-certificates.crt"
  rm -rf "$root"/usr/lib/*/gconv "$root/usr/sbin" "$root/usr/share/ca-certificates" "$root/usr/share/man"
  install -D "$binary" "$root/usr/local/bin/tailkeeper"
  shift
  set -- "$@" "$arch=$root"
done

# The user is a number, so that the kubelet can verify runAsNonRoot.
"$deploy/oci.sh" "$archive" "$reference" '{
  "User": "65532:65532",
  "Env": ["PATH=/usr/local/bin", "SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt"],
  "ExposedPorts": {"8081/tcp": {}, "10250/tcp": {}},
  "Entrypoint": ["/usr/local/bin/tailkeeper"],
  "Cmd": ["run"]
}' "$@"
