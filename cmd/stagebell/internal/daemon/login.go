package daemon

import (
	"cmp"
	"errors"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
)

// Login is the nats CLI's credentials and TLS settings. An empty field is taken from its NATS_* variable,
// and then from the context.
type Login struct {
	// User is a token if there is no password.
	User, Password, Token string
	// These are files.
	Creds, NKey, Cert, Key, CA string

	TLSFirst    bool
	InboxPrefix string
}

// withEnvironment fills in the variables. If a flag says who signs in, no variable does.
func (l Login) withEnvironment() Login {
	if !l.signsIn() {
		l.User, l.Token = os.Getenv("NATS_USER"), os.Getenv("NATS_TOKEN")
		l.Creds, l.NKey = os.Getenv("NATS_CREDS"), os.Getenv("NATS_NKEY")
	}
	for name, field := range map[string]*string{"NATS_PASSWORD": &l.Password, "NATS_CERT": &l.Cert, "NATS_KEY": &l.Key, "NATS_CA": &l.CA} {
		*field = cmp.Or(*field, os.Getenv(name))
	}
	return l
}

func (l Login) signsIn() bool { return l.User+l.Token+l.Creds+l.NKey != "" }

// options override a context's credentials, so they must be applied after those.
func (l Login) options() (options []nats.Option, err error) {
	if l.signsIn() {
		options = append(options, func(o *nats.Options) error {
			o.User, o.Password, o.Token, o.Nkey, o.UserJWT, o.SignatureCB = "", "", l.Token, "", nil, nil
			return nil
		})
	}
	switch {
	case l.User != "" && l.Password != "":
		options = append(options, nats.UserInfo(l.User, l.Password))
	case l.Creds != "":
		options = append(options, nats.UserCredentials(l.Creds))
	case l.NKey != "":
		options = append(options, client.Key(l.NKey))
	case l.User != "":
		options = append(options, nats.Token(l.User))
	}
	if (l.Cert == "") != (l.Key == "") {
		return nil, errors.New("--tlscert and --tlskey (or NATS_CERT and NATS_KEY) go together")
	}
	if l.Cert != "" {
		options = append(options, nats.ClientCert(l.Cert, l.Key))
	}
	if l.CA != "" {
		options = append(options, nats.RootCAs(l.CA))
	}
	if l.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	if l.InboxPrefix != "" {
		options = append(options, nats.CustomInboxPrefix(l.InboxPrefix))
	}
	return options, nil
}
