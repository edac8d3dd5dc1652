# Every port of this Service is reachable on the tailnet as time-series. Its address appears under EXTERNAL-IP.
apiVersion: v1
kind: Service
metadata:
  name: time-series
  annotations:
    tailscale.com/hostname: time-series
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  selector:
    app: prometheus
  ports:
    - port: 9090
