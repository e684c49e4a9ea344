//go:build unix

package api

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Each letter of a table's row names a user who may. The run in question is always the submitter's.
var (
	keyHolders = map[rune]string{'s': "submitter", 'x': "submitter-other", 'a': "approver", 'o': "observer", 'w': "worker-parrot", 'O': "operator", 'C': "coordinator"}
	// A worker has no token. P has the page's, ? has one that nobody has been given, and - has none.
	tokenHolders = "sxaoOCP?-"
)

const hookSecret = "the secret of the hook"

func (s *site) holder(letter rune, base string) caller {
	c := caller{t: s.t, base: base, token: map[rune]string{'P': pageToken, '?': "sbt_unknown"}[letter]}
	if user := keyHolders[letter]; user != "" {
		c.token = s.as(user).token
	}
	return c
}

// runIn returns a new run of the submitter's: one that asks it, that asks a user, or that has been cancelled.
func (s *site) runIn(state string) run {
	s.t.Helper()
	me := s.as("submitter")
	r := me.do("POST /v1/runs?wait=1m", `{"machine": "claim"}`).is(201, "waiting in explain")
	if state != "" {
		r = me.do("POST /v1/runs/"+r.ID+"/answer?wait=1m", `{"context": {"reason": "dented"}}`).is(200, "waiting in decide")
	}
	if state == "ended" {
		r = me.do("POST /v1/runs/"+r.ID+"/cancel?wait=1m", "").is(200, "cancelled in decide")
	}
	return r
}

// unmoved checks that a refusal has left a run as it was.
func (s *site) unmoved(before run, what string) {
	s.t.Helper()
	now := s.do("GET /v1/runs/"+before.ID, "").run(200)
	if now.Status != before.Status || now.State != before.State || now.Context["paid"] != nil {
		s.t.Errorf("%s has moved the run to %s in %s", what, now.Status, now.State)
	}
}

func TestEveryRoleOnEveryEndpointOfHTTP(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	type row struct {
		line, body, state string
		may               string
		status            int // of those who may
		// hidden get 404, as for a run that does not exist, and turnedAway get 409. The other users get 403.
		hidden, turnedAway string
	}
	rows := []row{
		{line: "POST /v1/runs", body: `{"machine": "claim"}`, may: "sxOCP", status: 201},
		{line: "POST /v1/runs", body: `{"machine": "keep"}`, may: "OCP", status: 201},
		{line: "POST /v1/runs", body: `{"machine": "claim", "id": "{id}"}`, may: "sOCP", turnedAway: "x"},
		{line: "GET /v1/runs", may: "aoOCP"},
		{line: "GET /v1/runs/{id}", may: "saoOCP", hidden: "x"},
		{line: "GET /v1/runs/{id}?wait=1s", may: "saoOCP", hidden: "x"},
		{line: "GET /v1/runs/{id}/history", may: "saoOCP", hidden: "x"},
		{line: "GET /v1/runs/{id}/transcript", may: "aoOCP"},
		{line: "GET /v1/runs/{id}/events", state: "ended", may: "saoOCP", hidden: "x"},
		{line: "GET /v1/runs/{id}/fields/reason", state: "decide", may: "saoOCP", hidden: "x"},
		{line: "GET /v1/runs/{id}/fields/ceiling", may: "aoOCP", hidden: "sx"},
		{line: "GET /v1/runs/{id}/output", may: "saoOCP", status: 404, hidden: "x"},
		{line: "POST /v1/runs/{id}/answer", body: `{"context": {"reason": "r"}}`, may: "saOCP", hidden: "x"},
		{line: "POST /v1/runs/{id}/answer", body: `{"context": {"verdict": "v"}}`, state: "decide", may: "aOCP", hidden: "x", turnedAway: "s"},
		{line: "POST /v1/runs/{id}/answer", body: `{"context": {"paid": "p"}}`, may: "aOCP", hidden: "x", turnedAway: "s"},
		{line: "POST /v1/runs/{id}/cancel", may: "sOCP", hidden: "x"},
		{line: "POST /v1/runs/{id}/cancel", body: `{"noUndo": true}`, may: "OCP", turnedAway: "sx"},
		{line: "POST /v1/runs/{id}/retry", may: "OCP", status: 409},
		{line: "POST /v1/runs/{id}/fork", body: `{"at": "explain"}`, may: "OCP", status: 201},
		{line: "DELETE /v1/runs/{id}", state: "ended", may: "OCP", status: 204},
		{line: "GET /v1/machines", may: "sxoOCP"},
		{line: "GET /v1/machines/claim", may: "sxoOCP"},
		{line: "GET /v1/machines/keep", may: "oOCP", hidden: "sx"},
		{line: "GET /v1/openapi.json", may: "sxaoOCP"},
	}
	for path, methods := range decoded[struct{ Paths map[string]map[string]any }](s.do("GET /v1/openapi.json", "")).Paths {
		for method := range methods {
			line := regexp.MustCompile("^" + strings.ToUpper(method) + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "[^/]+") + "$")
			if !slices.ContainsFunc(rows, func(r row) bool { return line.MatchString(r.line) }) {
				t.Errorf("the table lacks %s %s", method, path)
			}
		}
	}
	for _, row := range rows {
		subject := s.runIn(row.state)
		for _, letter := range tokenHolders {
			fill := strings.NewReplacer("{id}", subject.ID).Replace
			may, want := strings.ContainsRune(row.may, letter), 403
			switch {
			case may:
				want = cmp.Or(row.status, 200)
			case letter == '?' || letter == '-':
				want = 401
			case strings.ContainsRune(row.hidden, letter):
				want = 404
			case strings.ContainsRune(row.turnedAway, letter):
				want = 409
			}
			what := fmt.Sprintf("%c on %s %s", letter, row.line, row.body)
			if r := s.holder(letter, s.public).do(fill(row.line), fill(row.body)); r.status != 404 {
				t.Errorf("%s of the public port: got %d", what, r.status)
			}
			if r := s.holder(letter, s.base).do(fill(row.line), fill(row.body)); r.status != want {
				t.Errorf("%s: got %d, want %d: %.300s", what, r.status, want, r.body)
			}
			if !may {
				s.unmoved(subject, what)
			} else if !strings.HasPrefix(row.line, "GET") {
				subject = s.runIn(row.state)
			}
		}
	}
}

