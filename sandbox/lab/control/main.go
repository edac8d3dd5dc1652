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
	"net/http"
	"net/http/httputil"
	"net/url"

	"golang.org/x/net/http2"
	"tailscale.com/control/controlhttp/controlhttpserver"
	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stunserver"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

const region = 1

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
		new(http2.Server).ServeConn(conn, &http2.ServeConnOpts{Handler: s.routes(conn.Peer())})
	})

	failed := make(chan error)
	go func() { failed <- s.registry.follow(s.refresh) }()
	go func() { failed <- stunserver.New(context.Background()).ListenAndServe(*address + ":3478") }()
	go func() { failed <- http.ListenAndServe(*address+":80", mux) }()
	go func() { failed <- http.ListenAndServeTLS(*address+":443", *certFile, *keyFile, mux) }()
	log.Fatal(<-failed)
}
