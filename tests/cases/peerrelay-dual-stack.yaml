# expect: allow
# why: the address type is the user's to choose
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata:
  name: dual-relay
spec:
  staticEndpoints: ["203.0.113.7:6969", "[2001:db8::7]:6969"]
  service:
    port: 6969
    ipFamilyPolicy: PreferDualStack
    annotations:
      service.beta.kubernetes.io/aws-load-balancer-ip-address-type: dualstack
