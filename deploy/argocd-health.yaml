# Health checks for Argo CD:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml
data:
  resource.customizations.health.tailscale.com_ProxyGroup: &ready |
    ---@type table<string, boolean>
    local routine = {Progressing = true, RollingOut = true, PodStarting = true, WaitingForLogin = true, Terminating = true}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        ---@type string
        local status = condition.status == "True" and "Healthy" or routine[condition.reason] and "Progressing" or "Degraded"
        return {status = status, message = condition.message}
      end
    end
    return {status = "Progressing", message = "waiting for tailkeeper"}
  resource.customizations.health.tailscale.com_Connector: *ready
  resource.customizations.health.tailscale.com_DNSConfig: *ready
  resource.customizations.health.tailscale.com_PeerRelay: *ready
  resource.customizations.health.tailscale.com_Recorder: *ready
  resource.customizations.health.tailscale.com_Tailnet: *ready
