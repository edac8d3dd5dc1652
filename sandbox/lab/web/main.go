// Web is both ends of the lab's requests. It is static, so it runs in a Pod as well as on a tailnet host.
//
//	web serve NAME   answers on port 80 with NAME, the path, and the caller's tailnet login and address
//	web              does the same, with the name web
//	web ask URL      makes ten requests a second, and prints each outcome as a line of JSON
//	web proxy ADDR   is an HTTP proxy that prints where each tunnel leads
//	web pause        waits, as a Pod's sandbox does
//	web funnel PEERAPI URL [HEADER...]
//	                 makes one request as Funnel would, through the proxy with that peer API
//
// At the path /headers, a server answers with the request's headers as JSON. On port 81 it answers with the
// PROXY header, of version 1, that the connection starts with.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

const peerHeader = "Peer-Address"

func main() {
	// Process 1 of a container gets no signal that it does not handle.
	stopped, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		go func() { log.Fatal(http.ListenAndServe(":80", withWebSockets(args[1], greet(args[1])))) }()
		go func() { log.Fatal(echoProxyHeader(":81")) }()
	case len(args) == 0:
		go func() { log.Fatal(http.ListenAndServe(":80", greet("web"))) }()
	case len(args) == 2 && args[0] == "proxy":
		go func() { log.Fatal(http.ListenAndServe(args[1], http.HandlerFunc(tunnel))) }()
	case len(args) == 2 && args[0] == "ask":
		ask(stopped, args[1])
		return
	case len(args) >= 3 && args[0] == "funnel":
		if err := funnel(args[1], args[2], args[3:]); err != nil {
			log.Fatal(err)
		}
		return
	case len(args) == 1 && args[0] == "pause":
	default:
		log.Fatal("usage: web serve NAME | ask URL | proxy ADDR | pause | funnel PEERAPI URL [HEADER...]")
	}
	<-stopped.Done()
}

func greet(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		peer, _, _ := net.SplitHostPort(r.RemoteAddr)
		w.Header().Set(peerHeader, peer)
		if r.URL.Path == "/headers" {
			json.NewEncoder(w).Encode(r.Header)
			return
		}
		fmt.Fprintln(w, name, r.URL.Path, r.Header.Get("Tailscale-User-Login"), r.Header.Get("X-Forwarded-For"))
	}
}

func tunnel(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "only CONNECT", http.StatusMethodNotAllowed)
		return
	}
	fmt.Println(r.Host)
	target, err := net.Dial("tcp", r.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer target.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		io.Copy(target, buffered)
		target.Close()
	}()
	io.Copy(client, target)
}
