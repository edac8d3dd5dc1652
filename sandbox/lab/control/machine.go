package main

import (
	"bufio"
	"encoding/json"
	"log"
	"net/http"
	"slices"
	"strings"

	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

// routes answers the calls that one machine makes inside its Noise connection.
func (s *server) routes(machine key.MachinePublic) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/machine/register", decoded(func(w http.ResponseWriter, r *http.Request, in *tailcfg.RegisterRequest) {
		if in.Followup != "" {
			<-r.Context().Done() // Nobody ever visits a login page here.
			return
		}
		json.NewEncoder(w).Encode(s.register(machine, in))
	}))
	mux.HandleFunc("/machine/map", decoded(func(w http.ResponseWriter, r *http.Request, in *tailcfg.MapRequest) {
		switch n := s.find(machine, in.NodeKey); {
		case n == nil:
			http.Error(w, "node not found", http.StatusNotFound)
		case in.Stream:
			s.stream(r.Context(), w, n, in)
		default:
			s.update(n, func() { n.said = *in })
		}
	}))
	// The lab's ACME server passes every challenge, so the record need not be published.
	mux.HandleFunc("/machine/set-dns", decoded(func(w http.ResponseWriter, _ *http.Request, in *tailcfg.SetDNSRequest) {
		if n := s.find(machine, in.NodeKey); n == nil || !s.mayProve(n, strings.TrimPrefix(in.Name, "_acme-challenge.")) {
			http.Error(w, "not a certificate domain of this node", http.StatusForbidden)
			return
		}
		json.NewEncoder(w).Encode(tailcfg.SetDNSResponse{})
	}))
	mux.HandleFunc("/services/{node}/{nonce}", func(w http.ResponseWriter, r *http.Request) {
		var nodeKey key.NodePublic
		nodeKey.UnmarshalText([]byte(r.PathValue("node")))
		n := s.find(machine, nodeKey)
		answer, err := http.ReadResponse(bufio.NewReader(r.Body), nil)
		var list tailcfg.C2NVIPServicesResponse
		if n == nil || err != nil || json.NewDecoder(answer.Body).Decode(&list) != nil {
			http.Error(w, "not a known node's list of Services", http.StatusBadRequest)
			return
		}
		s.update(n, func() { n.services, n.servicesHash = list.VIPServices, list.ServicesHash })
	})
	return mux
}

func decoded[T any](handle func(http.ResponseWriter, *http.Request, *T)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		in := new(T)
		if err := json.NewDecoder(r.Body).Decode(in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		handle(w, r, in)
	}
}

func (s *server) register(machine key.MachinePublic, in *tailcfg.RegisterRequest) tailcfg.RegisterResponse {
	n := s.find(machine, in.NodeKey)
	s.mu.Lock()
	defer s.mu.Unlock()
	if n == nil {
		if in.Auth == nil || in.Auth.AuthKey == "" {
			return tailcfg.RegisterResponse{AuthURL: s.url + "/login"}
		}
		n = &node{number: tailcfg.NodeID(len(s.nodes) + 1), machine: machine, key: in.NodeKey}
		n.said.Hostinfo = in.Hostinfo
		err := s.registry.call("/login", login{in.Auth.AuthKey, in.Hostinfo.Hostname, machine.String()}, &n.id)
		if err == nil {
			s.nodes = append(s.nodes, n)
			err = s.refreshLocked()
		}
		if err != nil {
			log.Printf("refused %s: %v", in.Hostinfo.Hostname, err)
			return tailcfg.RegisterResponse{Error: err.Error()}
		}
	}
	user := profile(n)
	return tailcfg.RegisterResponse{
		User:              tailcfg.User{ID: user.ID},
		Login:             tailcfg.Login{LoginName: user.LoginName, DisplayName: user.DisplayName},
		MachineAuthorized: n.device.Authorized,
		NodeKeyExpired:    n.device.Expired,
	}
}

func (s *server) mayProve(n *node, domain string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.dns(n).CertDomains, domain)
}
