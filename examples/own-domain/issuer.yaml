# No authority can reach a tailnet address, so the challenge is answered in DNS. Put your provider's solver here.
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: dns
spec:
  acme:
    server: https://acme-v02.api.letsencrypt.org/directory
    privateKeySecretRef: {name: acme-account}
    solvers:
      - dns01:
          cloudflare:
            apiTokenSecretRef: {name: cloudflare, key: token}
