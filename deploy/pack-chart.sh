#!/bin/sh
# Writes tailkeeper-chart.tgz and install.yaml into FOLDER, for the image REPOSITORY:TAG@DIGEST. Needs helm.
#
#   deploy/pack-chart.sh FOLDER VERSION REPOSITORY TAG DIGEST
set -eu
[ $# -eq 5 ] || { echo "usage: $0 FOLDER VERSION REPOSITORY TAG DIGEST" >&2; exit 2; }
folder=$1 version=$2 repository=$3 tag=$4 digest=$5 deploy=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -R "$deploy/chart" "$work/chart"
for file in values.yaml files/defaults.yaml; do
  sed "s|^    repository: tailkeeper\$|    repository: $repository|" "$work/chart/$file" > "$work/edited"
  mv "$work/edited" "$work/chart/$file"
done
# Not a value, which `helm upgrade --reuse-values` would carry over from the last release.
sed "s|^\(  tailkeeper.dev/image-digest:\).*|\1 $digest|" "$work/chart/Chart.yaml" > "$work/edited"
mv "$work/edited" "$work/chart/Chart.yaml"
helm package "$work/chart" --version "$version" --app-version "$tag" --destination "$work" > /dev/null
mv "$work/tailkeeper-$version.tgz" "$folder/tailkeeper-chart.tgz"

"$deploy/manifest.sh" "$folder/tailkeeper-chart.tgz" "tailkeeper $version, with the chart's default values." \
  > "$folder/install.yaml"
if ! grep -qF "image: \"$repository:$tag@$digest\"" "$folder/install.yaml"; then
  echo "$0: the packaged chart does not run $repository:$tag@$digest" >&2
  exit 1
fi
