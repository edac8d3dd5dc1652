# Rendered from deploy/argocd/health.lua by deploy/render.sh; do not edit. Health checks for Argo CD:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.tailscale.com_ProxyGroup: &health |
    -- Argo CD opens no string or math library for this script, and gives `os` only through `require`.

    ---@class Health
    ---@field status "Healthy"|"Progressing"|"Suspended"|"Degraded"
    ---@field message? string

    ---@class Condition
    ---@field type string
    ---@field status string
    ---@field reason string
    ---@field message? string
    ---@field observedGeneration? integer

    --- Reasons that a sound object passes through. Degraded would fail its sync.
    ---@type table<string, boolean>
    local passing = {
      Progressing = true, ProxyGroupUnavailable = true, RollingOut = true, PodStarting = true, WaitingForLogin = true,
      WaitingForKey = true, Terminating = true, LoadBalancerPending = true, CertificatePending = true, AwaitingRestore = true,
    }

    --- A Service's conditions by which either operator says that it is served.
    ---@type table<string, boolean>
    local served = {TailscaleProxyReady = true, TailscaleIngressSvcConfigured = true, TailscaleEgressSvcReady = true}

    ---@type Health
    local waiting = {status = "Progressing", message = "waiting for tailkeeper"}
    ---@type table<string, any>
    local spec = obj.spec or {}
    ---@type table<string, any>
    local status = obj.status or {}
    ---@type Condition[]
    local conditions = status.conditions or {}
    ---@type table<string, string>
    local annotations = obj.metadata.annotations or {}

    --- Whether the object is under ten minutes old. Timestamps sort as text, which spares parsing one.
    ---@return boolean
    local function is_new()
      local clock = require("os")
      -- Argo CD formats a given time in the local zone even after "!", so read UTC's clock face as a local time.
      local utc = clock.date("!*t") --[[@as osdateparam]]
      utc.isdst = nil
      return (obj.metadata.creationTimestamp or "") > clock.date("%Y-%m-%dT%H:%M:%SZ", clock.time(utc) - 600)
    end

    ---@param reason string
    ---@param message? string
    ---@return Health
    local function from_reason(reason, message)
      if reason == "Ready" then
        return {status = "Healthy"}
      end
      message = message and reason .. ": " .. message or reason
      -- Traffic still flows, and no sync can renew a certificate.
      if reason == "CertificateOverdue" then
        return {status = "Healthy", message = message}
      end
      if reason == "Suspended" then
        return {status = "Suspended", message = message}
      end
      if passing[reason] or reason == "NoBackends" and is_new() then
        return {status = "Progressing", message = message}
      end
      return {status = "Degraded", message = message}
    end

    ---@return Health
    local function from_conditions()
      ---@type table<string, Condition>
      local current = {}
      for _, condition in ipairs(conditions) do
        if condition.observedGeneration == obj.metadata.generation then
          current[condition.type] = condition
        end
      end
      local ready, stalled = current.Ready, current.Stalled
      if stalled and stalled.status == "True" and stalled.reason ~= "Suspended" then
        return {status = "Degraded", message = stalled.message}
      end
      return ready and from_reason(ready.status == "True" and "Ready" or ready.reason, ready.message) or waiting
    end

    --- Whether a Service asks for a proxy by annotation, and no operator has answered yet.
    ---@return boolean
    local function awaits_proxy()
      if (obj.metadata.labels or {})["tailscale.com/managed"] == "true" then
        return false
      end
      for _, condition in ipairs(conditions) do
        if served[condition.type] and condition.status == "True" then
          return false
        end
      end
      for _, target in ipairs({"tailnet-ip", "tailnet-fqdn", "ts-tailnet-target-ip"}) do
        if (annotations["tailscale.com/" .. target] or "") ~= "" then
          return true
        end
      end
      return annotations["tailscale.com/expose"] == "true"
    end

    if obj.kind ~= "Ingress" and obj.kind ~= "Service" then
      return from_conditions()
    end
    if annotations["tailkeeper.dev/health"] then
      return from_reason(annotations["tailkeeper.dev/health"], annotations["tailkeeper.dev/health-message"])
    end
    if obj.kind == "Service" and awaits_proxy() then
      return waiting
    end

    -- Argo CD's own verdict, since a script cannot defer to it. It holds back a new Ingress or load balancer of ours too.
    local needs_address = obj.kind == "Ingress" or spec.type == "LoadBalancer"
    local has_address = #((status.loadBalancer or {}).ingress or {}) > 0
    return {status = needs_address and not has_address and "Progressing" or "Healthy"}
  resource.customizations.health.tailscale.com_Connector: *health
  resource.customizations.health.tailscale.com_DNSConfig: *health
  resource.customizations.health.tailscale.com_PeerRelay: *health
  resource.customizations.health.tailscale.com_Recorder: *health
  resource.customizations.health.tailscale.com_Tailnet: *health
  resource.customizations.health.tailkeeper.dev_TenantPolicy: *health
  resource.customizations.health.networking.k8s.io_Ingress: *health
  resource.customizations.health.Service: *health
  # The operator points an egress Service at its proxy, which is no drift.
  resource.customizations.ignoreDifferences.Service: |
    jqPathExpressions:
      - >-
        select(any(.metadata.annotations["tailscale.com/" + ("tailnet-fqdn", "tailnet-ip", "ts-tailnet-target-ip")];
        . != null and . != "")) | .spec.type, .spec.externalName, .spec.selector
