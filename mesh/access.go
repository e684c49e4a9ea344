package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/subjects"
)

// ErrNoCredentials refuses to listen beyond loopback without [Config.Access].
var ErrNoCredentials = errors.New("without credentials, whoever reaches the mesh can run its agents")

// login is how the mesh's own connections sign in. Its zero value is for a server without credentials.
type login struct {
	option  nats.Option
	account string // empty is the server's default one
}

// secure gives the server its users and its certificate.
func secure(options *server.Options, config Config) (own login, err error) {
	if config.Access != "" {
		if own, err = admit(options, config); err != nil {
			return own, fmt.Errorf("the users in %s: %w", config.Access, err)
		}
	}
	switch {
	case config.CertFile == "" && config.KeyFile == "":
		return own, nil
	case config.CertFile == "" || config.KeyFile == "":
		return own, errors.New("TLS needs both a certificate and its key")
	case options.TLSConfig != nil:
		return own, fmt.Errorf("%s has a tls block, and a certificate is given besides", config.Access)
	}
	options.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: config.CertFile, KeyFile: config.KeyFile})
	return own, err
}

// quoted finds where the server's parser repeats a file's text, which may be a password.
var quoted = regexp.MustCompile(`'.*'|".*"`)

// admit takes only users and TLS from a server configuration, so that none can open another port or turn off syncing.
func admit(options *server.Options, config Config) (login, error) {
	path := config.Access
	if info, err := os.Stat(path); err != nil {
		return login{}, err
	} else if info.IsDir() {
		path = filepath.Join(path, access.ServerFile)
	}
	file, err := server.ProcessConfigFile(path)
	if err != nil {
		return login{}, errors.New(quoted.ReplaceAllString(err.Error(), "…"))
	}
	options.Accounts, options.SystemAccount, options.Users, options.Nkeys = file.Accounts, file.SystemAccount, file.Users, file.Nkeys
	options.TLSConfig, options.TLSVerify, options.TLSMap, options.TLSTimeout = file.TLSConfig, file.TLSVerify, file.TLSMap, file.TLSTimeout
	options.TLSHandshakeFirst, options.TLSPinnedCerts = file.TLSHandshakeFirst, file.TLSPinnedCerts
	if file.Username != "" {
		options.Users = append(options.Users, &server.User{Username: file.Username, Password: file.Password})
	}
	switch {
	case file.NoAuthUser != "" || file.AuthCallout != nil:
		return login{}, errors.New("no_auth_user and auth_callout need a NATS server of your own")
	case !file.TLSMap && slices.ContainsFunc(options.Users, func(u *server.User) bool { return u.Password == "" }):
		return login{}, errors.New("a user has no password")
	case len(options.Users)+len(options.Nkeys) > 0:
		return addOwnUser(options, cmp.Or(config.Namespace, string(subjects.Default)))
	case file.Authorization != "":
		options.Authorization = file.Authorization
		return login{option: nats.Token(file.Authorization)}, nil
	}
	return login{}, errors.New("it has no user and no token")
}

// addOwnUser makes a key that lasts as long as the process, and works only within it.
func addOwnUser(options *server.Options, namespace string) (own login, err error) {
	user := &server.NkeyUser{AllowedConnectionTypes: map[string]struct{}{"IN_PROCESS": {}}}
	if i := slices.IndexFunc(options.Accounts, func(a *server.Account) bool { return a.Name == namespace }); i >= 0 {
		user.Account, own.account = options.Accounts[i], namespace
	} else if len(options.Accounts) > 0 {
		return own, fmt.Errorf("no account is named after the namespace, %s", namespace)
	}
	key, err := nkeys.CreateUser()
	if err != nil {
		return own, err
	}
	user.Nkey, err = key.PublicKey()
	options.Nkeys, own.option = append(options.Nkeys, user), nats.Nkey(user.Nkey, key.Sign)
	return own, err
}
