# expect: warn
# rule: value-overridden
# field: spec.statefulSet.pod.container.env
# why: enableUI sets that variable
# repair: TSRECORDER_UI => TZ
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata:
  name: ui-recorder
spec:
  enableUI: true
  statefulSet:
    pod:
      container:
        env:
          - name: TSRECORDER_UI
            value: "false"
