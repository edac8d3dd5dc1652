# expect: warn
# rule: setting-ignored
# field: spec.loadBalancerIP
# why: the tailnet assigns a proxy's address
# repair: \n  loadBalancerIP: 100.64.0.53 =>
apiVersion: v1
kind: Service
metadata:
  name: resolver
  namespace: default
spec:
  type: LoadBalancer
  loadBalancerClass: tailscale
  loadBalancerIP: 100.64.0.53
  ports:
    - port: 53
