# Every kind and mode, with every field of a ProxyClass. After a change here, run the comparison of
# docs/contributing/comparison.md with --update-snapshot.
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata: {name: second}
spec: {credentials: {secretName: second-credentials}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: everything}
spec:
  metrics: {enable: true, serviceMonitor: {enable: true, labels: {release: prometheus}}}
  tailscale: {acceptRoutes: true}
  useLetsEncryptStagingEnvironment: true
  statefulSet:
    labels: {team: net}
    annotations: {example.com/set: "1"}
    pod:
      labels: {tier: edge}
      annotations: {example.com/pod: "1"}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: zone, operator: Exists}]}}
      dnsPolicy: None
      dnsConfig: {nameservers: [192.0.2.53]}
      imagePullSecrets: [{name: registry}]
      nodeSelector: {kubernetes.io/os: linux}
      priorityClassName: system-cluster-critical
      securityContext: {fsGroup: 2000}
      tolerations: [{key: edge, operator: Exists}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      tailscaleContainer:
        env: [{name: GREETING, value: hello}, {name: TS_DEBUG_FIREWALL_MODE, value: nftables}]
        imagePullPolicy: Never
        resources: {requests: {cpu: "0.5"}, limits: {memory: 0.5Gi}}
        securityContext: {capabilities: {add: [NET_ADMIN]}}
      tailscaleInitContainer:
        env: [{name: STAGE, value: init}]
        image: registry.example.com/init:v1
        imagePullPolicy: Always
        resources: {requests: {cpu: 10m}}
        securityContext: {privileged: true, runAsUser: 0}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: no-init}
spec:
  metrics: {enable: true, serviceMonitor: {enable: true}}
  tailscale: {acceptRoutes: true}
  useLetsEncryptStagingEnvironment: true
  statefulSet: {pod: {labels: {role: api}, tailscaleContainer: {env: [{name: STAGE, value: main}]}}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: debugging}
spec:
  statefulSet:
    pod:
      nodeName: sandbox
      tailscaleContainer: {debug: {enable: true}, image: registry.example.com/tailscale:v1.90.0}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: node-ports}
spec:
  metrics: {enable: true}
  statefulSet: {pod: {tailscaleContainer: {debug: {enable: false}}}}
  staticEndpoints: {nodePort: {ports: [{port: 30100, endPort: 30199}], selector: {edge: "yes"}}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: in}
spec: {type: ingress, proxyClass: everything, hostnamePrefix: entry, tags: [tag:entry]}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: out}
spec: {type: egress, proxyClass: everything}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: direct}
spec: {type: egress, replicas: 1, proxyClass: node-ports, tailnet: second}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: api}
spec: {type: kube-apiserver, proxyClass: no-init, kubeAPIServer: {mode: noauth, hostname: cluster-api}}
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: router}
spec:
  replicas: 2
  hostnamePrefix: router
  proxyClass: everything
  exitNode: true
  subnetRouter: {advertiseRoutes: [192.168.0.0/24, 10.0.0.0/8]}
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: apps}
spec: {appConnector: {}, proxyClass: debugging, tailnet: second}
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata: {name: relay}
spec: {proxyClass: everything, service: {annotations: {example.com/balancer: "1"}}}
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata: {name: tapes}
spec:
  enableUI: true
  replicas: 2
  storage: {s3: {bucket: tapes, endpoint: s3.example.com, credentials: {secret: {name: s3}}}}
  statefulSet:
    labels: {team: audit}
    annotations: {example.com/set: "1"}
    pod:
      labels: {tier: audit}
      annotations: {example.com/pod: "1"}
      imagePullSecrets: [{name: registry}]
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {fsGroup: 2000}
      serviceAccount: {name: tape-writer, annotations: {example.com/role: writer}}
      tolerations: [{key: audit, operator: Exists}]
      container:
        env: [{name: GREETING, value: hello}]
        image: registry.example.com/tsrecorder:v1.90.0
        imagePullPolicy: Always
        resources: {requests: {cpu: 10m}}
        securityContext: {runAsNonRoot: true}
---
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: names}
spec:
  nameserver:
    replicas: 2
    image: {repo: registry.example.com/nameserver, tag: v1.90.0}
    service: {clusterIP: 10.96.0.53}
    pod:
      imagePullSecrets: [{name: registry}]
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: dns, operator: Exists}]
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata: {name: allowed}
spec: {ingress: [in], egress: [out]}
---
apiVersion: v1
kind: Service
metadata: {name: backend}
spec: {selector: {app: backend}, ports: [{name: http, port: 80}, {name: https, port: 443}]}
---
apiVersion: v1
kind: Service
metadata:
  name: balanced
  annotations: {tailscale.com/proxy-class: everything, tailscale.com/tags: "tag:a,tag:b"}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata:
  name: by-address
  labels: {tailscale.com/proxy-class: debugging}
  annotations: {tailscale.com/tailnet-ip: 100.99.0.1}
spec: {type: ExternalName, externalName: placeholder}
---
apiVersion: v1
kind: Service
metadata:
  name: by-name
  annotations: {tailscale.com/tailnet-fqdn: cache.tail1234.ts.net}
spec: {type: ExternalName, externalName: placeholder}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: alone
  annotations: {tailscale.com/proxy-class: everything, tailscale.com/funnel: "true"}
spec:
  ingressClassName: tailscale
  defaultBackend: {service: {name: backend, port: {name: http}}}
  rules:
    - http: {paths: [{path: /api, pathType: Prefix, backend: {service: {name: backend, port: {number: 443}}}}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  annotations: {tailscale.com/proxy-group: in, tailscale.com/http-endpoint: enabled, tailscale.com/tags: tag:site}
spec:
  ingressClassName: tailscale
  tls: [{hosts: [site]}]
  defaultBackend: {service: {name: backend, port: {number: 80}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: redirecting
  annotations: {tailscale.com/proxy-group: in, tailscale.com/http-redirect: "true"}
spec:
  ingressClassName: tailscale
  rules:
    - http: {paths: [{path: /app, pathType: Prefix, backend: {service: {name: backend, port: {name: https}}}}]}
---
apiVersion: v1
kind: Service
metadata:
  name: forwarded
  annotations: {tailscale.com/proxy-group: in, tailscale.com/hostname: forwarded}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, selector: {app: forwarded}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata:
  name: database
  annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-fqdn: database.tail1234.ts.net}
spec: {type: ExternalName, externalName: placeholder, ports: [{name: sql, port: 5432}, {name: dns, port: 53, protocol: UDP}]}
---
apiVersion: v1
kind: Service
metadata:
  name: printer
  annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-ip: 100.99.0.2}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 631}]}
