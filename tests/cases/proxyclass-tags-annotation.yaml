# expect: warn
# rule: annotation-ignored
# field: spec.statefulSet.annotations[tailscale.com/tags]
# why: tags are not read from a class, so its proxies get the default tag
# repair: tailscale.com/tags => example.com/tags
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: finance
spec:
  statefulSet:
    annotations:
      tailscale.com/tags: tag:finance
