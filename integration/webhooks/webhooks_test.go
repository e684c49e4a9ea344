//go:build unix

package webhooks

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/subjects"
)

const plainSecret = "it's a secret!"

func TestMain(m *testing.M) {
	for name, secret := range map[string]string{
		"PLAIN_SECRET": plainSecret, "STANDARD_SECRET": "whsec_c3RhZ2ViZWxsJ3Mgb3duIHRlc3Qgc2VjcmV0", "STRIPE_SECRET": "whsec_onlyForTheTests",
	} {
		_ = os.Setenv(name, secret)
	}
	rig.Main(m)
}

const machines = "integration/webhooks/testdata/hooks.yaml"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve returns a mesh, and the address of its public port.
func serve(t *testing.T) (*rig.Mesh, string) {
	t.Parallel()
	address := rig.Address(t)
	return rig.Embedded(t, t.TempDir(), machines, "--public", address), address
}

// outputs returns those of all runs, once every message has been dealt with and none refused.
func outputs(t *testing.T, m *rig.Mesh) (all []string) {
	t.Helper()
	ctx, c := m.Client()
	js, err := jetstream.New(m.Conn())
	check(t, err)
	rig.Await(t, "the messages to be dealt with", func() bool {
		stream, err := js.Stream(ctx, topology.TriggerStream(subjects.Default))
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
	for refusal, err := range c.Refused(ctx) {
		t.Errorf("%s is refused: %s (%v)", refusal.Body, refusal.Reason, err)
	}
	for found, err := range c.List(ctx, client.Filter{}) {
		check(t, err)
		run, err := c.Wait(ctx, found.ID)
		check(t, err)
		all = append(all, *run.Output)
	}
	slices.Sort(all)
	return all
}

func TestTheSendersOwnLibrariesSignWhatHooksTake(t *testing.T) {
	packages, dir := peertools.Dir(t, "standardwebhooks", "@octokit/webhooks-methods", "stripe", "@slack/bolt"), t.TempDir()
	m, address := serve(t)
	check(t, os.Symlink(filepath.Join(packages, "node_modules"), filepath.Join(dir, "node_modules")))
	script := rig.Write(t, dir, "send.mjs", rig.Read(t, "testdata/send.mjs"))
	rig.Command{Path: natstest.Program(t, "node"), Args: []string{script, "http://" + address + "/hooks/heard"}}.Output(t)
	want := []string{
		"github one grüße ✓ push", "github two grüße ✓ push", "slack command=%2Fship", "slack command=%2Fship", "slack one grüße ✓", "slack two grüße ✓",
		"standard one grüße ✓", "standard two grüße ✓", "stripe one grüße ✓", "stripe two grüße ✓",
	}
	if got := outputs(t, m); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// request is one that is signed as by GitHub, and announces so many bytes.
func request(method, path, body string, length int, headers string) string {
	mac := hmac.New(sha256.New, []byte(plainSecret))
	mac.Write([]byte(body))
	return fmt.Sprintf("%s /hooks/%s HTTP/1.1\r\nHost: shop.example\r\nX-Hub-Signature-256: sha256=%x\r\nContent-Length: %d\r\n%s\r\n%s", method, path, mac.Sum(nil), length, headers, body)
}

func post(path, body, headers string) string {
	return request(http.MethodPost, path, body, len(body), headers)
}

// send returns what reads the reply.
func send(t *testing.T, address, request string) func() (status int, body []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	check(t, err)
	return func() (int, []byte) {
		defer cancel()
		reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		check(t, err)
		return reply.StatusCode, body
	}
}

func TestABadRequestIsRefusedAndHoldsUpNoOther(t *testing.T) {
	m, address := serve(t)
	stalled := send(t, address, request(http.MethodPost, "heard/github", "{", 100, ""))
	for _, c := range []struct {
		request string
		status  int
		detail  string
	}{
		{request(http.MethodPost, "heard/github", "", 1<<30, ""), 413, "limit of 960 KiB"},
		{post("heard/github", strings.Repeat("[", 200)+strings.Repeat("]", 200), ""), 400, "deep"},
		{post("heard/github", strings.Repeat("[", 900_000), ""), 400, "deep"},
		{post("heard/github", "\xff", ""), 400, "UTF-8"},
		{post("heard/github", "{}", "X-Long: "+strings.Repeat("x", 40<<10)+"\r\n"), 431, "32 KiB"},
		{request(http.MethodPost, "heard/stripe", "", 100, ""), 401, "Stripe-Signature is missing"},
		{post("heard/stripe", "{}", "Stripe-Signature: t=1,v1=zz\r\n"), 401, "does not have the form"},
		{post("heard/stripe", "{}", "Stripe-Signature: t=-9223372036854775808,v1=00\r\n"), 401, "within 5 minutes"},
		{post("heard/unset", "{}", ""), 503, "no secret"},
		{post("heard/garbled", "{}", ""), 503, "no secret"},
		{post("heard/nothing", "{}", ""), 404, "no such hook"},
		{post("heard.%3E/github", "{}", ""), 404, "no such hook"},
		{request(http.MethodGet, "heard/github", "", 0, ""), 405, "POST"},
	} {
		status, body := send(t, address, c.request)()
		var problem web.Problem
		if json.Unmarshal(body, &problem) != nil || status != c.status || !strings.Contains(problem.Detail, c.detail) {
			t.Errorf("%.40q: got %d %s, want %d and %q", c.request, status, body, c.status, c.detail)
		}
	}
	m.Servers[0].Expect("NO_SUCH_SECRET")
	if status, body := send(t, address, post("heard/headers", "payload=%7B%7D", "X-GitHub-Event: ping\r\n"))(); status != http.StatusOK { // and starts no run
		t.Errorf("a ping as a form gets %d %s", status, body)
	}
	largest := `"` + strings.Repeat("x", 960<<10-2) + `"`
	if status, body := send(t, address, post("heard/headers", largest, "Authorization: Bearer x\r\nX-Kind: a\r\nX-Kind: b\r\n"))(); status != http.StatusOK {
		t.Errorf("got %d %s", status, body)
	}
	if got, want := outputs(t, m), []string{`{"content-length":"983040","x-kind":"a, b"}`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if status, body := stalled(); status != http.StatusRequestTimeout {
		t.Errorf("a stalled body gets %d %s", status, body)
	}
	if strings.Contains(m.Servers[0].Log(), plainSecret) {
		t.Error("the log has the secret")
	}
}

func TestAStandbyTakesAHookWhileNobodyLeads(t *testing.T) {
	t.Parallel()
	m, address := rig.Single(t), rig.Address(t)
	leader := m.Coordinator().Expect(rig.Leading)
	standby := m.Coordinator("--public", address)
	m.Stagebell("apply", machines).Output(t)
	leader.Signal(syscall.SIGSTOP)
	status, body := send(t, address, post("heard/github", `{"text": "hello"}`, "X-GitHub-Event: push\r\n"))()
	if status != http.StatusOK || strings.Contains(standby.Log(), rig.Leading) {
		t.Errorf("got %d %s, from a coordinator that logs:\n%s", status, body, standby.Log())
	}
	standby.Kill()
	leader.Restart()
	if got := outputs(t, m); !slices.Equal(got, []string{"github hello push"}) {
		t.Errorf("got %q", got)
	}
}
