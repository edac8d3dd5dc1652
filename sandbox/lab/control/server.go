package main

import (
	"log"
	"maps"
	"slices"
	"sync"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/types/ipproto"
	"tailscale.com/types/key"
)

// node is a device's side of the control protocol, which the simulated tailnet does not know.
type node struct {
	number  tailcfg.NodeID
	id      tailcfg.StableNodeID
	machine key.MachinePublic
	key     key.NodePublic
	device  device // Outlives the tailnet's own record.
	// As under Headscale, a deleted node is not told. It finds out when it next connects.
	deleted  bool
	said     tailcfg.MapRequest
	streams  int
	services []*tailcfg.VIPService
	// The hash of services. When the node announces another, it is asked for them.
	servicesHash string
}

func (n *node) online() bool { return n.streams > 0 }

// admitted tells whether the node and its peers know of each other.
func (n *node) admitted() bool { return !n.deleted && !n.device.Expired && n.device.Authorized }

// hosts tells whether the node advertises the Service and serves every declared port. Tailscale's control server
// leaves other nodes out: see tailscale/tailscale#17692 and #18442.
func (n *node) hosts(name tailcfg.ServiceName, declared []uint16) bool {
	for _, service := range n.services {
		if service.Name == name && service.Active {
			served := tcpPorts(service)
			return !slices.ContainsFunc(declared, func(port uint16) bool { return !slices.Contains(served, port) })
		}
	}
	return false
}

// tcpPorts is never nil, so that its JSON is a list.
func tcpPorts(service *tailcfg.VIPService) []uint16 {
	ports := []uint16{}
	for _, served := range service.Ports {
		// 0 stands for every protocol.
		if served.Proto != 0 && served.Proto != int(ipproto.TCP) {
			continue
		}
		for port := int(served.Ports.First); port <= int(served.Ports.Last); port++ {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

type server struct {
	registry registryClient
	url      string
	lag      time.Duration
	derp     *tailcfg.DERPMap

	mu      sync.Mutex
	tailnet tailnet
	nodes   []*node
	// The node that peers are told to send each route's and Service's traffic to.
	primaries map[string]*node
	// Closed and replaced when any netmap may have changed.
	changed chan struct{}
}

func newServer(registry registryClient, url string, lag time.Duration, derp *tailcfg.DERPMap) *server {
	return &server{
		registry: registry, url: url, lag: lag, derp: derp,
		primaries: map[string]*node{}, changed: make(chan struct{}),
	}
}

func (s *server) refresh() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refreshLocked()
}

func (s *server) refreshLocked() error {
	var current tailnet
	if err := s.registry.call("/state", nil, &current); err != nil {
		return err
	}
	s.tailnet = current
	for _, n := range s.nodes {
		if found, ok := current.Devices[n.id]; ok {
			n.device = found
		} else {
			n.deleted = true
		}
	}
	s.elect()
	close(s.changed)
	s.changed = make(chan struct{})
	return nil
}

// update changes a node and tells the tailnet, which then wakes every stream.
func (s *server) update(n *node, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	hostinfo := n.said.Hostinfo
	told := report{ID: n.id, Hostname: hostinfo.Hostname, Online: n.online(), Routes: hostinfo.RoutableIPs}
	told.ServicePorts = map[tailcfg.ServiceName][]uint16{}
	for _, service := range n.services {
		if service.Active {
			told.ServicePorts[service.Name] = tcpPorts(service)
			told.Services = append(told.Services, service.Name)
		}
	}
	if err := s.registry.call("/report", told, new(any)); err != nil {
		log.Printf("report %s: %v", n.device.Name, err)
	}
}

// elect picks among the nodes that advertise each approved route and Service. A primary stays until it withdraws or goes offline.
func (s *server) elect() {
	candidates := map[string][]*node{}
	for _, n := range s.nodes {
		if !n.online() || !n.admitted() {
			continue
		}
		for _, route := range n.said.Hostinfo.RoutableIPs {
			candidates[route.String()] = append(candidates[route.String()], n)
		}
		for name := range s.tailnet.Services {
			if n.hosts(name, s.tailnet.DeclaredPorts[name]) {
				candidates[name.String()] = append(candidates[name.String()], n)
			}
		}
	}
	for _, target := range s.tailnet.Unapproved {
		delete(candidates, target)
	}
	maps.DeleteFunc(s.primaries, func(target string, n *node) bool {
		lost := !slices.Contains(candidates[target], n)
		if lost {
			log.Printf("%s leaves %s; %d other hosts", target, n.device.Name, len(candidates[target]))
		}
		return lost
	})
	for target, nodes := range candidates {
		if s.primaries[target] == nil {
			s.primaries[target] = nodes[0]
			log.Printf("%s goes to %s", target, nodes[0].device.Name)
		}
	}
}

func (s *server) find(machine key.MachinePublic, nodeKey key.NodePublic) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.nodes {
		if n.machine == machine && n.key == nodeKey && !n.deleted {
			return n
		}
	}
	return nil
}