func TestEveryRoleOnThePageAndThePublicPort(t *testing.T) {
	t.Parallel()
	s := guarded(t, rig.Write(t, t.TempDir(), "hook.yaml", `
fsm:
  name: hooked
  initialState: done
  triggers: [{ name: push, webhook: { verify: github, secretEnv: HOOK_SECRET }, start: { input: "{{ message }}" } }]
  states: { done: { terminal: true } }
`))
	live, ended := s.runIn(""), s.runIn("ended")
	signer := hmac.New(sha256.New, []byte(hookSecret))
	signer.Write([]byte("{}"))
	signed := []string{"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", signer.Sum(nil)), "X-GitHub-Event", "push", "Content-Type", "application/json"}
	const everybody, nobody = "sxaoOCP?-", ""
	type row struct {
		line, onMain, onPublic string
		headers                []string
	}
	rows := []row{
		{line: "GET /healthz", onMain: everybody},
		{line: "GET /readyz", onMain: everybody},
		{line: "GET /static/page.css", onMain: everybody},
		{line: "GET " + ended.Watch, onMain: nobody, onPublic: everybody},
		{line: "GET " + strings.Replace(ended.Watch+"x", ended.ID, live.ID, 1), onMain: nobody, onPublic: nobody},
		{line: "POST /hooks/hooked/push", onMain: everybody, onPublic: everybody, headers: signed},
		{line: "POST /hooks/hooked/push", onMain: nobody, onPublic: nobody},
	}
	for _, path := range strings.Fields("/ /inbox /machines /machines/claim /workers /refused /metrics") {
		rows = append(rows, row{line: "GET " + path, onMain: "P"})
	}
	for _, path := range []string{"", "/live", "/raw/context.ceiling", "/cancel", "/fork"} {
		rows = append(rows, row{line: "GET /runs/" + live.ID + path, onMain: "P"})
	}
	for _, letter := range tokenHolders {
		for _, row := range rows {
			body := map[bool]string{true: "{}"}[strings.HasPrefix(row.line, "POST")]
			for base, may := range map[string]string{s.base: row.onMain, s.public: row.onPublic} {
				r := s.holder(letter, base).do(row.line, body, row.headers...)
				if admitted := r.status/100 == 2; admitted != strings.ContainsRune(may, letter) || !admitted && r.status/100 != 4 {
					t.Errorf("%c on %s of %s: got %d %.200s", letter, row.line, base, r.status, r.body)
				}
			}
		}
		if letter == 'P' {
			continue
		}
		c := s.holder(letter, s.base)
		c.do("POST /login", "token="+c.token, "Content-Type", "application/x-www-form-urlencoded").want(401)
		for _, action := range []string{"answer", "cancel", "retry", "fork"} {
			c.post("/runs/"+live.ID+"/"+action, "started", fmt.Sprint(int64(live.Started))).want(401)
		}
	}
	s.unmoved(live, "a form")
}

