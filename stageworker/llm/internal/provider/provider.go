// Package provider makes the [model.Model] that an agent's entry names, and decides what the entry may
// take from the environment.
package provider

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// A model that reasons, or one that a local server is still loading, can be silent for minutes.
const idleTimeout = 5 * time.Minute

// Resolve returns the entry with its model's name and its address filled in from the environment.
func Resolve(entry schemas.Model) (schemas.Model, error) {
	var settings setting.Reader
	if entry.BaseURL == "" {
		entry.Model = cmp.Or(entry.Model, vendors[entry.Provider].model)
	}
	entry.Model = strings.TrimSpace(settings.Plain("model", entry.Model))
	written := entry.BaseURL
	entry.BaseURL = strings.TrimSpace(settings.Plain("base_url", written))
	err := settings.Err()
	if err == nil && written != "" && entry.BaseURL == "" { // what was meant for one's own server must not go to the vendor
		err = errors.New("base_url is empty: give its variable an address")
	}
	return entry, err
}

// New returns the model of an entry that is resolved. It reads keys and addresses from the environment, and sends nothing.
func New(entry schemas.Model) (model.Model, error) {
	return open(entry, wire.Transport(), idleTimeout)
}

func open(entry schemas.Model, transport http.RoundTripper, idle time.Duration) (model.Model, error) {
	v, known := vendors[entry.Provider]
	if !known {
		return nil, fmt.Errorf("unknown provider %q: use anthropic or openai, with base_url for a compatible server", entry.Provider)
	}
	if entry.Model == "" {
		return nil, errors.New("the model has no name")
	}
	var options wire.Options
	if len(entry.Options) > 0 && json.Unmarshal(entry.Options, &options) != nil {
		return nil, errors.New("the model's options are not a mapping")
	}

	e := &wire.Endpoint{Transport: transport, Idle: idle}
	address, source, keyName := entry.BaseURL, "base_url", entry.APIKeyEnv
	if address == "" {
		source, keyName = v.prefix+"_BASE_URL", cmp.Or(keyName, v.prefix+"_API_KEY")
		address, e.Header = cmp.Or(getenv(source), v.address), v.header()
	}
	var err error
	if e.URL, err = host.ParseURL(strings.TrimSpace(address)); err != nil {
		return nil, fmt.Errorf("%s is not an address such as http://localhost:8000/v1", source)
	}
	e.Own = strings.HasSuffix("."+strings.ToLower(e.URL.Hostname()), "."+v.domain)
	if keyName != "" {
		if e.Key, err = key(keyName); err != nil {
			return nil, err
		}
	}
	e.Secrets = secrets(e)
	return v.open(entry, e, options), nil
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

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

// secrets is all that the server is sent in confidence.
func secrets(e *wire.Endpoint) secret.Set {
	set := secret.Set{}.With(e.Key).WithAddress(e.URL)
	for _, header := range e.Header {
		set = set.With(header[0], header[0][strings.LastIndex(header[0], " ")+1:])
	}
	return set
}
