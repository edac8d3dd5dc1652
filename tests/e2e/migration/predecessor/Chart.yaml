# Stands in for the official chart: what matters is its name, and which objects a release of it owns.
apiVersion: v2
name: tailscale-operator
version: 1.0.0
