# expect: deny
# rule: lifecycle-annotation
# field: metadata.annotations[tailkeeper.dev/deletion-policy]
# why: only the exact value says what is to become of the device
# repair: retain => Retain
apiVersion: v1
kind: Service
metadata:
  name: ledger
  annotations:
    tailscale.com/expose: "true"
    tailkeeper.dev/deletion-policy: retain
spec:
  ports:
    - port: 80
