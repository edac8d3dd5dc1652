package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	interval = 100 * time.Millisecond
	// Long enough for TCP to send a lost SYN once more.
	timeout = 2 * time.Second
	// Bounds the traffic of a caller that never hangs up.
	longest = time.Hour
)

type outcome struct {
	Sent  time.Time `json:"sent"`
	Ended time.Time `json:"ended"`
	Body  string    `json:"body"`
	Error string    `json:"error,omitempty"`
}

// ask sends each request on time and on a new connection, whatever became of the last. It ends with its input.
func ask(ctx context.Context, url string) {
	ctx, stop := context.WithTimeout(ctx, longest)
	defer stop()
	go func() {
		io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	client := &http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	var underway sync.WaitGroup
	defer underway.Wait()
	for ticks := time.Tick(interval); ; {
		underway.Go(func() {
			result := outcome{Sent: time.Now()}
			body, err := get(client, url)
			result.Ended, result.Body = time.Now(), body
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

func get(client *http.Client, url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", errors.Unwrap(err) // Without the URL, equal failures can be counted.
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1024))
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return strings.TrimSpace(string(body)), err
}