func TestEveryRoleOnEveryEndpointOfNATS(t *testing.T) {
	t.Parallel()
	s := guarded(t)
	const ofRun = `{"run": "{id}"}`
	rows := []struct {
		endpoint topology.Endpoint
		body     string
		may      string
		// code is that of those who may, if they are refused for another reason. TurnedAway reach the service, which refuses them.
		code       schemas.Code
		turnedAway string
	}{
		{topology.APIStart, `{"machine": "claim", "id": "{id}"}`, "sOC", "", "x"},
		{topology.APIStart, `{"machine": "keep", "id": "{id}-{user}"}`, "sxOC", "", ""},
		{topology.APIShow, ofRun, "saoOC", "", "x"},
		{topology.APIWait, ofRun, "saoOC", "", "x"},
		{topology.APIHistory, ofRun, "saoOC", "", "x"},
		{topology.APIRecent, ofRun, "soOC", "", "x"},
		{topology.APIGet, `{"run": "{id}", "id": "none"}`, "saoOC", notFound, "x"},
		{topology.APIPut, `{"run": "{id}", "id": "u{user}"}`, "saOC", "", "x"},
		{topology.APIAnswer, `{"run": "{id}", "context": {"reason": "r"}}`, "saOC", "", "x"},
		{topology.APIAnswer, `{"run": "{id}", "context": {"paid": "p"}}`, "aOC", "", "sx"},
		{topology.APICancel, ofRun, "sOC", "", "x"},
		{topology.APITranscript, ofRun, "aoOC", "", ""},
		{topology.APIInspect, ofRun, "oOC", "", ""},
		{topology.APIText, ofRun, "aoOC", "", ""},
		{topology.APIList, "", "aoOC", "", ""},
		{topology.APICensus, "", "oOC", "", ""},
		{topology.APIUsage, `{"by": "machine"}`, "oOC", "", ""},
		{topology.APIRefused, "", "oOC", "", ""},
		{topology.APIWorkers, "", "oOC", "", ""},
		{topology.APIDefinitions, "", "oOC", "", ""},
		{topology.APIMachine, `{"name": "keep"}`, "sxoOC", "", ""},
		{topology.APIRole, "", "sxaoOC", "", ""},
		{topology.APIRevisions, "", "oOC", "", ""},
		{topology.APIRetry, ofRun, "OC", refused, ""},
		{topology.APIFork, `{"run": "{id}", "at": "explain", "id": "{id}-{user}"}`, "OC", "", ""},
		{topology.APIMigrate, ofRun, "OC", "", ""},
		{topology.APIPurge, ofRun, "OC", refused, ""},
		{topology.APIPause, `{"name": "nap"}`, "OC", "", ""},
		{topology.APIResume, `{"name": "nap"}`, "OC", "", ""},
		{topology.APIApply, `{"sources": []}`, "OC", "", ""},
		{topology.APIRollback, `{"name": "nap", "revision": 1}`, "OC", "", ""},
		{topology.APIRemove, `{"names": ["nap"], "dryRun": true}`, "OC", "", ""},
	}
	var tried []string
	conns := map[rune]*nats.Conn{}
	for letter, user := range keyHolders {
		conns[letter] = s.conn(user)
	}
	for _, row := range rows {
		tried = append(tried, string(row.endpoint))
		subject := s.runIn("")
		for letter, user := range keyHolders {
			body := strings.NewReplacer("{id}", subject.ID, "{user}", user).Replace(row.body)
			msg := &nats.Msg{Subject: topology.API(subjects.Default, row.endpoint), Header: nats.Header{protocol.PartHeader: {body}}, Data: []byte(body)}
			what := fmt.Sprintf("%s on %s %s", user, row.endpoint, row.body)
			code, denied := s.request(conns[letter], msg)
			may, turnedAway := strings.ContainsRune(row.may, letter), strings.ContainsRune(row.turnedAway, letter)
			if denied != (!may && !turnedAway) || may && code != row.code || turnedAway && (code == row.code || code != notFound && code != refused) {
				t.Errorf("%s: denied is %v, and the code %q", what, denied, code)
			}
			if !may {
				s.unmoved(subject, what)
			} else if row.endpoint == topology.APIAnswer || row.endpoint == topology.APICancel {
				subject = s.runIn("")
			}
			// Nobody outside the mesh's account can speak for another.
			for _, msg.Subject = range []string{topology.Forwarded(subjects.Default, row.endpoint), topology.SubmitterAPI(subjects.Default, "submitter", row.endpoint)} {
				if letter == 'O' || letter == 'C' {
					break
				}
				if _, denied := s.request(conns[letter], msg); !denied {
					t.Errorf("%s reaches %s", user, msg.Subject)
				}
			}
		}
	}
	source := rig.Read(t, filepath.Join(rig.Root(t), "internal", "topology", "api.go"))
	for _, match := range regexp.MustCompile(`Endpoint = "(.*?)"`).FindAllStringSubmatch(source, -1) {
		if !slices.Contains(tried, match[1]) {
			t.Errorf("the table lacks %s", match[1])
		}
	}
}

// request returns the code of the reply, unless the server does not let a connection publish.
func (s *site) request(nc *nats.Conn, msg *nats.Msg) (code schemas.Code, denied bool) {
	s.t.Helper()
	msg.Reply = nc.NewInbox()
	replies, before := must(nc.SubscribeSync(msg.Reply))(s.t), nc.LastError()
	must(0, errors.Join(nc.PublishMsg(msg), nc.Flush()))(s.t)
	if last := nc.LastError(); last != before && errors.Is(last, nats.ErrPermissionViolation) { //nolint:errorlint // each is a value of its own
		return "", true
	}
	ctx, cancel := context.WithTimeout(s.ctx, rig.Patience)
	defer cancel()
	return schemas.Code(must(replies.NextMsgWithContext(ctx))(s.t).Header.Get(protocol.CodeHeader)), false
}
