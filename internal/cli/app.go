package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/internal/cli/client"
	"github.com/drover/drover/internal/cli/terminal"
	"github.com/drover/drover/internal/server"
)

// app is what the commands share: the streams, the environment, the global flags and the client.
type app struct {
	stdin          io.Reader
	stdout, stderr *terminal.Writer
	lookupEnv      func(string) (string, bool)

	json        bool
	detach      bool
	jsonByAgent bool // several agents were named, so --json prints a document for each
	dataFlag    string

	replied bool // a JSON document is on standard output
	parsed  bool // the command line was valid, so a later error is not a usage error
	api     *client.Client

	lastRejection string // why the last agent was skipped, so that those after it need not say the same
}

func newApp(stdin io.Reader, stdout, stderr io.Writer, lookupEnv func(string) (string, bool)) *app {
	return &app{stdin: stdin, stdout: &terminal.Writer{Raw: stdout}, stderr: &terminal.Writer{Raw: stderr}, lookupEnv: lookupEnv}
}

func (a *app) getenv(name string) string {
	value, _ := a.lookupEnv(name)
	return value
}

func (a *app) close() {
	a.stdout.Flush()
	if a.api != nil {
		a.api.Close()
	}
}

func (a *app) dataDir() string {
	if dir := cmp.Or(a.dataFlag, a.getenv("DROVER_DATA_DIR")); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 {
		return server.SystemDataDir
	}
	return filepath.Join(cmp.Or(a.getenv("XDG_STATE_HOME"), filepath.Join(a.getenv("HOME"), ".local", "state")), "drover")
}

func (a *app) dataPath(names ...string) string {
	return filepath.Join(a.dataDir(), filepath.Join(names...))
}

func (a *app) readData(name string) (string, error) {
	raw, err := os.ReadFile(a.dataPath(name))
	return strings.TrimSpace(string(raw)), err
}

// address finds the server. It prefers the socket to the port, because the socket needs no certificate and is the
// same after a restart. Another program could also have taken the port, and would then see the token.
func (a *app) address() string {
	if address := strings.TrimSpace(a.getenv("DROVER_URL")); address != "" {
		return address
	}
	socket := a.dataPath(server.AgentFolder, server.SocketFile)
	if _, err := os.Stat(socket); err == nil && len(socket) <= server.MaxSocketPath {
		return "unix://" + socket
	}
	return a.serverURL()
}

func (a *app) token(address string) (string, error) {
	if token := strings.TrimSpace(a.getenv("DROVER_TOKEN")); token != "" {
		return token, nil
	}
	if !a.isOwnServer(address) {
		return "", fmt.Errorf("DROVER_URL does not name the server of %s, and DROVER_TOKEN is not set; make a token on that server with `drover token create`", a.dataDir())
	}
	token, err := a.readData(server.TokenFile)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		hint := "start one with `drover serve`"
		if _, err := os.Stat(server.SystemDataDir); err == nil && os.Geteuid() != 0 {
			hint = "use sudo to reach the one in " + server.SystemDataDir
		}
		return "", fmt.Errorf("no server has left a token in %s: %s, name another directory with --data-dir, or set DROVER_URL and DROVER_TOKEN", a.dataDir(), hint)
	case err != nil:
		return "", fmt.Errorf("%w: run this as the directory's owner, or set DROVER_URL and DROVER_TOKEN", err)
	case token == "":
		return "", fmt.Errorf("%s is empty: set DROVER_TOKEN, or stop the server and run `drover token reset`", a.dataPath(server.TokenFile))
	}
	return token, nil
}

// isOwnServer reports whether an address is that of the data directory's server. Its admin token is sent to no
// other, even on this host: another port may be an agent's, or a tunnel to another machine.
func (a *app) isOwnServer(address string) bool {
	if path, ok := strings.CutPrefix(address, "unix://"); ok {
		named, err := os.Stat(path)
		own, ownErr := os.Stat(a.dataPath(server.AgentFolder, server.SocketFile))
		return err == nil && ownErr == nil && os.SameFile(named, own)
	}
	return strings.Replace(strings.TrimRight(address, "/"), "//localhost:", "//127.0.0.1:", 1) == a.serverURL()
}

// serverURL is the HTTP address of the data directory's server.
func (a *app) serverURL() string {
	stored, _ := a.readData(server.URLFile)
	return cmp.Or(stored, "http://"+server.DefaultListen)
}

func (a *app) client() (*client.Client, error) {
	if a.api != nil {
		return a.api, nil
	}
	if err := a.refuseEmptyVariables("DROVER_TOKEN", "DROVER_URL"); err != nil {
		return nil, err
	}
	address := a.address()
	token, err := a.token(address)
	if err != nil {
		return nil, err
	}
	a.api, err = client.New(address, token)
	return a.api, err
}

var errNoAgent = errors.New("this command is for use inside an agent that has `x-drover: {api: true}`")

// self names the agent that this command runs in.
func (a *app) self(ctx context.Context, c *client.Client) (string, error) {
	if name := a.getenv("DROVER_AGENT"); name != "" {
		return name, nil
	}
	caller, err := c.Session(ctx)
	if err == nil && caller.Agent == "" {
		err = usageError(fmt.Errorf("%w, and %q is a user's token", errNoAgent, caller.Name))
	}
	return caller.Agent, err
}

func (a *app) nameOrSelf(ctx context.Context, c *client.Client, args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	name, err := a.self(ctx, c)
	if errors.Is(err, errNoAgent) {
		err = usagef("name an agent: `drover ps` lists them")
	}
	return name, err
}
