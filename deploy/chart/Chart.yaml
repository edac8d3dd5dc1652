apiVersion: v2
name: tailkeeper
description: A Tailscale operator for Kubernetes with admission checks and status that explains itself
type: application
version: 0.1.0
appVersion: 0.1.0
# Webhook matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
annotations:
  # The default tag of the proxy image. It must be the release in api/src/images.rs.
  tailkeeper.dev/tailscale-version: v1.104.7
keywords: [tailscale, operator, admission]
