apiVersion: v2
name: tailkeeper
description: A Tailscale operator for Kubernetes with admission checks and status that explains itself
type: application
# deploy/render.sh copies both from Cargo.toml.
version: 0.1.0
appVersion: 0.1.0
# Webhook matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
annotations:
  # The default tag of the proxy image. It must be the release in api/src/images.rs.
  tailkeeper.dev/tailscale-version: v1.104.7
  # deploy/release.sh sets this in the packaged chart, so that a rebuilt image replaces the operator's Pods.
  tailkeeper.dev/image-digest: ""
keywords: [tailscale, operator, admission]
