# The Kubernetes API at https://my-cluster.<tailnet>.ts.net.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: api-proxies
spec:
  type: kube-apiserver
  kubeAPIServer:
    hostname: my-cluster
    # Callers bring their own Kubernetes credentials. With auth, the default, their tailnet identity is impersonated.
    mode: noauth
