//go:build unix

package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
)

const callingSaga = `
agents:
  - { id: stock, type: nats, subject: "${STOCK:-stock}.reserve" }
  - { id: restock, type: nats, subject: stock.release }
  - { id: charge, type: http, url: "${PAY_URL}/orders/{order}/charge" }
  - { id: refund, type: http, method: DELETE, url: "${PAY_URL}/charges/{key}" }
  - { id: mirror, type: http, url: "${PAY_URL}/mirror" }
---
fsm:
  name: order
  initialState: reserve
  context: { order: { type: string, input: true } }
  states:
    reserve:
      call: stock
      input: { items: [{ sku: "{{ json(input).sku }}", count: "{{ json(input).count / 2 }}" }] }
      compensate: restock
      transitions: [{ toState: pay }]
    pay:
      call: payment
      input: { order: "{{ context.order }}", hold: "{{ data.hold }}" }
      transitions: [{ toState: done }]
      onError: [{ toState: declined, guards: ["error.code == '402'"] }]
    declined: { terminal: true, fail: "declined: {{ error.message }}" }
    done: { terminal: true }
---
fsm:
  name: payment
  initialState: charge
  states:
    charge:
      call: charge
      retry: { attempts: 2, backoff: 0s }
      compensate: { call: refund, input: { key: "{{ undo.key }}" } }
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: copy
  initialState: copy
  context: { from: { type: blob, input: true }, to: { type: blob } }
  states:
    copy: { call: mirror, input: "{{ context.from }}", into: to, transitions: [{ toState: done }] }
    done: { terminal: true, output: copied }
`

// appServer starts a NATS server apart from the mesh, and returns a connection and a context file for it.
func appServer(t *testing.T) (*nats.Conn, string) {
	t.Helper()
	url := natstest.Server(t).ClientURL()
	return natstest.Connect(t, url), rig.Write(t, t.TempDir(), "app.json", schemas.JSON(map[string]string{"url": url}))
}

func respond(t *testing.T, nc *nats.Conn, subject string, reply func(*nats.Msg) *nats.Msg) {
	t.Helper()
	if _, err := nc.Subscribe(subject, func(m *nats.Msg) { _ = m.RespondMsg(reply(m)) }); err != nil || nc.Flush() != nil {
		t.Fatal(err)
	}
}

