# expect: deny
# rule: proxygroup-reserved-name
# field: metadata.name
# why: its Pods would get the account that impersonates
# repair: auth-proxy => proxy
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: kube-apiserver-auth-proxy
spec:
  type: ingress
