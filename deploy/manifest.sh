#!/bin/sh
# Prints install.yaml: a comment that starts with ORIGIN, the namespace, and CHART with its default values. Needs helm.
#
#   deploy/manifest.sh CHART ORIGIN
set -eu
[ $# -eq 2 ] || { echo "usage: $0 CHART ORIGIN" >&2; exit 2; }

objects=$(helm template tailkeeper "$1" --namespace tailscale)
cat <<END
# $2 Holds everything but the credentials.
apiVersion: v1
kind: Namespace
metadata:
  name: tailscale
$objects
END
