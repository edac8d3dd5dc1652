#!/bin/sh
# Regenerates the chart's CRDs from the Rust types, its version from Cargo.toml, its copy of values.yaml, install.yaml
# from the chart, and argocd-health.yaml from its script. Needs cargo and helm.
set -eu
cd "$(dirname "$0")"

# Each output is complete before its file is opened, so a failure leaves the old file in place.
crds=$("${CARGO:-cargo}" run --quiet --package tailkeeper-api --example print-crds)
printf '%s\n' "$crds" > chart/files/crds.yaml
crds=$("${CARGO:-cargo}" run --quiet --package tailkeeper-api --example print-crds -- own)
printf '%s\n' "$crds" > chart/files/own-crds.yaml

version=$(./version.sh --declared)
chart=$(sed -E "s/^(version|appVersion): .*/\1: $version/" chart/Chart.yaml)
printf '%s\n' "$chart" > chart/Chart.yaml

{
  echo '# Copied from values.yaml by deploy/render.sh; do not edit. Templates cannot read that file.'
  sed '/^ *#/d; /^$/d' chart/values.yaml
} > chart/files/defaults.yaml

manifest=$(./manifest.sh chart 'Rendered from deploy/chart by deploy/render.sh; do not edit.')
printf '%s\n' "$manifest" > install.yaml

script=$(sed 's/^./    &/' argocd/health.lua)
key=resource.customizations.health
cat > argocd-health.yaml <<END
# Rendered from deploy/argocd/health.lua by deploy/render.sh; do not edit. Health checks for Argo CD:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml
data:
  $key.tailscale.com_ProxyGroup: &health |
$script
  $key.tailscale.com_Connector: *health
  $key.tailscale.com_DNSConfig: *health
  $key.tailscale.com_PeerRelay: *health
  $key.tailscale.com_Recorder: *health
  $key.tailscale.com_Tailnet: *health
  $key.tailkeeper.dev_TenantPolicy: *health
  $key.networking.k8s.io_Ingress: *health
  $key.Service: *health
  # The operator points an egress Service at its proxy, which is no drift.
  resource.customizations.ignoreDifferences.Service: |
    jqPathExpressions:
      - >-
        select(any(.metadata.annotations["tailscale.com/" + ("tailnet-fqdn", "tailnet-ip", "ts-tailnet-target-ip")];
        . != null and . != "")) | .spec.type, .spec.externalName, .spec.selector
END
