# What `cargo record-upgrade` applies: every kind, and every way to be exposed. The test knows the objects by name that
# have a comment.
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata: {name: second}
spec: {credentials: {secretName: second-credentials}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: styled}
spec:
  metrics: {enable: true, serviceMonitor: {enable: true}}
  statefulSet: {pod: {labels: {tier: edge}, tailscaleContainer: {env: [{name: GREETING, value: hello}]}}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: in}
spec: {type: ingress, replicas: 1, proxyClass: styled}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: out}
spec: {type: egress}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: api}
spec: {type: kube-apiserver, replicas: 1, kubeAPIServer: {mode: noauth}}
---
# Loses its state Secret, so that only its record names its device and its tailnet.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: router}
spec: {exitNode: true, tailnet: second}
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata: {name: relay}
spec: {}
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata: {name: tapes}
spec: {enableUI: true}
---
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: names}
spec: {nameserver: {}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata: {name: allowed}
spec: {ingress: [in], egress: [out]}
---
apiVersion: v1
kind: Service
metadata: {name: backend}
spec: {selector: {app: backend}, ports: [{port: 80}]}
---
# Loses its state Secret, so that only its sealed record names its device.
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata:
  name: cache
  annotations: {tailscale.com/tailnet-fqdn: cache.tail1234.ts.net}
spec: {type: ExternalName, externalName: placeholder}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: alone}
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: backend, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  annotations: {tailscale.com/proxy-group: in}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [site]}]
  defaultBackend: {service: {name: backend, port: {number: 80}}}
---
# Is renamed, so that only its sealed record says that the old Tailscale Service is its own.
apiVersion: v1
kind: Service
metadata:
  name: forwarded
  annotations: {tailscale.com/proxy-group: in, tailscale.com/hostname: forwarded}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, selector: {app: forwarded}, ports: [{port: 5432}]}
---
# Stops being an egress Service, and gets back its `externalName`.
apiVersion: v1
kind: Service
metadata:
  name: printer
  annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-ip: 100.99.0.2}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 631}]}
