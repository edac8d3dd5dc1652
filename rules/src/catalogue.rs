//! Every rule: its id, verdict, reason and remedy. `docs/rules.md` is generated from this table.

use crate::{Verdict, rule::catalogue};

catalogue! {
    "Several kinds" {
        SchemaConstraint = "schema-constraint", Deny,
            on "every custom resource",
            why "A field breaks its type, pattern, enum or bound, or a required one is absent. The CRD enforces this \
             too.",
            fix "correct the value; kubectl explain describes the field";
        ReplicasLimit = "replicas-limit", Deny,
            on "Connector, DNSConfig, PeerRelay, ProxyGroup, Recorder",
            why "Over 100 replicas is most likely a typo, and each replica of a proxy gets an auth key and joins the \
             tailnet.",
            fix "lower replicas, or list this rule in the chart's webhook.disabledRules if you need more";
        SizeLimit = "size-limit", Deny,
            on "Gateway, Ingress, Service",
            why "An Ingress may have up to 1,000 paths, rules or TLS hosts, and `tailscale.com/tags` up to 100 tags in \
             4,096 bytes. More would slow the operator down for every namespace.",
            fix "remove some, or split the object";
        LifecycleAnnotation = "lifecycle-annotation", Deny,
            on "every kind",
            why "`tailkeeper.dev/deletion-policy` is `Retain` or `Delete`, and `tailkeeper.dev/suspend` is `true` or `false`.",
            fix "use the exact value";
        TailnetImmutable = "tailnet-immutable", Deny,
            on "Connector, PeerRelay, ProxyGroup, Recorder",
            why "Devices cannot move from one tailnet to another. `spec.tailnet` can be added or removed only while \
             the object has no devices.",
            fix "restore the value, or delete the object and create it anew";
        UpdateNotApplied = "update-not-applied", Warn,
            on "Connector, DNSConfig, PeerRelay, ProxyGroup, Recorder, standalone Ingress and Service",
            why "A nameserver's cluster IP and a Recorder's Pod labels are read only at creation. A change of tags \
             gets this warning too: tailkeeper retags running devices, but the official operator does not.",
            fix "delete the object and create it anew to apply the change";
        ReferenceInvalid = "reference-invalid", Deny,
            on "every kind that names another object",
            why "No ProxyClass, ProxyGroup, Tailnet, Secret or ServiceAccount can have such a name.",
            fix "give the bare name, in lower-case letters, digits, dashes and dots";
        TailnetMissing = "tailnet-missing", Warn,
            on "Connector, PeerRelay, ProxyGroup, Recorder",
            why "Nothing starts until the Tailnet exists.",
            fix "create the Tailnet, or correct the name";
        ProxyClassMissing = "proxyclass-missing", Warn,
            on "Connector, PeerRelay, ProxyGroup, standalone Ingress and Service",
            why "Nothing starts until the ProxyClass exists.",
            fix "create the ProxyClass, or correct the name";
        ProxyClassPartlyIgnored = "proxyclass-partly-ignored", Warn,
            on "PeerRelay, standalone Ingress and Service",
            why "Only ProxyGroups and Connectors get a class's static endpoints. Egress proxies, PeerRelays and \
             Ingresses that forward cluster traffic get no metrics. PeerRelays accept no routes.",
            fix "use a ProxyClass without that setting";
        ProxyClassStopsProxy = "proxyclass-stops-proxy", Deny,
            on "Connector, PeerRelay, ProxyGroup, standalone Ingress and Service",
            why "The class has a variable that makes this sort of proxy exit, such as `TS_USERSPACE` for a Service, or \
             forwarding optimizations for a proxy in userspace. Running Pods are kept as they are.",
            fix "use a ProxyClass without that variable";
        SecretMissing = "secret-missing", Warn,
            on "ProxyGroup, Recorder, Tailnet",
            why "Credentials or a certificate are read from a Secret that is not there. A Tailnet's belongs in the \
             operator's namespace, and any other in the proxies'.",
            fix "create the Secret in that namespace, or correct the name";
        NameTooLong = "name-too-long", Deny,
            on "Connector, DNSConfig, Gateway, Ingress, PeerRelay, ProxyGroup, Recorder",
            why "The name goes into labels and volume names, which hold 63 characters. The limit is 63 for a \
             Connector, DNSConfig, Gateway or Ingress, 61 for a Recorder or kube-apiserver group, 51 for a PeerRelay, \
             49 for an egress group and 48 for an ingress group.",
            fix "choose a shorter name";
        NameRevisionLength = "name-revision-length", Warn,
            on "PeerRelay, ProxyGroup, Recorder",
            why "A Pod label holds the StatefulSet's name, a dash and a hash of up to 10 characters. If the object's \
             name has over 52 characters, or over 42 for a PeerRelay, Pods start only when the hash is short.",
            fix "choose a shorter name";
        NameDot = "name-dot", Deny,
            on "Connector, PeerRelay, ProxyGroup, Recorder, standalone Ingress",
            why "StatefulSets and Services are named after the object, and their names cannot hold a dot. Of a \
             Connector's or Ingress's name, only the first 43 characters count.",
            fix "use dashes in place of dots";
        NameTakesOver = "name-takes-over", Warn,
            on "ProxyGroup, Recorder",
            why "The object's Role and RoleBinding take its name. `operator`, `proxies` and `tailkeeper` belong to \
             the installation, and a ProxyGroup and a Recorder cannot share one.",
            fix "choose another name";
        LabelSyntax = "label-syntax", Deny,
            on "DNSConfig, ProxyClass, Recorder",
            why "The API server would refuse the object that carries this label or selector.",
            fix "use up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end; a \
             key may start with a domain and a slash";
        AnnotationSyntax = "annotation-syntax", Deny,
            on "PeerRelay, ProxyClass, Recorder",
            why "The API server would refuse the object that carries these annotations: a key is malformed, or they \
             exceed 256 KiB.",
            fix "write the key as name or domain/name, where name is up to 63 letters, digits, dashes, underscores \
             and dots";
        ImageSyntax = "image-syntax", Deny,
            on "DNSConfig, ProxyClass, Recorder",
            why "No node can pull an image by this reference.",
            fix "write it as registry/path:tag, with no URL scheme and a lower-case path";
        PodSpecInvalid = "pod-spec-invalid", Deny,
            on "DNSConfig, ProxyClass, Recorder",
            why "The API server would refuse the Pod: dnsPolicy None without nameservers, a request above its limit, \
             or an Exists toleration with a value.",
            fix "correct the Pod setting";
        ValueOverridden = "value-overridden", Warn,
            on "PeerRelay, ProxyClass, Recorder",
            why "The operator sets this label, variable or load balancer annotation itself, or drops it (resource \
             claims).",
            fix "remove it";
        SettingIgnored = "setting-ignored", Warn,
            on "ProxyClass, exposed Service",
            why "A standalone proxy serves a Service's first IP family only, the tailnet does not read `loadBalancerIP`, \
             and the init container reads no `TS_` variable.",
            fix "remove it";
        DeviceHostnameInvalid = "device-hostname-invalid", Warn,
            on "Connector, PeerRelay, ProxyGroup, standalone Ingress",
            why "A device would ask for a hostname that is not a DNS label, and the control server decides what \
             becomes of it.",
            fix "choose a hostname of up to 63 letters, digits and inner dashes";
        DeviceHostnameDuplicate = "device-hostname-duplicate", Warn,
            on "Connector, standalone Ingress and Service",
            why "When two objects ask for one hostname, the device of the younger gets a numbered suffix. A device that \
             has the name already keeps it.",
            fix "choose another hostname";
        HostnameAcrossModes = "hostname-across-modes", Warn,
            on "Connector, Ingress, Service, kube-apiserver ProxyGroup",
            why "A device and a Tailscale Service cannot have one name. A later device gets a numbered suffix, and a \
             later Service is refused.",
            fix "choose another hostname, or remove the other object";
        DeletionInUse = "deletion-in-use", Warn,
            on "deleting a ProxyGroup or ProxyClass",
            why "Objects on a deleted ProxyGroup lose their traffic. Proxies that use a deleted ProxyClass keep their \
             Pods, but no further change is applied to them.",
            fix "create it again, or move those objects to another; tailkeeper status shows them";
        HaHostnameDuplicate = "ha-hostname-duplicate", Warn,
            on "Ingress, Service and Gateway on a group, kube-apiserver ProxyGroup",
            why "Only one object can hold a Tailscale Service, or the `<namespace>-<name>` entry in an egress \
             group's config.",
            fix "choose another hostname, or remove the other object";
    }
    "Annotations" {
        TagsInvalid = "tags-invalid", Deny,
            on "Gateway, Ingress, Service",
            why "The Tailscale API refuses a malformed or empty tag.",
            fix "write each item as tag:name, where name is a letter and then letters, digits or dashes";
        TagsOfOperator = "tags-of-operator", Deny,
            on "Gateway, Ingress, Service",
            why "A device with the operator's tag could assign the proxies' tags, and grants to the Kubernetes API \
             name that tag. It is allowed only if `proxyConfig.defaultTags` has it, or a TenantPolicy lists it with no \
             wildcard.",
            fix "use a tag of the app's own";
        TagsWhitespace = "tags-whitespace", Warn,
            on "Gateway, Ingress, Service",
            why "tailkeeper trims the spaces, but the official operator sends them along and is refused.",
            fix "remove the spaces";
        AppCapsInvalid = "app-caps-invalid", Deny,
            on "Ingress",
            why "`tailscale.com/accept-app-caps` lists capabilities in at most 1,024 bytes. With a malformed list, the \
             app is told of none. An HTTPRoute with this fault gets `route-unsupported`.",
            fix "write each item like example.com/cap/wiki: a domain, a slash, and then letters, digits, dashes or slashes";
        AnnotationValue = "annotation-value", Warn,
            on "Ingress, ProxyGroup, Service",
            why "An annotation that turns a feature on does so for one exact value, such as `true`. Any other value \
             leaves the feature off.",
            fix "use the exact value, in lower case";
        AnnotationIgnored = "annotation-ignored", Warn,
            on "most kinds",
            why "This annotation is not read on such an object or on its Pods, or is written as a label. The message says where it \
             belongs, if anywhere. A Service with `tailscale.com/expose: \"false\"` is \
             exempt.",
            fix "remove it";
        AnnotationUnknown = "annotation-unknown", Warn,
            on "most kinds",
            why "No such `tailscale.com/` annotation exists. The message suggests one that is near.",
            fix "correct the key, or remove it";
        AnnotationMisspelt = "annotation-misspelt", Deny,
            on "Gateway, Ingress, Service",
            why "The key is a near miss of `tags`, `proxy-group` or `proxy-class`. Without that setting, the object would \
             get the default tag's access or the default proxy.",
            fix "correct the key, or remove it";
        AccessControlIgnored = "access-control-ignored", Deny,
            on "Ingress, LoadBalancer Service",
            why "Proxies enforce no other controller's logins, allow-lists, snippets or middlewares, and no \
             `loadBalancerSourceRanges`. The app would be open without them, and with Funnel to the whole internet.",
            fix "limit access with a grant in the tailnet's policy, or in the app, and remove it";
        ForeignSettingIgnored = "foreign-setting-ignored", Warn,
            on "Ingress",
            why "Proxies read no annotation of ingress-nginx, NGINX, Traefik, HAProxy, Kong, the AWS load balancer \
             controller or cert-manager.",
            fix "remove it, or keep that controller and expose its Service";
        TailscaleServiceTags = "tailscale-service-tags", Warn,
            on "Ingress, exposed Service and Gateway on a group",
            why "A Tailscale Service does not inherit its ProxyGroup's tags. If they share no tag, the Tailscale \
             Service is served only if the tailnet's policy approves the ProxyGroup for it, and grants to the \
             ProxyGroup's tags do not cover it.",
            fix "set tailscale.com/tags to a tag of the ProxyGroup, unless autoApprovers.services approves the \
             ProxyGroup for this Tailscale Service";
        ProxyClassLabelWins = "proxyclass-label-wins", Warn,
            on "standalone Ingress and Service",
            why "The proxy-class label and annotation differ, and only the label is read.",
            fix "remove one of the two";
        ProxyGroupMissing = "proxygroup-missing", Warn,
            on "Ingress, Service and Gateway on a group",
            why "Nothing is served until the ProxyGroup exists.",
            fix "create the ProxyGroup, or correct the name";
        ProxyGroupWrongType = "proxygroup-wrong-type", Deny,
            on "Ingress, Service and Gateway on a group",
            why "Ingresses and exposed Services need an ingress group, and egress Services an egress group. A \
             group's type never changes.",
            fix "name a ProxyGroup of the right type";
        ProxyGroupNotAllowed = "proxygroup-not-allowed", Deny,
            on "any Ingress or Service, and a Gateway",
            why "Once a namespace has a ProxyGroupPolicy, it may use only the groups that its policies list.",
            fix "name a ProxyGroup that a ProxyGroupPolicy lists";
    }
    "Ingress" {
        IngressClassAnnotation = "ingress-class-annotation", Warn,
            on "any Ingress",
            why "The operator does not read the `kubernetes.io/ingress.class` annotation, so it ignores this Ingress.",
            fix "set spec.ingressClassName";
        IngressTlsSingleHost = "ingress-tls-single-host", Deny,
            on "Ingress on a group",
            why "An Ingress on a ProxyGroup is one Tailscale Service with one name.",
            fix "keep one entry with one host, and give each other host an Ingress of its own";
        IngressTlsExtraIgnored = "ingress-tls-extra-ignored", Warn,
            on "standalone Ingress",
            why "A proxy has one name, which comes from the first TLS host.",
            fix "give each other host an Ingress of its own";
        IngressTlsSecretIgnored = "ingress-tls-secret-ignored", Warn,
            on "Ingress",
            why "An Ingress's TLS Secret is never read. Proxies get their own certificate for the ts.net name, and \
             certificates for your own domains are set on the ProxyGroup.",
            fix "remove secretName; for a domain of your own, see docs/own-domains.md";
        IngressTlsDomainIgnored = "ingress-tls-domain-ignored", Warn,
            on "Ingress",
            why "Only the host's first label is used, with the tailnet's domain, unless the Ingress is on a group with certificates.",
            fix "give the first label alone; for a domain of your own, see docs/own-domains.md";
        DomainNotCovered = "domain-not-covered", Warn,
            on "Ingress on a group, Gateway",
            why "A group serves a domain of your own only with a certificate for it. The tailnet name is served all the same.",
            fix "correct the name, or ask the cluster's administrators to give the ProxyGroup a certificate for it";
        IngressHostnameInvalid = "ingress-hostname-invalid", Deny,
            on "Ingress on a group",
            why "A Tailscale Service's name must be one DNS label.",
            fix "set spec.tls[0].hosts[0] to up to 63 letters, digits and inner dashes";
        IngressNoBackend = "ingress-no-backend", Deny,
            on "Ingress",
            why "Neither the default backend nor a served rule leads to a Service.",
            fix "add a Service backend";
        IngressRuleHostIgnored = "ingress-rule-host-ignored", Warn,
            on "Ingress",
            why "A rule with a host is served only if that is the TLS host or, on a group, the full ts.net name.",
            fix "remove the host";
        IngressRuleNoHttp = "ingress-rule-no-http", Deny,
            on "Ingress",
            why "A served rule has no paths. It does nothing, and it crashes the official operator.",
            fix "add http.paths, or remove the rule";
        IngressResourceBackend = "ingress-resource-backend", Warn,
            on "Ingress",
            why "Proxies forward to Services only, so a path with a resource backend answers 500.",
            fix "use a service backend";
        IngressPathExact = "ingress-path-exact", Deny,
            on "Ingress",
            why "Proxies treat a path that ends in a slash as a prefix, so no such path but `/` can be `Exact`.",
            fix "drop the slash, or use pathType Prefix";
        IngressPathPattern = "ingress-path-pattern", Deny,
            on "Ingress",
            why "Proxies cannot match wildcards, regular expressions, or empty, `.` or `..` segments. Requests meant \
             for this path would go to the backend of a shorter one.",
            fix "give a plain path with pathType Prefix, which matches all below it";
        IngressPathDuplicate = "ingress-path-duplicate", Warn,
            on "Ingress",
            why "Of two equal paths, the later wins. An empty path and the default backend count as `/`.",
            fix "remove one of the two";
        IngressBackendMissing = "ingress-backend-missing", Warn,
            on "Ingress",
            why "The path answers 500 until its Service exists.",
            fix "create the Service in this namespace, or correct the name";
        IngressBackendUnusable = "ingress-backend-unusable", Warn,
            on "Ingress",
            why "Proxies forward to a cluster IP and port, and the Service lacks one of them.",
            fix "name a Service with a cluster IP, and one of its ports";
        IngressBackendScheme = "ingress-backend-scheme", Warn,
            on "Ingress",
            why "A backend is called over HTTPS only if its port is 443, or the Ingress asks for it by the name `https`. \
             A port's `appProtocol` is not read.",
            fix "name the Service's port https, and give that name here in place of the number";
        IngressHttpBoth = "ingress-http-both", Warn,
            on "Ingress on a group",
            why "Port 80 either serves the application (`tailscale.com/http-endpoint`) or redirects to HTTPS \
             (`tailscale.com/http-redirect`). With both set, it serves the application.",
            fix "remove one of the two annotations";
    }
    "Service" {
        ServiceHeadless = "service-headless", Deny,
            on "Service",
            why "A headless Service has no cluster IP to forward to.",
            fix "use a Service with a cluster IP";
        ServiceProxyProtocol = "service-proxy-protocol", Deny,
            on "exposed Service",
            why "Only a proxy in userspace mode sends the PROXY protocol. A backend that expects it would otherwise believe a caller's own header.",
            fix "set tailkeeper.dev/userspace: \"true\" on the Service, or on its ProxyGroup if it has one";
        UserspaceNotTcp = "userspace-not-tcp", Deny,
            on "exposed Service in userspace mode",
            why "A proxy in userspace mode forwards only TCP, so UDP and SCTP ports would get no traffic.",
            fix "expose that port with another Service, whose proxy or ProxyGroup lacks tailkeeper.dev/userspace";
        UserspaceUnsupported = "userspace-unsupported", Deny,
            on "every kind",
            why "`tailkeeper.dev/userspace` is `true` or `false`. Egress, and exposing an ExternalName, need a privileged proxy.",
            fix "remove the annotation";
        ServiceTwoTargets = "service-two-targets", Deny,
            on "Service",
            why "An egress Service has one target, so it cannot have both `tailscale.com/tailnet-ip` and \
             `tailscale.com/tailnet-fqdn`.",
            fix "remove one of the two annotations";
        ServiceTargetFqdn = "service-target-fqdn", Deny,
            on "Service",
            why "The target must be a full MagicDNS name.",
            fix "write it as device.tailnet.ts.net";
        ServiceTargetIp = "service-target-ip", Deny,
            on "Service",
            why "The target must be one IPv4 or IPv6 address.",
            fix "give the IP address alone, with no prefix length or port";
        ServiceTargetRoutes = "service-target-routes", Warn,
            on "egress Service",
            why "An address outside the tailnet's ranges lies behind a subnet router, and a proxy accepts no routes \
             unless its ProxyClass says so.",
            fix "give the proxy a ProxyClass with tailscale.acceptRoutes: true";
        ServiceHostnameInvalid = "service-hostname-invalid", Deny,
            on "Service",
            why "The hostname, which is `<namespace>-<name>` unless the annotation sets it, must be one DNS label.",
            fix "set tailscale.com/hostname to up to 63 letters, digits and inner dashes";
        ServiceTargetOldName = "service-target-old-name", Warn,
            on "standalone egress Service",
            why "`ts-tailnet-target-ip` is the former name of `tailnet-ip`. It wins over `tailnet-fqdn`, and \
             ProxyGroups do not read it.",
            fix "use tailscale.com/tailnet-ip";
        ServiceExposeAndTarget = "service-expose-and-target", Warn,
            on "Service",
            why "A Service cannot both be exposed to the tailnet and have a tailnet target, so one of the two settings \
             is ignored.",
            fix "use a Service for each direction";
        ServiceProxyGroupUnserved = "service-proxygroup-unserved", Deny,
            on "Service",
            why "With `tailscale.com/proxy-group`, even an empty one, a Service gets no standalone proxy. A ProxyGroup \
             cannot expose an ExternalName Service, and does not read `tailscale.com/ts-tailnet-target-ip`.",
            fix "remove the annotation to get a standalone proxy";
        ServiceEgressRewritten = "service-egress-rewritten", Warn,
            on "standalone egress Service",
            why "The operator turns the Service into an ExternalName and removes its selector.",
            fix "set type: ExternalName and any externalName as a placeholder";
        ServiceEgressType = "service-egress-type", Deny,
            on "egress Service on a group",
            why "The operator points `externalName` at the group, which only an ExternalName Service has.",
            fix "set type: ExternalName and any externalName as a placeholder";
        ServiceEgressNoPorts = "service-egress-no-ports", Deny,
            on "egress Service on a group",
            why "A group forwards only the ports that are listed.",
            fix "list each port of the target";
        ServiceEgressPortName = "service-egress-port-name", Deny,
            on "egress Service on a group",
            why "The operator adds a port named `tailscale-health-check` itself.",
            fix "choose another port name";
        ServiceEgressPortIgnored = "service-egress-port-ignored", Warn,
            on "egress Service on a group",
            why "Traffic reaches the target on `port`, never on `targetPort`. SCTP fails where proxies use nftables.",
            fix "remove targetPort, and set port to the target's port";
    }
    "Connector and ProxyGroup" {
        ConnectorNoRole = "connector-no-role", Deny,
            on "Connector",
            why "The device would do nothing. The CRD enforces this too.",
            fix "set subnetRouter, appConnector or exitNode: true";
        ConnectorAppExclusive = "connector-app-exclusive", Deny,
            on "Connector",
            why "An app connector can have no other role. The CRD enforces this too.",
            fix "move subnetRouter and exitNode to a second Connector";
        ConnectorHostnameReplicas = "connector-hostname-replicas", Deny,
            on "Connector",
            why "Several replicas cannot share one hostname. The CRD enforces this too.",
            fix "use hostnamePrefix in place of hostname";
        ConnectorHostnameAndPrefix = "connector-hostname-and-prefix", Deny,
            on "Connector",
            why "Only one of the two can name the devices. The CRD enforces this too.",
            fix "remove one";
        ConnectorRouteSyntax = "connector-route-syntax", Deny,
            on "Connector",
            why "A route must be in CIDR form. Proxies refuse a leading zero in an IPv4 octet or a prefix length, \
             though the CRD accepts it.",
            fix "write it like 10.0.0.0/8";
        ConnectorRouteHostBits = "connector-route-host-bits", Deny,
            on "Connector",
            why "Proxies refuse a route with host bits set, such as `10.0.0.1/8`.",
            fix "give the network's address";
        ConnectorRouteVia = "connector-route-via", Deny,
            on "Connector",
            why "A 4via6 route needs a length of 96 or more and a site id up to 65535.",
            fix "generate the route with tailscale debug via";
        ConnectorRouteDefaultPair = "connector-route-default-pair", Deny,
            on "Connector",
            why "Proxies accept `0.0.0.0/0` and `::/0` only together.",
            fix "remove it and set exitNode: true, or list both default routes";
        ConnectorReplicasSameHostname = "connector-replicas-same-hostname", Warn,
            on "Connector",
            why "Without a prefix, every replica asks for the same hostname.",
            fix "set hostnamePrefix";
        ConnectorReplicasZero = "connector-replicas-zero", Warn,
            on "Connector",
            why "No device serves the routes, and the official operator leaves one Pod crashing without its config.",
            fix "use one replica or more, or delete the Connector";
        ConnectorClassMismatch = "connector-class-mismatch", Warn,
            on "Connector",
            why "The ProxyClass has static endpoints, so each replica needs one of its ports and a Service named \
             `<name>-<i>-nodeport`. Either there are too few ports, or that is no valid Service name: it must start \
             with a letter, and have no dot and at most 63 characters.",
            fix "change the ProxyClass, or name another";
        ProxyGroupTypeImmutable = "proxygroup-type-immutable", Deny,
            on "ProxyGroup",
            why "Each type has its own Pods and config. The CRD enforces this too.",
            fix "restore the type, and create a second ProxyGroup";
        ProxyGroupReservedName = "proxygroup-reserved-name", Deny,
            on "ProxyGroup",
            why "Its Pods would run as `kube-apiserver-auth-proxy`, the ServiceAccount that may impersonate anyone.",
            fix "choose another name";
        CertificatesInvalid = "certificates-invalid", Deny,
            on "ProxyGroup",
            why "`tailkeeper.dev/certificates` lists up to 10 TLS Secrets of the proxies' namespace.",
            fix "give the Secrets' names, separated by commas and with no namespace";
        ProxyGroupApiServerIgnored = "proxygroup-apiserver-ignored", Warn,
            on "ProxyGroup",
            why "Only a kube-apiserver group reads `kubeAPIServer`.",
            fix "remove it";
        ProxyGroupAuthAccountMissing = "proxygroup-auth-account-missing", Warn,
            on "ProxyGroup",
            why "In auth mode, Pods run as the ServiceAccount `kube-apiserver-auth-proxy`, which the chart does not \
             create by default.",
            fix "set the chart's apiServerProxyConfig.allowImpersonation to \"true\", or set mode: noauth";
        ProxyGroupClassMismatch = "proxygroup-class-mismatch", Warn,
            on "ProxyGroup",
            why "The ProxyClass has the wrong image for the group's type, an init container for a kube-apiserver \
             group, or fewer static ports than replicas. Or it turns on metrics or static endpoints, whose Services \
             cannot be named after a group whose name starts with a digit.",
            fix "change the ProxyClass, or name another";
        ProxyGroupClassLocalAddr = "proxygroup-class-local-addr", Warn,
            on "ProxyGroup",
            why "Egress Pods use the health check on port 9002 to drain before they stop. `TS_LOCAL_ADDR_PORT` moves \
             it, so a Pod may stop while it still gets traffic.",
            fix "remove TS_LOCAL_ADDR_PORT from the ProxyClass";
    }
    "Other kinds" {
        ProxyClassInitDebug = "proxyclass-init-debug", Deny,
            on "ProxyClass",
            why "The init container has no debug endpoints.",
            fix "remove debug, or move it to tailscaleContainer";
        ProxyClassEnvFatal = "proxyclass-env-fatal", Deny,
            on "ProxyClass",
            why "Tailscale's image exits on a malformed debug address, and on `TS_ACCEPT_DNS`, `TS_EXTRA_ARGS`, \
             `TS_HOSTNAME`, `TS_ROUTES` or a credential beside the config file that the operator gives it. Running Pods are \
             kept as they are. A kube-apiserver group reads none of these, and can still use the class.",
            fix "remove it";
        ProxyClassEnvOverride = "proxyclass-env-override", Warn,
            on "ProxyClass, egress ProxyGroup",
            why "The operator configures proxies through `TS_` and similar variables, and overriding one can break \
             them.",
            fix "remove the variable, unless you mean to override the operator's configuration";
        ProxyClassMonitorNeedsMetrics = "proxyclass-monitor-needs-metrics", Deny,
            on "ProxyClass",
            why "The ServiceMonitor would have nothing to scrape. The CRD enforces this too.",
            fix "set enable: true, or turn serviceMonitor off";
        ProxyClassMonitorCrdMissing = "proxyclass-monitor-crd-missing", Warn,
            on "ProxyClass",
            why "The class is not ready until the cluster serves ServiceMonitors.",
            fix "install the Prometheus operator's CRDs, or turn serviceMonitor off";
        ProxyClassPortInvalid = "proxyclass-port-invalid", Deny,
            on "ProxyClass",
            why "Ports run from 1 to 65535, and a range cannot end before it starts.",
            fix "use ports from 1 to 65535, with endPort no lower than port";
        ProxyClassPortOverlap = "proxyclass-port-overlap", Deny,
            on "ProxyClass",
            why "Two entries hold the same port. Ranges include both ends.",
            fix "merge the entries, or move one";
        ProxyClassPortRange = "proxyclass-port-range", Warn,
            on "ProxyClass",
            why "The API server refuses NodePorts outside its range, which is 30000 to 32767 unless the cluster sets \
             another.",
            fix "use ports in the cluster's NodePort range";
        ProxyClassPortClash = "proxyclass-port-clash", Warn,
            on "ProxyClass",
            why "A NodePort can belong to one class only.",
            fix "use ports that no other ProxyClass has";
        RecorderNoAccess = "recorder-no-access", Deny,
            on "Recorder",
            why "With neither the UI nor S3, nobody can get at the recordings.",
            fix "set enableUI: true, or storage.s3";
        RecorderReplicasNeedS3 = "recorder-replicas-need-s3", Deny,
            on "Recorder",
            why "Replicas need storage that they share. The CRD enforces this too.",
            fix "set storage.s3, or use one replica";
        RecorderS3Incomplete = "recorder-s3-incomplete", Warn,
            on "Recorder",
            why "An empty endpoint or bucket is passed to the recorder as it is.",
            fix "set both storage.s3.endpoint and storage.s3.bucket";
        RecorderS3Scheme = "recorder-s3-scheme", Warn,
            on "Recorder",
            why "The recorder is given `s3://` and then the endpoint as it is written.",
            fix "give the host alone";
        RecorderAccountConflict = "recorder-account-conflict", Warn,
            on "Recorder",
            why "The operator creates the ServiceAccount, and never takes over one that it does not own.",
            fix "choose a name that is free, or delete that ServiceAccount";
        DnsConfigSingleton = "dnsconfig-singleton", Warn,
            on "DNSConfig",
            why "A cluster has one nameserver, so only the oldest DNSConfig is served.",
            fix "delete all DNSConfigs but one";
        DnsConfigClusterIp = "dnsconfig-cluster-ip", Deny,
            on "DNSConfig",
            why "The nameserver's Service needs one real cluster IP.",
            fix "give a free address in the cluster's Service range, or remove the field";
        PeerRelayInternal = "peerrelay-internal", Deny,
            on "PeerRelay",
            why "On AWS and Azure the operator makes each relay's load balancer public, whatever its annotations say.",
            fix "remove the annotation if the relay may be public, or else run it without a PeerRelay";
        PeerRelayEipCount = "peerrelay-eip-count", Deny,
            on "PeerRelay",
            why "Each replica needs an Elastic IP of its own. The CRD enforces this too.",
            fix "add to aws.elasticIPs, or lower replicas";
        PeerRelayEipDuplicate = "peerrelay-eip-duplicate", Warn,
            on "PeerRelay",
            why "An Elastic IP attaches to one load balancer only.",
            fix "give each entry its own allocation";
        PeerRelayEndpointInvalid = "peerrelay-endpoint-invalid", Deny,
            on "PeerRelay",
            why "A static endpoint is one IP address and a port from 1 to 65535. A relay cannot advertise a hostname.",
            fix "write it as 203.0.113.7:41641, or as [2001:db8::7]:41641";
        PeerRelayEndpointDuplicate = "peerrelay-endpoint-duplicate", Warn,
            on "PeerRelay",
            why "A relay advertises one port for each address, so only the last entry with an address counts.",
            fix "keep one entry for each address";
        PeerRelayServiceInvalid = "peerrelay-service-invalid", Deny,
            on "PeerRelay",
            why "The API server would refuse the relay's Services: the port is not from 1 to 65535, an IP family is \
             repeated, or two are listed without a dual-stack policy.",
            fix "correct the setting under spec.service";
        PeerRelayPrimaryFamily = "peerrelay-primary-family", Warn,
            on "PeerRelay",
            why "A Service keeps the primary IP family that it was created with.",
            fix "restore the first entry, or delete the relay's Services to get new load balancers";
        TailnetSecretKeys = "tailnet-secret-keys", Warn,
            on "Tailnet",
            why "Credentials are `client_id` with either `client_secret` or `audience`. An empty value counts as absent.",
            fix "add the key to the Secret";
        TailnetLoginUrl = "tailnet-login-url", Deny,
            on "Tailnet",
            why "API calls and logins go to `spec.loginUrl`, so it must be an absolute http or https URL.",
            fix "write it like https://controlplane.tailscale.com";
        PolicyGroupUnusable = "policy-group-unusable", Warn,
            on "ProxyGroupPolicy",
            why "The entry permits nothing, as no group has that name and type. There are no wildcards.",
            fix "name a ProxyGroup of that type";
    }
    "Gateway API" {
        GatewayNoGroup = "gateway-no-group", Deny,
            on "Gateway",
            why "A Gateway is a Tailscale Service, which only a ProxyGroup can serve.",
            fix "set it to the name of an ingress ProxyGroup";
        GatewayHostnameInvalid = "gateway-hostname-invalid", Deny,
            on "Gateway",
            why "A Tailscale Service's name must be one DNS label.",
            fix "set tailscale.com/hostname to up to 63 letters, digits and inner dashes";
        GatewayUnsupported = "gateway-unsupported", Deny,
            on "Gateway, GatewayClass",
            why "The tailnet assigns addresses, no parameters are read, and proxies present no client certificate.",
            fix "remove the setting";
        GatewayListenerUnsupported = "gateway-listener-unsupported", Deny,
            on "Gateway",
            why "A listener must be HTTP, HTTPS or TCP, have its port to itself, and ask for no client certificate. \
             Its hostname must be the Gateway's tailnet name or, on a group with certificates, its name under your own \
             domain.",
            fix "correct or remove the listener";
        GatewaySettingIgnored = "gateway-setting-ignored", Warn,
            on "Gateway",
            why "A listener's certificates and TLS options, infrastructure labels and annotations, `allowedListeners` \
             and `defaultScope` are not read. Certificates and Pods come from the ProxyGroup, and only routes that \
             name the Gateway attach to it.",
            fix "remove it";
        RouteUnsupported = "route-unsupported", Deny,
            on "routes",
            why "Proxies match paths exactly or by prefix, and then redirect or forward to one Service. They serve HTTPRoutes and \
             TCPRoutes.",
            fix "remove the setting, or put a gateway of your own behind a Tailscale Service";
        RouteNotAttached = "route-not-attached", Warn,
            on "HTTPRoute, TCPRoute",
            why "No listener of the Gateway takes the route, so it is not served there.",
            fix "correct the parent, or the listener's allowedRoutes";
        RouteHostnameIgnored = "route-hostname-ignored", Warn,
            on "HTTPRoute",
            why "A Gateway answers only to its tailnet name and, on a group with certificates, to its name under your \
             own domain.",
            fix "remove it; for a domain of your own, see docs/own-domains.md";
        RouteBackendMissing = "route-backend-missing", Warn,
            on "HTTPRoute, TCPRoute",
            why "Requests that match the rule fail until its Service exists. A Service in another namespace also needs \
             a ReferenceGrant there.",
            fix "create what is missing, or correct the name";
        RouteBackendUnusable = "route-backend-unusable", Warn,
            on "HTTPRoute, TCPRoute",
            why "Proxies forward to a Service's cluster IP and TCP port. For an HTTPRoute, that port must speak HTTP.",
            fix "name a Service with a cluster IP, and one of its TCP ports";
        RouteBackendH2c = "route-backend-h2c", Warn,
            on "HTTPRoute",
            why "Without TLS, proxies use HTTP/2 only for gRPC calls.",
            fix "have the backend accept HTTP/1.1 too, unless it serves only gRPC";
    }
    "The operator's chart" {
        ChartValueIgnored = "chart-value-ignored", Warn,
            on "the chart's values, in `tailkeeper check`",
            why "Helm takes any key, and the chart does not read this one. Its notes say so too, but Flux and Argo CD do \
             not show them.",
            fix "remove it; deploy/chart/values.yaml has the keys that the chart reads";
    }
    "Tenants" {
        TenantNotGranted = "tenant-policy", Deny,
            on "Ingress, Service, Gateway and routes",
            why "A namespace that a TenantPolicy selects may use only what some selecting policy grants.",
            fix "use what the policies grant";
        TenantPolicyEntry = "tenant-policy-entry", Deny,
            on "TenantPolicy",
            why "An entry that can match nothing grants nothing, and a malformed selector selects other namespaces than \
             were meant.",
            fix "correct the entry";
    }
}
