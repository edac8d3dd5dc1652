package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	interval = 100 * time.Millisecond
	// Long enough for TCP to send a lost SYN once more.
	timeout = 2 * time.Second
	// As long as curl waits before its first retry.
	retryDelay = time.Second
	// Bounds the traffic of a caller that never hangs up.
	longest = time.Hour
)

type outcome struct {
	Sent  time.Time `json:"sent"`
	Ended time.Time `json:"ended"`
	Body  string    `json:"body"`
	Error string    `json:"error,omitempty"`
	// Why the first attempt failed, if there was a second.
	FirstError string `json:"firstError,omitempty"`
	// The address that the server saw, and the end of the certificate that the caller did.
	Peer    string    `json:"peer,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

// statusError is a whole response with another status than 200.
type statusError string

func (status statusError) Error() string { return string(status) }

// ask sends each request on time and on a new connection, whatever became of the last. It ends with its input.
//
// After the input line "retry", a request that gets no whole response is sent once more. A URL of a WebSocket is held open.
func ask(ctx context.Context, url string) {
	ctx, stop := context.WithTimeout(ctx, longest)
	defer stop()
	var retries atomic.Bool
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			retries.Store(lines.Text() == "retry")
		}
		stop()
	}()
	if strings.HasPrefix(url, "ws") {
		hold(ctx, url)
		return
	}
	client := &http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true, DialContext: dialAt}}
	var underway sync.WaitGroup
	defer underway.Wait()
	for ticks := time.Tick(interval); ; {
		underway.Go(func() {
			result := outcome{Sent: time.Now()}
			err := result.get(client, url)
			if err != nil && retries.Load() && !errors.As(err, new(statusError)) {
				result.FirstError = err.Error()
				time.Sleep(retryDelay)
				err = result.get(client, url)
			}
			result.Ended = time.Now()
			if err != nil {
				result.Error = err.Error()
			}
			json.NewEncoder(os.Stdout).Encode(result)
		})
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// dialAt connects to the host in the variable WEB_ADDRESS, if that is set, in place of a name that no DNS server knows.
func dialAt(ctx context.Context, network, target string) (net.Conn, error) {
	if host := os.Getenv("WEB_ADDRESS"); host != "" {
		_, port, _ := net.SplitHostPort(target)
		target = net.JoinHostPort(host, port)
	}
	return new(net.Dialer).DialContext(ctx, network, target)
}

func (o *outcome) get(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return errors.Unwrap(err) // Without the URL, equal failures can be counted.
	}
	defer response.Body.Close()
	if response.TLS != nil {
		o.Expires = response.TLS.PeerCertificates[0].NotAfter
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, 1024))
	o.Body, o.Peer = strings.TrimSpace(string(body)), response.Header.Get(peerHeader)
	if err == nil && response.StatusCode != http.StatusOK {
		return statusError(response.Status)
	}
	return err
}
