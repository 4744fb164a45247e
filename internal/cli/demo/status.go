package demo

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

// statusPort is where an agent says that it is there. drover is told nothing of it but that it is exposed.
const statusPort = "8080"

// serveStatus answers until the server that it returns is closed.
func serveStatus(agent string) (*http.Server, error) {
	listener, err := net.Listen("tcp", ":"+statusPort)
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintln(w, agent, "is at work") // the caller may have gone
	})}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	return server, nil
}
