# expect: warn
# rule: recorder-account-conflict
# field: spec.statefulSet.pod.serviceAccount.name
# why: the operator does not take over an account
# repair: name: s3-writer => name: s3-recorder
apiVersion: v1
kind: Namespace
metadata:
  name: tailscale
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: s3-writer
  namespace: tailscale
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: irsa-recorder
spec:
  enableUI: true
  statefulSet:
    pod:
      serviceAccount:
        name: s3-writer
