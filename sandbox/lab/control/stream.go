package main

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/util/zstdframe"
)

// A client gives up on a stream that is silent for two minutes.
const keepAlive = 45 * time.Second

// stream sends n its netmap and then each change to it. The node is online while this lasts.
func (s *server) stream(ctx context.Context, w http.ResponseWriter, n *node, in *tailcfg.MapRequest) {
	s.update(n, func() { n.streams++ })
	defer s.update(n, func() { n.streams-- })
	ticks := time.NewTicker(keepAlive)
	defer ticks.Stop()

	var sent *tailcfg.MapResponse
	var askedFor *string
	for {
		s.mu.Lock()
		current, changed := s.netmap(n), s.changed
		announced, known := n.said.Hostinfo.ServicesHash, n.servicesHash
		s.mu.Unlock()

		message := difference(sent, current)
		sent = current
		if announced == known {
			askedFor = nil
		} else if askedFor == nil || *askedFor != announced {
			askedFor, message.PingRequest = &announced, askForServices(n)
		}
		if !reflect.ValueOf(message).IsZero() && send(w, in, message) != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			time.Sleep(s.lag)
		case <-ticks.C:
			if send(w, in, tailcfg.MapResponse{KeepAlive: true}) != nil {
				return
			}
		}
	}
}

// difference is the message that takes a client from old to current.
func difference(old, current *tailcfg.MapResponse) (message tailcfg.MapResponse) {
	if old == nil {
		return *current
	}
	if !current.Node.Equal(old.Node) {
		message.Node = current.Node
	}
	if !reflect.DeepEqual(current.DNSConfig, old.DNSConfig) {
		message.DNSConfig = current.DNSConfig
	}
	if !reflect.DeepEqual(current.UserProfiles, old.UserProfiles) {
		message.UserProfiles = current.UserProfiles
	}
	for _, peer := range current.Peers {
		if !slices.ContainsFunc(old.Peers, peer.Equal) {
			message.PeersChanged = append(message.PeersChanged, peer)
		}
	}
	for _, peer := range old.Peers {
		if !slices.ContainsFunc(current.Peers, func(kept *tailcfg.Node) bool { return kept.ID == peer.ID }) {
			message.PeersRemoved = append(message.PeersRemoved, peer.ID)
		}
	}
	return message
}

// askForServices has the node post its Services to us. A client ignores a URL that it has just answered.
func askForServices(n *node) *tailcfg.PingRequest {
	return &tailcfg.PingRequest{
		URL:     fmt.Sprintf("https://control/services/%s/%s", n.key, rand.Text()),
		Types:   "c2n",
		Payload: []byte("GET /vip-services HTTP/1.1\r\nHost: node\r\n\r\n"),
	}
}

func send(w http.ResponseWriter, in *tailcfg.MapRequest, message tailcfg.MapResponse) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if in.Compress == "zstd" {
		body = zstdframe.AppendEncode(nil, body)
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
