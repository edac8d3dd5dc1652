package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
)

// echoProxyHeader answers each HTTP request with the line that came before it on its connection.
func echoProxyHeader(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			reader := bufio.NewReader(conn)
			header, _ := reader.ReadString('\n')
			if _, err := http.ReadRequest(reader); err == nil {
				fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(header), header)
			}
		}()
	}
}
