# expect: deny
# rule: proxyclass-monitor-needs-metrics
# field: spec.metrics
# why: there would be nothing to scrape
# repair: true => false
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: blind-monitor
spec:
  metrics:
    enable: false
    serviceMonitor:
      enable: true
