package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/engine/selfbin"
)

// listen opens the port, and fills the folder that cooperating agents mount.
func (s *Server) listen(cfg Config) error {
	secure, err := cfg.tlsConfig()
	if err != nil {
		return err
	}
	if _, _, err := net.SplitHostPort(cfg.Listen); err != nil {
		return api.Errorf(api.Invalid, "--listen: %q is not HOST:PORT, such as %s", cfg.Listen, DefaultListen)
	}
	port, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	s.url = "http://" + reachable(port.Addr().(*net.TCPAddr))
	if secure != nil {
		port, s.url = tls.NewListener(port, secure), "https"+s.url[len("http"):]
	}
	s.listeners = append(s.listeners, port)
	_ = os.Remove(filepath.Join(s.dir, URLFile)) // left by the last boot; publishURL reports any trouble

	// Running agents have this folder mounted, so only its files are replaced, never the folder.
	folder := filepath.Join(s.dir, AgentFolder)
	if err := errors.Join(os.MkdirAll(folder, 0o755), os.Chmod(folder, 0o755)); err != nil {
		return err
	}
	if err := selfbin.Install(folder, engine.APIMount); err != nil {
		s.log.Warn().Err(err).Msg("cannot give agents this build of the drover client")
	}
	socket, err := listenUnix(folder)
	switch {
	case err == nil:
		s.listeners = append(s.listeners, socket)
	case cfg.AgentURL == "":
		return fmt.Errorf("cannot make the agents' socket in %s: %w; choose another --data-dir, or give agents an --agent-url", folder, err)
	}
	return nil
}

// reachable is an address at which this host reaches a listener.
func reachable(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return "127.0.0.1:" + strconv.Itoa(addr.Port)
	}
	return addr.String()
}

// listenUnix opens the socket to any user. Every request needs a token all the same, and on the host
// the data directory's own mode keeps others out.
func listenUnix(folder string) (net.Listener, error) {
	path := filepath.Join(folder, SocketFile)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	address := path
	if len(path) > MaxSocketPath {
		if runtime.GOOS != "linux" {
			return nil, fmt.Errorf("its path is past the limit of %d bytes", MaxSocketPath)
		}
		dir, err := os.Open(folder)
		if err != nil {
			return nil, err
		}
		defer dir.Close() //nolint:errcheck // read-only
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), SocketFile)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // clients keep to the socket through a restart
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// publishURL goes by a rename, so that a command never reads half an address.
func (s *Server) publishURL() error {
	path := filepath.Join(s.dir, URLFile)
	if err := os.WriteFile(path+".new", []byte(s.url+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
