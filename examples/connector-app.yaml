# Carries the traffic for the domains that the tailnet's policy assigns to tag:k8s-router.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: saas-apps
spec:
  hostnamePrefix: saas-apps
  tags: [tag:k8s-router]
  appConnector:
    # Optional. Other routes are learnt from DNS answers.
    routes: [203.0.113.0/24]
