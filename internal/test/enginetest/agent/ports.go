package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// openPorts listens as AGENT_PORTS says: "NETWORK ADDRESS AFTER STATUS [PATH=STATUS]…;…". SIGQUIT opens at once
// those that have yet to open.
func openPorts() {
	for port := range strings.SplitSeq(os.Getenv("AGENT_PORTS"), ";") {
		if port == "" {
			continue
		}
		words, demand := strings.Fields(port), make(chan os.Signal, 1)
		signal.Notify(demand, syscall.SIGQUIT)
		go func() {
			select {
			case <-time.After(duration(words[2])):
			case <-demand:
			}
			fmt.Fprintln(os.Stderr, servePort(words[0], words[1], words[3], words[4:]))
			os.Exit(1)
		}()
	}
}

func servePort(network, address, status string, paths []string) error {
	if network == "udp" {
		conn, err := net.ListenPacket(network, address)
		for err == nil {
			_, _, err = conn.ReadFrom(make([]byte, 1))
		}
		return err
	}
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	fmt.Println("listening on", address)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go answer(conn, status, paths)
	}
}

// answer prints each request. With the status 0 it says nothing, as a server does that waits for its own protocol.
func answer(conn net.Conn, status string, paths []string) {
	defer conn.Close() //nolint:errcheck // the caller sees what is missing
	var path string
	for lines := bufio.NewScanner(conn); lines.Scan() && (lines.Text() != "" || status == "0"); {
		if _, err := fmt.Sscanf(lines.Text(), "GET %s", &path); err == nil {
			fmt.Println("asked for", path)
		}
	}
	for _, other := range paths {
		if own, found := strings.CutPrefix(other, path+"="); found {
			status = own
		}
	}
	_, _ = fmt.Fprintf(conn, "HTTP/1.0 %s Status\r\nLocation: /elsewhere\r\n\r\n", status)
}
