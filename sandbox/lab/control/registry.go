package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"

	"tailscale.com/tailcfg"
)

// tailnet is what the simulated tailnet holds at one moment.
type tailnet struct {
	Suffix   string
	HTTPS    bool
	Devices  map[tailcfg.StableNodeID]device
	Services map[tailcfg.ServiceName][]netip.Addr
	// The TCP ports that a node must serve to get a Service's traffic.
	DeclaredPorts map[tailcfg.ServiceName][]uint16
	// The routes and Services that no node may have.
	Unapproved []string
	Policy     []rule
}

type device struct {
	Name       string
	Addresses  []netip.Addr
	Tags       []string
	Expired    bool
	Authorized bool
}

// login asks the tailnet to spend an auth key on a new device.
type login struct {
	AuthKey    string `json:"authKey"`
	Hostname   string `json:"hostname"`
	MachineKey string `json:"machineKey"`
}

// report is what a node says of itself.
type report struct {
	ID       tailcfg.StableNodeID  `json:"id"`
	Hostname string                `json:"hostname"`
	Online   bool                  `json:"online"`
	Routes   []netip.Prefix        `json:"routes,omitempty"`
	Services []tailcfg.ServiceName `json:"services,omitempty"`
	// The TCP ports that it serves for each Service.
	ServicePorts map[tailcfg.ServiceName][]uint16 `json:"servicePorts,omitempty"`
}

// registryClient is the base URL of sandbox/src/tailnet/registry.rs.
type registryClient string

func (base registryClient) call(path string, request, reply any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	response, err := http.Post(string(base)+path, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(response.Body)
		return errors.New(string(message))
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// follow calls changed at once, and then after each change to the tailnet.
func (base registryClient) follow(changed func() error) error {
	response, err := http.Get(string(base) + "/changes")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if err := changed(); err != nil {
			return err
		}
	}
	return fmt.Errorf("the registry hung up: %v", lines.Err())
}
