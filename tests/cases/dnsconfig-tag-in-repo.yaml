# expect: deny
# rule: image-syntax
# field: spec.nameserver.image
# why: the default tag is appended to the one in repo
# repair: :v1.90.6 => \n      tag: v1.90.6
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata:
  name: pinned-dns
spec:
  nameserver:
    image:
      repo: tailscale/k8s-nameserver:v1.90.6
