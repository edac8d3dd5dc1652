#!/bin/sh
# Prints the version of this checkout: that of Cargo.toml at its tag, and otherwise one that says "untagged".
#
#   deploy/version.sh [--declared]
#
# --declared prints that of Cargo.toml in any case.
set -eu
cd "$(dirname "$0")/.."
declared=$(sed -n '/^\[workspace.package\]/,/^\[/s/^version = "\(.*\)"$/\1/p' Cargo.toml)
[ -n "$declared" ] || { echo "$0: Cargo.toml has no version under [workspace.package]" >&2; exit 1; }
if [ "${1-}" = --declared ]; then
  echo "$declared"
  exit
fi

# Helm installs the highest version that is no prerelease. So an untagged one rises with each build, stays below every
# release, and says what it is only after the "+".
untagged="0.0.$(date -u +%Y%m%d%H%M%S)+untagged"
if [ ! -e .git ]; then
  echo "$untagged"
  exit
fi
commit=$(git rev-parse --short=7 HEAD)
tags=$(git tag --points-at HEAD --list 'v[0-9]*')
changes=$(git status --porcelain)
if [ -n "$changes" ]; then
  [ -z "$tags" ] || echo "$0: this build is not $tags, because git status lists changes" >&2
  echo "$untagged.g$commit.dirty"
  exit
fi

if [ -z "$tags" ]; then
  echo "$untagged.g$commit"
elif echo "$tags" | grep -qxF "v$declared"; then
  echo "$declared"
else
  echo "$0: this commit has the tag $tags, but Cargo.toml says $declared. Correct one of them." >&2
  exit 1
fi
