# Carries the traffic for the domains that the tailnet's policy assigns to tag:saas.
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata:
  name: saas-apps
spec:
  hostnamePrefix: saas-apps
  tags: [tag:saas]
  appConnector:
    # Optional. Other routes are learnt from DNS answers.
    routes: [203.0.113.0/24]
