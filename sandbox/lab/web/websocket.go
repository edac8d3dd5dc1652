package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/net/websocket"
)

// What matters of a WebSocket is that it stays open, so a slow echo is no failure.
const echoTimeout = 20 * time.Second

// withWebSockets answers each message of a WebSocket with name, and leaves other requests to next.
func withWebSockets(name string, next http.HandlerFunc) http.HandlerFunc {
	sockets := websocket.Server{Handler: func(socket *websocket.Conn) {
		var message string
		for websocket.Message.Receive(socket, &message) == nil {
			if websocket.Message.Send(socket, name) != nil {
				return
			}
		}
	}}
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			sockets.ServeHTTP(w, r)
		} else {
			next(w, r)
		}
	}
}

// hold opens one WebSocket, and prints the outcome of each message. It never opens another: once one fails, all do.
func hold(ctx context.Context, url string) {
	socket, err := dial(ctx, url)
	for ticks := time.Tick(interval); ; {
		result := outcome{Sent: time.Now()}
		if err == nil {
			err = exchange(socket, &result.Body)
		}
		result.Ended = time.Now()
		if err != nil {
			result.Error = err.Error()
		}
		json.NewEncoder(os.Stdout).Encode(result)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func dial(ctx context.Context, url string) (*websocket.Conn, error) {
	config, err := websocket.NewConfig(url, "http://lab.invalid/")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithTimeout(ctx, echoTimeout)
	defer stop()
	return config.DialContext(ctx)
}

func exchange(socket *websocket.Conn, answer *string) error {
	socket.SetDeadline(time.Now().Add(echoTimeout))
	if _, err := io.WriteString(socket, "hello"); err != nil {
		return err
	}
	return websocket.Message.Receive(socket, answer)
}
