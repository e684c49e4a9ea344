//go:build unix

package integration

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// attempt is a `stagebell list` that works, or fails with a text. Neither way may it print a secret.
type attempt struct{ args, env, fails string }

func tryLogins(t *testing.T, secret string, attempts ...attempt) {
	t.Helper()
	for _, a := range attempts {
		list := rig.Stagebell(t, append([]string{"list"}, strings.Fields(a.args)...)...)
		list.Env = strings.Fields(a.env)
		r := list.Try(t)
		if (r.Status == 0) != (a.fails == "") || !strings.Contains(r.Stderr, a.fails) || strings.Contains(r.Stdout+r.Stderr, secret) {
			t.Errorf("%+v gave %+v", a, r)
		}
	}
}

func TestLoginByPasswordOrToken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m := rig.Embedded(t, t.TempDir(), "--access", rig.Write(t, dir, "users.conf", "authorization { user: app, password: sesame }"))
	url, host, down := "NATS_URL="+m.URL+" ", strings.TrimPrefix(m.URL, "nats://"), rig.Address(t)
	good := rig.Write(t, dir, "good.json", fmt.Sprintf(`{"url": %q, "user": "app", "password": "sesame"}`, m.URL))
	stale := rig.Write(t, dir, "stale.json", fmt.Sprintf(`{"url": "nats://%s", "user": "app", "password": "sesame2"}`, down))
	tryLogins(t, "sesame",
		attempt{env: url, fails: "wants credentials"},
		attempt{env: url, args: "--user app --password sesame --inbox-prefix mine"},
		attempt{env: url + "NATS_USER=app NATS_PASSWORD=sesame"},
		attempt{env: url + "NATS_PASSWORD=sesame NATS_NKEY=absent", args: "--user app"},
		attempt{env: url, args: "--user app --password sesame2", fails: "does not accept"},
		attempt{env: "NATS_PASSWORD=sesame NATS_TOKEN=sesame NATS_URL=nats://sesame@" + host, args: "--help"},
		attempt{args: "--server nats://app:sesame@" + host},
		attempt{args: "--server nats://app:sesame2@" + host, fails: m.URL},
		attempt{args: "--server nats://app:sesame@" + down, fails: "cannot reach nats://" + down},
		attempt{args: "--server nats://app:sesame%zz@" + down, fails: "cannot be read"},
		attempt{args: "--server nats://app:sesame/x@" + down, fails: "cannot be read"},
		attempt{args: "--context " + good},
		attempt{args: "--context " + stale + " --server " + m.URL + " --user app --password sesame"},
	)
	m = rig.Embedded(t, t.TempDir(), "--access", rig.Write(t, dir, "token.conf", "authorization { token: sesame }"))
	url = "NATS_URL=" + m.URL + " "
	tryLogins(t, "sesame",
		attempt{env: url, args: "--token sesame"}, attempt{env: url, args: "--user sesame"}, attempt{env: url + "NATS_TOKEN=sesame"},
		attempt{env: url, args: "--token sesame2", fails: "does not accept"},
	)
}

func TestLoginByKeyOverTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key := selfSigned(t, dir)
	rig.Stagebell(t, "access", dir).Output(t)
	nkey := filepath.Join(dir, "observer.nk")
	seed := strings.TrimSpace(rig.Read(t, nkey))
	url := "NATS_URL=" + rig.Embedded(t, t.TempDir(), "--access", dir, "--listen-cert", cert, "--listen-key", key).URL + " "
	tryLogins(t, seed,
		attempt{env: url, args: "--nkey " + nkey + " --tlsca " + cert},
		attempt{env: url + "NATS_NKEY=" + nkey + " NATS_CA=" + cert},
		attempt{env: url + "NATS_CA=" + cert, args: "--nkey " + rig.Write(t, dir, "pasted.nk", "\ufeff"+seed+"  \r\n")},
		attempt{env: url, args: "--nkey " + nkey, fails: "certificate"},
		attempt{env: url, args: "--tlsca " + cert, fails: "wants credentials"},
		attempt{env: url + "NATS_NKEY=" + seed, fails: "no such file"},
		attempt{env: url, args: "--tlscert " + cert, fails: "go together"},
	)
	mutual := rig.Write(t, dir, "mutual.conf", fmt.Sprintf("include server.conf\ntls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }", cert, key))
	url = "NATS_URL=" + rig.Embedded(t, t.TempDir(), "--access", mutual).URL + " NATS_NKEY=" + nkey + " NATS_CA=" + cert
	tryLogins(t, seed, attempt{env: url, args: "--tlscert " + cert + " --tlskey " + key}, attempt{env: url, fails: "cannot"})
}

func TestLoginByCredsFile(t *testing.T) {
	t.Parallel()
	sure := func(text string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	operator, err1 := nkeys.CreateOperator()
	account, err2 := nkeys.CreateAccount()
	user, err3 := nkeys.CreateUser()
	sure("", errors.Join(err1, err2, err3))
	seed, err1 := user.Seed()
	creds, err2 := jwt.FormatUserConfig(sure(jwt.NewUserClaims(sure(user.PublicKey())).Encode(account)), seed)
	dir, address := t.TempDir(), rig.Address(t)
	file := rig.Write(t, dir, "user.creds", sure(string(creds), errors.Join(err1, err2)))
	config := rig.Write(t, dir, "nats.conf", fmt.Sprintf("listen: %q\noperator: %q\nresolver: MEMORY\nresolver_preload: { %s: %q }\n", address,
		sure(jwt.NewOperatorClaims(sure(operator.PublicKey())).Encode(operator)),
		sure(account.PublicKey()), sure(jwt.NewAccountClaims(sure(account.PublicKey())).Encode(operator))))
	server := rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", config}}.Start(t, "the server").Expect(rig.ServerReady)
	m := rig.At(t, "nats://"+address, server)
	m.Stagebell("tail", "--creds", file).Start(t, "tail").Expect("listening")
	tryLogins(t, string(seed), attempt{env: "NATS_URL=" + m.URL, fails: "wants credentials"})
}

func TestServeRefusesToSeemGuarded(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--listen 192.0.2.1:4222":                            "stagebell access",
		"--listen 127.0.0.1:0 --user app --password sesame":  "--access",
		"--listen 127.0.0.1:0 --access=":                     "--access is empty",
		"--access keys --server nats://" + rig.Address(t):    "only the tokens for HTTP",
		"--listen 127.0.0.1:0 --listen-cert certificate.pem": "go together",
	} {
		if r := rig.Stagebell(t, strings.Fields("serve "+args)...).Try(t); r.Status != 2 || !strings.Contains(r.Stderr, want) {
			t.Errorf("serve %s gave %+v", args, r)
		}
	}
}

func selfSigned(t *testing.T, dir string) (certFile, keyFile string) {
	t.Helper()
	public, private, err1 := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err2 := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, err3 := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	return rig.Write(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		rig.Write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}
