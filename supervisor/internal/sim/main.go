package sim

import (
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"runtime/debug"
	"testing"
)

// Main is a package's TestMain. It cuts two costs that thousands of worlds would each pay:
// collecting a tiny heap again and again, and parsing all the host's CA certificates for a gateway.
func Main(m *testing.M) {
	debug.SetGCPercent(800)

	server := httptest.NewTLSServer(nil)
	server.Close()
	certs := Must(os.CreateTemp("", "drover-ca"))
	defer func() { _ = os.Remove(certs.Name()) }()
	err := pem.Encode(certs, &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := errors.Join(err, certs.Close(), os.Setenv("SSL_CERT_FILE", certs.Name())); err != nil {
		panic(err)
	}
	m.Run()
}