func TestASagaOfHTTPAndNATSAgents(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var heard []string
	keys := map[string]int{}
	hear := func(what, key string) (times int) {
		mu.Lock()
		defer mu.Unlock()
		for known := range keys {
			what = strings.ReplaceAll(what, known, "KEY")
		}
		heard = append(heard, what)
		keys[key]++
		return keys[key]
	}
	pay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/mirror" {
			_, _ = w.Write(body)
			return
		}
		switch times := hear(r.Method+" "+r.RequestURI+r.Header.Get("Undo-Key"), r.Header.Get("Idempotency-Key")); {
		case strings.Contains(r.URL.Path, "busy") && times == 1:
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case strings.Contains(r.URL.Path, "poor"), strings.Contains(r.URL.Path, "shaky") && times == 2:
			http.Error(w, "no funds", http.StatusPaymentRequired)
		case strings.Contains(r.URL.Path, "shaky"):
			panic(http.ErrAbortHandler)
		default:
			_, _ = w.Write(body)
		}
	}))
	defer pay.Close()
	app, context := appServer(t)
	respond(t, app, "stock.*", func(m *nats.Msg) *nats.Msg {
		hear(m.Subject+" "+string(m.Data)+m.Header.Get("Undo-Key"), m.Header.Get("Idempotency-Key"))
		return &nats.Msg{Data: []byte(`{"hold":7}`)}
	})
	dir, address := t.TempDir(), rig.Address(t)
	file := rig.Write(t, dir, "f.yaml", callingSaga)
	serve := rig.Stagebell(t, "serve", dir, "--listen", address, "--data", t.TempDir(), "--app-context", context)
	serve.Env = []string{"PAY_URL=" + pay.URL}
	ctx, c := rig.At(t, "nats://"+address, serve.Start(t, "serve").Expect(rig.Ready)).Client()

	const input, reserved, released = `{"sku": "a\"b", "count": 5}`, `stock.reserve {"items":[{"count":2.5,"sku":"a\"b"}]}`, `stock.release {"hold":7}KEY`
	const declined = "declined: charge replied 402 Payment Required: no funds"
	for order, want := range map[string][]string{
		"a/1":   {reserved, "POST /orders/a%2F1/charge", `{"hold":7,"order":"a/1"}`},
		"busy":  {reserved, "POST /orders/busy/charge", "POST /orders/busy/charge", `{"hold":7,"order":"busy"}`},
		"poor":  {reserved, "POST /orders/poor/charge", released, declined},
		"shaky": {reserved, "POST /orders/shaky/charge", "POST /orders/shaky/charge", "DELETE /charges/KEYKEY", released, declined},
	} {
		run, err := c.Run(ctx, client.Start{Machine: "order", Input: input, Context: map[string]any{"order": order}})
		if err != nil {
			t.Fatal(err)
		}
		mu.Lock()
		got := heard
		heard = nil
		mu.Unlock()
		if run.Error != nil {
			got = append(got, run.Error.Message)
		} else {
			got = append(got, *run.Output)
		}
		if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) || order == "busy" && run.Updated.Std().Sub(run.Started.Std()).Seconds() < 1 {
			t.Errorf("%s, from %v to %v:\ngot  %q\nwant %q", order, run.Started, run.Updated, got, want)
		}
	}

	want := bytes.Repeat([]byte("\xff\x00\r\n"), 400_000)
	run, err := c.Run(ctx, client.Start{Machine: "copy", Files: map[string]io.Reader{"from": bytes.NewReader(want)}})
	if err != nil {
		t.Fatal(err)
	}
	blob, _ := schemas.BlobOf(run.Context["to"])
	if got, err := io.ReadAll(c.OpenBlob(ctx, run.ID, blob)); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a blob came back as %d bytes, with %v and %v", len(got), run.Error, err)
	}
	if got := rig.Stagebell(t, "run", file, "--machine", "stock", "--app-context", context, "x").Output(t); got != `{"hold":7}`+"\n" {
		t.Errorf("run printed %q", got)
	}
}

func TestATriggerReadsTheStreamOfTheApplicationsServer(t *testing.T) {
	t.Parallel()
	app, context := appServer(t)
	js, err := jetstream.New(app)
	if err == nil {
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.*"}})
	}
	if err != nil {
		t.Fatal(err)
	}
	file := rig.Write(t, t.TempDir(), "f.yaml", `
fsm:
  name: order
  initialState: done
  triggers: [{ name: created, nats: { stream: ORDERS }, start: { id: "order-{{ message }}" } }]
  states: { done: { terminal: true } }
`)
	ctx, c := rig.Embedded(t, t.TempDir(), file, "--app-context", context).Client()
	if _, err := js.Publish(ctx, "orders.created", []byte("7")); err != nil {
		t.Fatal(err)
	}
	rig.Await(t, "the order's run", func() bool {
		_, err := c.Show(ctx, "order-7")
		return err == nil
	})
}

// Each callee fails, and repeats all that it was given.
const withSecrets = `
agents:
  - id: refused
    type: http
    url: "${SHOP_URL}/${SHOP_PATH}/{n}?sig=${SHOP_SIG}&api_key=hidden-typed-1"
    headers: { Authorization: "Bearer ${SHOP_A}", X-Shop: "${SHOP_B}", X-Api-Key: hidden-typed-2 }
    retry: { attempts: 2, backoff: 0s }
  - { id: login, type: http, url: "${LOGIN_URL}/a" }
  - { id: moved, type: http, url: "${SHOP_URL}/moved/${SHOP_PATH}" }
  - { id: down, type: http, url: "${DOWN_URL}" }
  - { id: service, type: nats, subject: shop.pay, headers: { X-Shop: "${SHOP_B}" } }
  - id: says
    type: command
    format: jsonl
    env: ["TILL=${SHOP_C}"]
    command: [sh, -c, 'read -r call; echo "${call%%,*}, \"error\": {\"code\": \"$TILL\", \"message\": \"at $TILL\"}}"; cat >/dev/null']
  - { id: dies, type: command, format: jsonl, env: ["TILL=${SHOP_C}"], command: [sh, -c, 'echo "at $TILL" >&2; exit 1'] }
  - { id: prints, type: command, format: jsonl, env: ["TILL=${SHOP_C}"], command: [sh, -c, 'echo "at $TILL"; read -r call; echo "${call%%,*}, \"output\": at $TILL}"; cat >/dev/null'] }
  - { id: misprints, type: command, format: json, env: ["TILL=${SHOP_C}"], command: [sh, -c, 'echo "{\"$TILL\": 1}"'] }
`

