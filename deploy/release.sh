#!/bin/sh
# Makes a release of this checkout. docs/contributing/release.md describes what it makes.
set -eu

usage() {
  cat <<END
usage: deploy/release.sh [--registry REGISTRY] [--plain-http] [--arch ARCH]... [--out FOLDER]

Builds the image, the chart, install.yaml and the tailkeeper command, with their checksums.

  --registry REGISTRY  push the image and the chart there, such as registry.example.com/team
  --plain-http         that registry has no TLS; this is assumed of one on loopback
  --arch ARCH          build only for amd64, or only for arm64 [default: both]
  --out FOLDER         where the files go [default: target/dist]
END
}

fail() {
  echo "release.sh: $*" >&2
  exit 1
}

bad_usage() {
  echo "release.sh: $*" >&2
  usage >&2
  exit 2
}

step() { echo "==> $*"; }

root=$(cd "$(dirname "$0")/.." && pwd)
registry='' plain_http=false architectures='' out=$root/target/dist
while [ $# -gt 0 ]; do
  option=$1
  shift
  case $option in
    -h | --help) usage; exit ;;
    --plain-http) plain_http=true; continue ;;
    --registry=* | --arch=* | --out=*) value=${option#*=} option=${option%%=*} ;;
    --registry | --arch | --out) value=${1-}; [ $# -eq 0 ] || shift ;;
    *) bad_usage "there is no option $option" ;;
  esac
  [ -n "$value" ] || bad_usage "$option needs a value"
  case $option:$value in
    --registry:*) registry=${value#oci://}; registry=${registry%/} ;;
    --out:/*) out=$value ;;
    --out:*) out=$PWD/$value ;;
    --arch:amd64 | --arch:arm64) architectures="${architectures%" $value"} $value" ;;
    *) bad_usage "--arch must be amd64 or arm64, not $value" ;;
  esac
done
case $architectures in
  '' | *amd64*arm64* | *arm64*amd64*) architectures='amd64 arm64' ;;
esac

if [ -n "$registry" ]; then
  # A first part with no dot or port would be read as an account on Docker Hub.
  host='(localhost(:[0-9]+)?|[a-z0-9-]+((\.[a-z0-9-]+)+(:[0-9]+)?|:[0-9]+))'
  echo "$registry" | grep -qxE "$host(/[a-z0-9]+([._-]+[a-z0-9]+)*)*" ||
    bad_usage "--registry must be a host and a path in lower case, such as registry.example.com/team, not $registry"
  if echo "$registry" | grep -qE '^(localhost|127(\.[0-9]+){3})([:/]|$)'; then plain_http=true; fi
fi

# Sets $target for Rust, and $compiler, which links and builds the C code of dependencies.
select_architecture() {
  case $1 in
    amd64) target=x86_64-unknown-linux-gnu compiler=x86_64-linux-gnu-gcc ;;
    arm64) target=aarch64-unknown-linux-gnu compiler=aarch64-linux-gnu-gcc ;;
  esac
}

has() { command -v "$1" > /dev/null; }
lacks() { missing="$missing
  $1"; }

# Names all that is missing at once, and before the long build.
check_tools() {
  if ! has apt-get || ! has dpkg-deb; then
    fail "the image is made from Debian's packages, so this needs apt-get and dpkg-deb." \
      "Run it on Debian or Ubuntu, or in a Debian container."
  fi
  missing=''
  [ ! -e .git ] || has git || lacks "git: apt-get install git"
  has helm || lacks "helm: see https://helm.sh/docs/intro/install/"
  [ -z "$registry" ] || has skopeo || lacks "skopeo, to push the image: apt-get install skopeo"
  has cc || lacks "a C compiler: apt-get install build-essential"
  if ! has cargo; then
    lacks "cargo: install Rust from https://rustup.rs"
  elif ! rustc --version > /dev/null 2>&1; then
    lacks "the Rust of rust-toolchain.toml: run 'rustup toolchain install' in $root"
  fi

  native=$(dpkg --print-architecture) hint=''
  for arch in $architectures; do
    [ "$arch" != "$native" ] || continue
    select_architecture "$arch"
    before=$missing
    package=gcc-$(echo "${compiler%-gcc}" | tr _ -)
    has "$compiler" || lacks "$compiler: apt-get install $package libc6-dev-$arch-cross"
    [ -d "$(rustc --print target-libdir --target "$target" 2> /dev/null)" ] ||
      lacks "Rust's library for $arch: run 'rustup target add $target' in $root"
    [ "$missing" = "$before" ] || hint="
If all your Nodes are $native, --arch $native needs nothing for $arch."
  done
  [ -z "$missing" ] || fail "these are missing:$missing$hint"

  for arch in $architectures; do
    deploy/image.sh --check "$arch" ||
      fail "apt cannot fetch the image's packages for $arch. Add a source that has them, or build only the other with --arch."
  done
}

# Builds tailkeeper-linux-ARCH for each architecture, and the image that holds them.
build() {
  builds=${CARGO_TARGET_DIR:-target}
  set --
  for arch in $architectures; do
    step "Compiling tailkeeper $version for $arch"
    select_architecture "$arch"
    # A linker for this machine would apply to macros too, and each architecture would compile them anew for the other.
    [ "$arch" = "$native" ] || export "CARGO_TARGET_$(echo "$target" | tr a-z- A-Z_)_LINKER=$compiler"
    TAILKEEPER_BUILD_VERSION=$version cargo build --release --locked --bin tailkeeper --target "$target" \
      --target-dir "$builds"
    cp "$builds/$target/release/tailkeeper" "$work/tailkeeper-linux-$arch"
    set -- "$@" "$arch=$work/tailkeeper-linux-$arch"
  done
  step "Building the image $repository:$tag"
  digest=$(deploy/image.sh "$work/tailkeeper-image.tar" "$repository:$tag" "$@")
}

# Runs a command that pushes. From the first failure on it adds them to $unpushed, for the user to run.
push_with() {
  if [ -z "$unpushed" ] && "$@"; then return; fi
  unpushed="$unpushed
 $(printf " '%s'" "$@")"
}

# The image goes first, so that no chart in the registry names one that is not there.
push() {
  unpushed='' verify_tls=true
  [ $plain_http = false ] || verify_tls=false
  step "Pushing the image and the chart"
  push_with skopeo copy --quiet --all --preserve-digests --dest-tls-verify=$verify_tls \
    "oci-archive:$out/tailkeeper-image.tar:$tag" "docker://$repository:$tag"
  push_with helm push "$out/tailkeeper-chart.tgz" "oci://$registry/charts" --plain-http=$plain_http
  [ -z "$unpushed" ] || fail "tailkeeper $version is built, but the push failed. If the registry needs a login, run" \
    "'skopeo login ${registry%%/*}' and 'helm registry login ${registry%%/*}'. Then finish with:$unpushed"
}

cd "$root"
check_tools
version=$(deploy/version.sh)
# A tag cannot hold a "+". Helm replaces it in the same way.
tag=$(echo "$version" | tr + _)
repository=${registry:-localhost}/tailkeeper
mkdir -p "$out"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

build
step "Packaging the chart"
deploy/pack-chart.sh "$work" "$version" "$repository" "$tag" "$digest"
(cd "$work" && sha256sum install.yaml tailkeeper-* > SHA256SUMS)
# An earlier run may have built for another architecture.
rm -f "$out/tailkeeper-linux-amd64" "$out/tailkeeper-linux-arm64"
mv "$work"/* "$out"

if [ -n "$registry" ]; then
  push
  chart="oci://$registry/charts/tailkeeper --version $version"
  [ $plain_http = false ] || chart="$chart --plain-http"
  next="Install it with:"
else
  chart=$out/tailkeeper-chart.tgz
  next="Nothing was pushed, as no --registry was given. Import tailkeeper-image.tar on each Node, and install it with:"
fi
cat <<END

tailkeeper $version is in $out. $next

  helm install tailkeeper $chart \\
    -n tailscale --create-namespace --wait --set oauth.clientId=... --set oauth.clientSecret=...
END
