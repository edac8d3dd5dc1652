package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// The caller's address on the internet, as a Funnel server would report it. Nothing is sent there.
const visitor = "192.0.2.44:50000"

// funnel makes one request as a visitor from the internet would, and prints the answer. Headers are NAME:VALUE.
func funnel(peerAPI, url string, headers []string) error {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		request.Header.Add(name, value)
	}
	dial := func(ctx context.Context, _, target string) (net.Conn, error) { return handOver(ctx, peerAPI, target) }
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: dial}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the answer is %s", response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

// handOver plays a Funnel server: it asks a proxy's peer API to take a visitor's connection to target.
func handOver(ctx context.Context, peerAPI, target string) (net.Conn, error) {
	request, err := http.NewRequest(http.MethodPost, peerAPI+"/v0/ingress", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Tailscale-Ingress-Src", visitor)
	request.Header.Set("Tailscale-Ingress-Target", target)
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", request.URL.Host)
	if err != nil {
		return nil, err
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	// The client speaks first in TLS, so this reader takes nothing past the response.
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		reason, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("the proxy says %s: %s", response.Status, strings.TrimSpace(string(reason)))
	}
	return conn, nil
}