func TestNoSecretIsInTheMeshsTrafficItsStoreOrALog(t *testing.T) {
	t.Parallel()
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/moved") {
			http.Redirect(w, r, "http://"+rig.Address(t)+r.RequestURI, http.StatusTemporaryRedirect)
			return
		}
		user, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprint("you sent ", r.RequestURI, r.URL.Query(), r.Header, schemas.JSON(r.Header), user, " ", password), http.StatusBadGateway)
	}))
	defer shop.Close()
	app, context := appServer(t)
	respond(t, app, "shop.pay", func(m *nats.Msg) *nats.Msg {
		sent := m.Header.Get("X-Shop")
		return &nats.Msg{Header: nats.Header{micro.ErrorCodeHeader: {sent}, micro.ErrorHeader: {sent}}, Data: []byte("you sent " + sent)}
	})
	dir, store := t.TempDir(), t.TempDir()
	rig.Write(t, dir, "f.yaml", withSecrets)
	m := rig.Embedded(t, store)
	tap := m.Conn()
	everything, err := tap.SubscribeSync(">")
	if err != nil || tap.Flush() != nil {
		t.Fatal(err)
	}
	m.Stagebell("apply", dir).Output(t)
	command := m.Stagebell("worker", dir, "--app-context", context)
	command.Env = []string{
		"SHOP_URL=" + shop.URL, "SHOP_PATH=hidden-1 é", "SHOP_SIG=hidden-2", "SHOP_A=hidden-3", `SHOP_B=hidden-4 "<&>`, "SHOP_C=hidden-5",
		"LOGIN_URL=" + strings.Replace(shop.URL, "//", "//hidden-6:hidden-7@", 1), "DOWN_URL=http://" + rig.Address(t) + "/hidden-8?hidden-9",
	}
	worker := command.Start(t, "worker").Expect(rig.Ready)
	ctx, c := m.Client()
	for agent, want := range map[string]string{
		"refused": "you sent /***/1?sig=***&api_key=***", "login": "Basic ***", "moved": "another origin", "down": "connection refused",
		"service": "you sent ***", "says": "at ***", "dies": "at ***", "prints": "at ***", "misprints": `{"***": 1}`,
	} {
		if run, err := c.Run(ctx, client.Start{Machine: agent, Input: `{"n": 1}`}); err != nil || run.Error == nil || !strings.Contains(run.Error.Message, want) {
			t.Errorf("%s: want an error with %q, got %s, %v", agent, want, schemas.JSON(run), err)
		}
	}
	worker.Stop()
	if err := tap.Flush(); err != nil {
		t.Fatal(err)
	}
	var traffic strings.Builder
	for waiting, _, _ := everything.Pending(); waiting > 0; waiting-- {
		msg, err := everything.NextMsg(rig.Patience)
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(&traffic, msg.Subject, msg.Header, string(msg.Data))
	}
	leak := regexp.MustCompile(`.{0,40}(hidden-|aGlkZGVu|SHOP_|LOGIN_URL).{0,40}`) // the second is the first in base64
	for place, text := range map[string]string{"the traffic": traffic.String(), "the store": storedBytes(store), "the logs": worker.Log() + m.Servers[0].Log()} {
		if found := leak.FindString(text); found != "" || !strings.Contains(text, "at ***") {
			t.Errorf("%s has %q, or lacks the errors", place, found)
		}
	}
}
