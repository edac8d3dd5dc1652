# expect: warn
# rule: proxyclass-port-range
# field: spec.staticEndpoints.nodePort.ports[0]
# why: the cluster may have another NodePort range
# repair: 29999 => 30000
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: low-port
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 29999
