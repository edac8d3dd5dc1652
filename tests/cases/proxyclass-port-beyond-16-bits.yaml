# expect: deny
# rule: proxyclass-port-invalid
# field: spec.staticEndpoints.nodePort.ports[0]
# why: the schema puts no bound on a port
# repair: 300000 => 30000
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: huge-port
spec:
  staticEndpoints:
    nodePort:
      ports:
        - port: 300000
