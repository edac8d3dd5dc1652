#!/bin/sh
# Regenerates the chart's CRDs from the Rust types, then install.yaml from the chart. Needs cargo and helm.
set -eu
cd "$(dirname "$0")"

# Each output is complete before its file is opened, so a failure leaves the old file in place.
crds=$("${CARGO:-cargo}" run --quiet --package tailkeeper-api --example print-crds)
printf '%s\n' "$crds" > chart/files/crds.yaml

objects=$(helm template tailkeeper chart --namespace tailscale)
cat > install.yaml <<END
# Rendered from deploy/chart by deploy/render.sh; do not edit. Holds everything but the credentials.
apiVersion: v1
kind: Namespace
metadata:
  name: tailscale
$objects
END
