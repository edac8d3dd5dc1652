package main

import (
	"fmt"
	"net/netip"
	"slices"

	"tailscale.com/tailcfg"
	"tailscale.com/types/dnstype"
)

// rule is a PolicyRule of sandbox/src/tailnet/policy.rs. Its kind says which fields are set.
type rule struct {
	Kind       string
	From, To   selector
	Capability tailcfg.PeerCapability
	Name       tailcfg.NodeCapability
	Values     []tailcfg.RawMessage
	Domain     string
}

// selector is a hostname or a tag.
type selector string

func (wanted selector) matches(n *node) bool {
	return n.said.Hostinfo.Hostname == string(wanted) || slices.Contains(n.device.Tags, string(wanted))
}

func (s *server) selected(wanted selector) (nodes []*node) {
	for _, n := range s.nodes {
		if n.admitted() && wanted.matches(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// grants are the capabilities that other nodes have on n.
func (s *server) grants(n *node) (filter []tailcfg.FilterRule) {
	for _, rule := range s.tailnet.Policy {
		if rule.Kind != "grant" || !rule.To.matches(n) {
			continue
		}
		grant := tailcfg.CapGrant{Dsts: prefixes(n.device.Addresses), CapMap: tailcfg.PeerCapMap{rule.Capability: nil}}
		filter = append(filter, tailcfg.FilterRule{SrcIPs: s.addresses(rule.From), CapGrant: []tailcfg.CapGrant{grant}})
	}
	return filter
}

// allowed lets in the sources of the allowOnly rules for n. It is nil if there are none.
func (s *server) allowed(n *node) (filter []tailcfg.FilterRule) {
	for _, rule := range s.tailnet.Policy {
		if rule.Kind == "allowOnly" && rule.To.matches(n) {
			everywhere := []tailcfg.NetPortRange{{IP: "*", Ports: tailcfg.PortRangeAny}}
			filter = append(filter, tailcfg.FilterRule{SrcIPs: s.addresses(rule.From), DstPorts: everywhere})
		}
	}
	return filter
}

func (s *server) addresses(of selector) (addresses []string) {
	for _, n := range s.selected(of) {
		for _, address := range n.device.Addresses {
			addresses = append(addresses, address.String())
		}
	}
	return addresses
}

func (s *server) attributes(n *node) tailcfg.NodeCapMap {
	attributes := tailcfg.NodeCapMap{}
	for _, rule := range s.tailnet.Policy {
		if rule.Kind == "attribute" && rule.To.matches(n) {
			attributes[rule.Name] = append(attributes[rule.Name], rule.Values...)
		}
	}
	return attributes
}

// appDomains sends n's queries for each domain to the peer API of its app connectors.
func (s *server) appDomains(n *node) map[string][]*dnstype.Resolver {
	routes := map[string][]*dnstype.Resolver{}
	for _, rule := range s.tailnet.Policy {
		if rule.Kind != "appDomain" || !rule.From.matches(n) {
			continue
		}
		for _, connector := range s.selected(rule.To) {
			if !connector.online() || !connector.said.Hostinfo.AppConnector.EqualBool(true) {
				continue
			}
			for _, service := range connector.said.Hostinfo.Services {
				if service.Proto == tailcfg.PeerAPI4 {
					url := fmt.Sprintf("http://%s/dns-query", netip.AddrPortFrom(connector.device.Addresses[0], service.Port))
					routes[rule.Domain] = append(routes[rule.Domain], &dnstype.Resolver{Addr: url})
				}
			}
		}
	}
	return routes
}
