# Two of tailkeeper's rules, for OPA: ingress-tls-single-host and tags-invalid.
package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": response,
}

response := {"uid": input.request.uid, "allowed": true} if {
	count(denials) == 0
} else := {
	"uid": input.request.uid,
	"allowed": false,
	"status": {"code": 422, "message": concat("\n", denials)},
}

denials contains "spec.tls: an Ingress on a ProxyGroup has one entry with one host" if {
	input.request.object.spec.ingressClassName == "tailscale"
	input.request.object.metadata.annotations["tailscale.com/proxy-group"]
	count([host | host := input.request.object.spec.tls[_].hosts[_]]) > 1
}

denials contains sprintf("tailscale.com/tags: %q is not a tag", [tag]) if {
	input.request.object.spec.ingressClassName == "tailscale"
	some tag in split(input.request.object.metadata.annotations["tailscale.com/tags"], ",")
	not regex.match(`^tag:[a-zA-Z][a-zA-Z0-9-]*$`, tag)
}
