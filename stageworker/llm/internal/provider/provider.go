// Package provider makes the [model.Model] that an agent's entry names, and decides what the entry may
// take from the environment.
package provider

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/anthropic"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/openai"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// A model that reasons, or one that a local server is still loading, can be silent for minutes.
const idleTimeout = 5 * time.Minute

type vendor struct {
	prefix  string // of its variables
	address string
	domain  string
	headers [][2]string // a variable, and the header that carries it
	open    func(schemas.Model, *wire.Endpoint) model.Model
}

// New returns the entry's model. It reads keys and addresses from the environment, and sends nothing.
func New(entry schemas.Model) (model.Model, error) {
	return open(entry, wire.Transport(), idleTimeout)
}

func open(entry schemas.Model, transport http.RoundTripper, idle time.Duration) (model.Model, error) {
	var v vendor
	switch entry.Provider {
	case "openai":
		v = vendor{"OPENAI", "https://api.openai.com/v1", "api.openai.com", [][2]string{
			{"OPENAI_ORG_ID", "OpenAI-Organization"}, {"OPENAI_PROJECT_ID", "OpenAI-Project"},
		}, openai.New}
	case "anthropic":
		v = vendor{"ANTHROPIC", "https://api.anthropic.com", "api.anthropic.com", nil, anthropic.New}
	default:
		return nil, fmt.Errorf("unknown provider %q: use anthropic or openai, with base_url for a compatible server", entry.Provider)
	}
	if entry.Model == "" {
		return nil, errors.New("the model has no name")
	}

	e := &wire.Endpoint{Transport: transport, Idle: idle}
	address, source, keyName := entry.BaseURL, "base_url", entry.APIKeyEnv
	if address == "" {
		source, keyName = v.prefix+"_BASE_URL", cmp.Or(keyName, v.prefix+"_API_KEY")
		address, e.Header = cmp.Or(getenv(source), v.address), v.header()
	}
	var err error
	if e.URL, err = url.Parse(strings.TrimSpace(address)); err != nil || e.URL.Host == "" || e.URL.Scheme != "http" && e.URL.Scheme != "https" {
		// Neither the address nor the parser's error is shown, since either may hold a password.
		return nil, fmt.Errorf("%s is not an address such as http://localhost:8000/v1", source)
	}
	e.Own = strings.HasSuffix("."+strings.ToLower(e.URL.Hostname()), "."+v.domain)
	if keyName != "" {
		if e.Key, err = key(keyName); err != nil {
			return nil, err
		}
	}
	for _, value := range secrets(e) {
		e.Secrets = e.Secrets.With(value)
	}
	return v.open(entry, e), nil
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func (v vendor) header() http.Header {
	header := http.Header{}
	for _, pair := range v.headers {
		if value := getenv(pair[0]); value != "" {
			header.Set(pair[1], value)
		}
	}
	for line := range strings.Lines(getenv(v.prefix + "_CUSTOM_HEADERS")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return header
}

func key(name string) (string, error) {
	value := getenv(name)
	if value == "" {
		// What does not look like a name may be the key itself, and is not repeated.
		if named, _ := regexp.MatchString(`^([A-Z_][A-Z0-9_]*|\w{1,24}|[a-zA-Z_]+)$`, name); !named {
			return "", errors.New("api_key_env must be the name of an environment variable that is set, such as MODEL_API_KEY, not a key")
		}
		return "", fmt.Errorf("the model needs a key, and the environment variable %s is not set", name)
	}
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }) {
		return "", fmt.Errorf("the key in %s has a line break or another character that no key has", name)
	}
	return value, nil
}

// secrets is all that the server is sent in confidence, in each form in which it might come back.
func secrets(e *wire.Endpoint) []string {
	values := []string{e.Key}
	if user := e.URL.User; user != nil {
		password, _ := user.Password()
		values = append(values, user.String(), user.Username(), password,
			base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for _, query := range e.URL.Query() {
		values = append(values, query...)
	}
	for _, header := range e.Header {
		values = append(values, header[0], header[0][strings.LastIndex(header[0], " ")+1:])
	}
	for _, value := range values {
		quoted, _ := wire.Marshal(value)
		values = append(values, url.QueryEscape(value), string(quoted[1:len(quoted)-1]))
	}
	return values
}
