# expect: deny
# rule: proxyclass-env-fatal
# field: spec.statefulSet.pod.tailscaleContainer.env[0]
# why: a proxy exits if this variable is set beside its config file
# repair: TS_ACCEPT_DNS => TS_NO_LOGS_NO_SUPPORT
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: split-dns
spec:
  statefulSet:
    pod:
      tailscaleContainer:
        env:
          - name: TS_ACCEPT_DNS
            value: "true"
