# expect: deny
# rule: pod-spec-invalid
# field: spec.statefulSet.pod.tailscaleContainer.resources
# why: 1Gi is more than 1G
# repair: "1G" => 1024Mi
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: tight-memory
spec:
  statefulSet:
    pod:
      tailscaleContainer:
        resources:
          requests:
            memory: "1Gi"
          limits:
            memory: "1G"
