# One annotation puts an existing Service on the tailnet, as <namespace>-<name>.
apiVersion: v1
kind: Service
metadata:
  name: session-store
  annotations:
    tailscale.com/expose: "true"
spec:
  selector:
    app: redis
  ports:
    - port: 6379
