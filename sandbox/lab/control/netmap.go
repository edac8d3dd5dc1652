package main

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/tailcfg"
)

// The owner of every device that has no tags.
const person = "user@example.com"

// netmap is all that n should know. Every node may reach every other. The caller holds s.mu.
func (s *server) netmap(n *node) *tailcfg.MapResponse {
	whole := &tailcfg.MapResponse{
		Node:         s.self(n),
		DERPMap:      s.derp,
		Domain:       s.tailnet.Suffix,
		DNSConfig:    s.dns(n),
		PacketFilter: slices.Concat(s.filter(n), s.grants(n)),
		UserProfiles: []tailcfg.UserProfile{profile(n)},
	}
	for _, peer := range s.nodes {
		if peer != n && peer.admitted() && n.device.Authorized && !hidden(peer, n) && !hidden(n, peer) {
			whole.Peers = append(whole.Peers, s.describe(peer))
			whole.UserProfiles = append(whole.UserProfiles, profile(peer))
		}
	}
	return whole
}

// hidden stages a policy that names the operator's device by its address: an outsider gets no path to the second one.
func hidden(outsider, from *node) bool {
	return strings.HasPrefix(outsider.device.Name, "outsider.") && strings.Contains(from.device.Name, "-authenticator.")
}

// filter lets everyone in, unless a scenario has said otherwise. On the operator's devices it also has the one grant that every lab has.
func (s *server) filter(n *node) []tailcfg.FilterRule {
	if only := s.allowed(n); only != nil {
		return only
	}
	if !slices.Contains(n.device.Tags, "tag:k8s-operator") {
		return tailcfg.FilterAllowAll
	}
	grant := tailcfg.CapGrant{
		Dsts:   prefixes(n.device.Addresses),
		CapMap: tailcfg.PeerCapMap{tailcfg.PeerCapabilityKubernetes: {`{"impersonate":{"groups":["granted"]}}`}},
	}
	return append(slices.Clone(tailcfg.FilterAllowAll), tailcfg.FilterRule{SrcIPs: []string{"*"}, CapGrant: []tailcfg.CapGrant{grant}})
}

func (s *server) describe(n *node) *tailcfg.Node {
	var routes []netip.Prefix
	for _, route := range n.said.Hostinfo.RoutableIPs {
		if s.primaries[route.String()] == n {
			routes = append(routes, route)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.tailnet.Services)) {
		if s.primaries[name.String()] == n {
			routes = append(routes, prefixes(s.tailnet.Services[name])...)
		}
	}
	addresses := prefixes(n.device.Addresses)
	described := &tailcfg.Node{
		ID:                n.number,
		StableID:          n.id,
		Name:              n.device.Name + ".",
		User:              profile(n).ID,
		Key:               n.key,
		Machine:           n.machine,
		MachineAuthorized: n.device.Authorized,
		Tags:              n.device.Tags,
		Addresses:         addresses,
		AllowedIPs:        slices.Concat(addresses, routes),
		PrimaryRoutes:     routes,
		DiscoKey:          n.said.DiscoKey,
		Endpoints:         n.said.Endpoints,
		Cap:               n.said.Version,
		Hostinfo:          n.said.Hostinfo.View(),
		Online:            new(n.online()),
	}
	if network := n.said.Hostinfo.NetInfo; network != nil {
		described.HomeDERP = network.PreferredDERP
	}
	return described
}

func (s *server) self(n *node) *tailcfg.Node {
	self := s.describe(n)
	self.CapMap = s.attributes(n)
	self.CapMap[tailcfg.NodeAttrDisableCaptivePortalDetection] = nil
	if s.tailnet.HTTPS {
		self.CapMap[tailcfg.CapabilityHTTPS] = nil
	}
	// A host that has withdrawn a Service keeps its addresses, so that it can finish what it has accepted.
	hosted := tailcfg.ServiceIPMappings{}
	for _, service := range n.services {
		if addresses, ok := s.tailnet.Services[service.Name]; ok {
			hosted[service.Name] = addresses
			self.AllowedIPs = append(self.AllowedIPs, prefixes(addresses)...)
		}
	}
	slices.SortFunc(self.AllowedIPs, netip.Prefix.Compare)
	self.AllowedIPs = slices.Compact(self.AllowedIPs)
	if encoded, err := tailcfg.MarshalCapJSON(hosted); err == nil && len(hosted) > 0 {
		self.CapMap[tailcfg.NodeAttrServiceHost] = []tailcfg.RawMessage{encoded}
	}
	if n.device.Expired {
		self.KeyExpiry, self.Expired = time.Unix(1, 0), true
	}
	return self
}

func (s *server) dns(n *node) *tailcfg.DNSConfig {
	suffix := s.tailnet.Suffix
	config := &tailcfg.DNSConfig{Proxied: true, Domains: []string{suffix}, Routes: s.appDomains(n)}
	config.Routes[suffix] = nil
	domains := []string{n.device.Name}
	for _, name := range slices.Sorted(maps.Keys(s.tailnet.Services)) {
		domain := name.WithoutPrefix() + "." + suffix
		for _, address := range s.tailnet.Services[name] {
			config.ExtraRecords = append(config.ExtraRecords, tailcfg.DNSRecord{Name: domain, Value: address.String()})
		}
		if len(n.device.Tags) > 0 {
			domains = append(domains, domain)
		}
	}
	if s.tailnet.HTTPS {
		config.CertDomains = domains
	}
	return config
}

// profile names a tagged node after itself. Operators read the tailnet's DNS suffix from that.
func profile(n *node) tailcfg.UserProfile {
	name := person
	if len(n.device.Tags) > 0 {
		name = n.device.Name
	}
	return tailcfg.UserProfile{ID: tailcfg.UserID(n.number), LoginName: name, DisplayName: name}
}

func prefixes(addresses []netip.Addr) (hosts []netip.Prefix) {
	for _, address := range addresses {
		hosts = append(hosts, netip.PrefixFrom(address, address.BitLen()))
	}
	return hosts
}
