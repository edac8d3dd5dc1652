# Two subnet routers, office-routes-0 and office-routes-1. The tailnet fails over between them.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: office-routes
spec:
  replicas: 2
  hostnamePrefix: office-routes
  subnetRouter:
    # Approve these in the admin console, or list the Connector's tags under autoApprovers.
    advertiseRoutes: [192.168.10.0/24, 10.40.0.0/14]
