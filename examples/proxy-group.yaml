# Two sets of shared proxies. Ingresses and Services use one through the tailscale.com/proxy-group annotation.
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata:
  name: production
spec:
  statefulSet:
    pod:
      tailscaleContainer:
        resources:
          requests: {cpu: 100m, memory: 64Mi}
---
# Serves cluster workloads to the tailnet.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: ingress-proxies
spec:
  type: ingress
  proxyClass: production
---
# Lets cluster workloads reach the tailnet.
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: egress-proxies
spec:
  type: egress
  replicas: 2
  tags: [tag:k8s]
  proxyClass: production
