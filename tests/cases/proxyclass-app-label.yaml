# expect: warn
# rule: value-overridden
# field: spec.statefulSet.pod.labels
# why: standalone proxies are selected by that label
# repair: app: => team:
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: app-label
spec:
  statefulSet:
    pod:
      labels:
        app: proxy
