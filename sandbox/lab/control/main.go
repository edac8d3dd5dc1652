// Control is the lab's coordination server, with DERP and STUN.
//
// The simulated tailnet owns keys, devices and Services. This program only speaks Tailscale's control protocol on its
// behalf, and passes /api/ on to it, so that one URL serves nodes and operators alike.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"golang.org/x/net/http2"
	"tailscale.com/control/controlhttp/controlhttpserver"
	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stunserver"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

const region = 1

// A node that has been silent for pingAfter is pinged, and is offline unless it answers within pingTimeout. The sum is
// the 15 s that Tailscale documents for the failover of a route, and the parts are those of Headscale's probes. How
// Tailscale's own server notices a silent node is not published, and tailscale/tailscale#20661 saw it take 9 minutes.
const (
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
)

func main() {
	host := flag.String("host", "", "this server's DNS name")
	address := flag.String("address", "", "its IPv4 address")
	certFile := flag.String("cert", "", "its certificate")
	keyFile := flag.String("key", "", "that certificate's key")
	api := flag.String("api", "", "the URL of the simulated Tailscale API")
	registry := flag.String("registry", "", "the URL of the simulated tailnet's registry")
	lag := flag.Duration("lag", 0, "how long a change takes to reach a connected node")
	flag.Parse()
	apiURL, err := url.Parse(*api)
	if err != nil {
		log.Fatal(err)
	}

	relay := &tailcfg.DERPNode{Name: "lab", RegionID: region, HostName: *host, IPv4: *address, IPv6: "none"}
	addresses := []string{*address}
	// The name has an IPv6 address only in a lab with that family.
	if found, err := net.DefaultResolver.LookupIP(context.Background(), "ip6", *host); err == nil {
		relay.IPv6 = found[0].String()
		addresses = append(addresses, relay.IPv6)
	}
	s := newServer(registryClient(*registry), "https://"+*host, *lag, &tailcfg.DERPMap{
		OmitDefaultRegions: true,
		Regions: map[int]*tailcfg.DERPRegion{
			region: {RegionID: region, RegionCode: "lab", Nodes: []*tailcfg.DERPNode{relay}},
		},
	})
	identity := key.NewMachine()

	mux := http.NewServeMux()
	mux.Handle("/api/", httputil.NewSingleHostReverseProxy(apiURL))
	mux.Handle("/derp", derpserver.Handler(derpserver.New(key.NewNode(), log.Printf)))
	mux.HandleFunc("/derp/", derpserver.ProbeHandler)
	mux.HandleFunc("/generate_204", derpserver.ServeNoContent)
	mux.HandleFunc("/key", func(w http.ResponseWriter, _ *http.Request) {
		json.NewEncoder(w).Encode(tailcfg.OverTLSPublicKeyResponse{PublicKey: identity.Public()})
	})
	mux.HandleFunc("/ts2021", func(w http.ResponseWriter, r *http.Request) {
		conn, err := controlhttpserver.AcceptHTTP(r.Context(), w, r, identity, nil)
		if err != nil {
			log.Printf("handshake with %s: %v", r.RemoteAddr, err)
			return
		}
		calls := &http2.Server{ReadIdleTimeout: pingAfter, PingTimeout: pingTimeout}
		calls.ServeConn(conn, &http2.ServeConnOpts{Handler: s.routes(conn.Peer())})
	})

	failed := make(chan error)
	go func() { failed <- s.registry.follow(s.refresh) }()
	for _, ip := range addresses {
		go func() { failed <- stunserver.New(context.Background()).ListenAndServe(net.JoinHostPort(ip, "3478")) }()
		go func() { failed <- http.ListenAndServe(net.JoinHostPort(ip, "80"), mux) }()
		go func() { failed <- http.ListenAndServeTLS(net.JoinHostPort(ip, "443"), *certFile, *keyFile, mux) }()
	}
	log.Fatal(<-failed)
}
