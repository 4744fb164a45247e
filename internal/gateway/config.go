package gateway

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/gateway/wire"
)

// API is the family of routes that a provider serves.
type API = wire.API

// The APIs. OpenAI covers both Chat Completions and Responses.
const (
	Anthropic = wire.Anthropic
	OpenAI    = wire.OpenAI
	Gemini    = wire.Gemini
)

// The defaults of an Agent's Settle and ToolTimeout.
const (
	DefaultSettle      = api.Duration(5 * time.Second)
	DefaultToolTimeout = api.Duration(10 * time.Minute)
)

// Config is everything that a gateway is told. It holds keys, so it is never logged or shown.
type Config struct {
	Revision string  `json:"revision"` // any text; Status repeats it, so that drover knows what the gateway has
	Agents   []Agent `json:"agents"`
	CACerts  string  `json:"ca_certs,omitempty"` // PEM; if empty, those of the gateway's own file system
}

// Agent is one user of the gateway.
type Agent struct {
	Name        string       `json:"name"`
	Secret      string       `json:"secret"` // the first segment of its URLs: at least 16 of A-Z a-z 0-9 _ -
	Providers   []Provider   `json:"providers"`
	Budget      Budget       `json:"budget,omitzero"`
	Settle      api.Duration `json:"settle"`
	ToolTimeout api.Duration `json:"tool_timeout"`
	RolloverAt  int64        `json:"rollover_at,omitempty"` // see AgentStatus.ContextFullAt
}

// Provider is a server of models.
type Provider struct {
	Name string `json:"name"` // the second segment of the agent's URL
	API  API    `json:"api"`
	URL  string `json:"url"`           // what the API's SDK would be given as its base
	Key  string `json:"key,omitempty"` // if empty, the agent's own credential passes, on any path
}

// Budget limits an agent over rolling windows. Zero is no limit.
type Budget struct {
	TokensPerHour   int64 `json:"tokens_per_hour,omitempty"`
	TokensPerDay    int64 `json:"tokens_per_day,omitempty"`
	RequestsPerHour int64 `json:"requests_per_hour,omitempty"`
}

// DefaultURL is the base URL of the company whose API it is, or empty.
func DefaultURL(a API) string {
	return map[API]string{
		Anthropic: "https://api.anthropic.com",
		OpenAI:    "https://api.openai.com/v1",
		Gemini:    "https://generativelanguage.googleapis.com",
	}[a]
}

// BaseURL is what an agent gives its SDK, to reach a provider through the gateway at host.
func BaseURL(host, secret, provider string) string {
	return "http://" + host + "/" + secret + "/" + provider
}

// ProbeSuffix follows the secret in the URL of an agent's `probe` command. Its calls count, but are not work.
const ProbeSuffix = ".probe"

// HostCACerts returns this machine's CA certificates for Config.CACerts, or nothing if it has none.
func HostCACerts() string {
	for _, path := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if pem, err := os.ReadFile(path); err == nil && x509.NewCertPool().AppendCertsFromPEM(pem) {
			return string(pem)
		}
	}
	return ""
}

var (
	secretForm = regexp.MustCompile(`^[\w-]{16,}$`)
	nameForm   = regexp.MustCompile(`^\w[\w.-]*$`)
)

// Validate says what is wrong with the configuration, without repeating a key, a secret or a URL.
func (c Config) Validate() error {
	names, secrets := map[string]bool{}, map[string]bool{}
	for _, a := range c.Agents {
		if a.Name == "" || names[a.Name] {
			return fmt.Errorf("agent %q: each agent needs a name of its own", a.Name)
		}
		if !secretForm.MatchString(a.Secret) || secrets[a.Secret] {
			return fmt.Errorf("agent %q: each agent needs a secret of its own, of at least 16 letters and digits", a.Name)
		}
		names[a.Name], secrets[a.Secret] = true, true
		if err := a.validate(); err != nil {
			return fmt.Errorf("agent %q: %w", a.Name, err)
		}
	}
	return nil
}

func (a Agent) validate() error {
	if min(a.Budget.TokensPerHour, a.Budget.TokensPerDay, a.Budget.RequestsPerHour, a.RolloverAt, int64(a.Settle), int64(a.ToolTimeout)) < 0 {
		return errors.New("a budget, a time or a context size cannot be negative")
	}
	names := map[string]bool{}
	for _, p := range a.Providers {
		if names[p.Name] {
			return fmt.Errorf("provider %q is listed twice", p.Name)
		}
		names[p.Name] = true
		if err := p.Validate(); err != nil {
			return fmt.Errorf("provider %q: %w", p.Name, err)
		}
	}
	return nil
}

// Validate says what is wrong with the provider, without repeating its key or its URL.
func (p Provider) Validate() error {
	u, err := url.Parse(p.URL)
	switch {
	case !nameForm.MatchString(p.Name):
		return errors.New("its name may hold only letters, digits, dots, dashes and underscores")
	case !p.API.Known():
		return fmt.Errorf("api is %q, but must be anthropic, openai or gemini", p.API)
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return errors.New("url must begin with http:// or https:// and a host")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return errors.New("url cannot hold a user, a query or a fragment: put the credential in key")
	case strings.ContainsFunc(strings.TrimSpace(p.Key), func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("key holds a line break or a character that is not ASCII: copy it again")
	case p.Key != "" && strings.TrimSpace(p.Key) == "":
		return errors.New("key is blank")
	}
	return nil
}
