//go:build unix

package applications

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

func TestTheSupportChatIsSmall(t *testing.T) {
	checkSize(t, "support-chat", "tools.py", "page.html", "model.py", "bank.py")
}

// chat is the example's backend, as its page uses it.
type chat struct {
	t   *testing.T
	url string
}

func (c chat) send(path string, body any) *http.Response {
	c.t.Helper()
	request, _ := http.NewRequestWithContext(c.t.Context(), http.MethodGet, c.url+path, nil)
	if body != nil {
		request, _ = http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.url+path, strings.NewReader(schemas.JSON(body)))
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	if err != nil {
		c.t.Fatal(err)
	}
	return reply
}

func (c chat) ask(path string, body any, status int, into any) {
	c.t.Helper()
	reply := c.send(path, body)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != status || into != nil && json.Unmarshal(data, into) != nil {
		c.t.Fatalf("%s: %s, want %d: %s %v", path, reply.Status, status, data, err)
	}
}

func (c chat) say(customer, id, text string) {
	c.t.Helper()
	c.ask("/customers/"+customer+"/"+id, map[string]string{"text": text}, http.StatusOK, nil)
}

// streamed returns the last text of a reply's stream or, with first, hangs up after one.
func (c chat) streamed(customer, id string, first bool) (text string) {
	c.t.Helper()
	reply := c.send("/customers/"+customer+"/"+id, nil)
	defer reply.Body.Close()
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		if data, is := strings.CutPrefix(lines.Text(), "data: "); is && json.Unmarshal([]byte(data), &text) == nil && first {
			break
		}
	}
	return text
}

func (c chat) expectReply(customer, id, want string) {
	c.t.Helper()
	if got := c.streamed(customer, id, false); !strings.HasSuffix(got, want) {
		c.t.Fatalf("the reply to %s is %q, want %q", id, got, want)
	}
}

type desk struct {
	Asked []struct {
		Customer, Run, Field string
		Arguments            map[string]any
	}
	Mail []struct{ Text string }
}

func (c chat) awaitDesk(asked, mail int) (d desk) {
	c.t.Helper()
	rig.Await(c.t, "the clerk's questions and mail", func() bool {
		c.ask("/clerk", nil, http.StatusOK, &d)
		return len(d.Asked) == asked && len(d.Mail) == mail
	})
	return d
}

func (c chat) approve(d desk, order string, cents int) {
	c.t.Helper()
	verdict := map[string]any{"verdict": "approve", "arguments": map[string]any{"order": order, "cents": cents}}
	c.ask("/clerk/"+d.Asked[0].Run+"/"+d.Asked[0].Field, verdict, http.StatusOK, nil)
}

func TestTheSupportChatSurvivesCrashes(t *testing.T) {
	t.Parallel()
	model, modelURL := scriptedModel(t, example(t, "support-chat/model.py"))
	api, page := rig.Address(t), rig.Address(t)
	env := rig.Python(t).Env
	env = append(env, "MODEL=scripted", "MODEL_KEY=none", "MODEL_URL="+modelURL, "PAYMENT_SECRET=whsec_test",
		"SHOP_DB="+filepath.Join(t.TempDir(), "shop.db"), "STAGEBELL_URL=http://"+api)
	start := func(name string, command rig.Command) *rig.Process {
		command.Env = env
		return command.Start(t, name).Expect("ready")
	}
	_, port, _ := strings.Cut(page, ":")
	all := []*rig.Process{
		model,
		start("serve", rig.Stagebell(t, "serve", example(t, "support-chat"), "--listen", rig.Address(t), "--http", api, "--data", t.TempDir(), "--lease", "2s")),
		start("the backend", rig.Python(t, example(t, "support-chat/app.py"), port)),
		start("the bank", rig.Python(t, example(t, "support-chat/bank.py"), "http://"+api+"/hooks/refund/settled")),
	}
	bank, c := all[3], chat{t, "http://" + page}
	crashAll := func() {
		crash(all...)
		for _, p := range all {
			p.Expect("ready")
		}
	}

	const orders = "Your orders: 1001, a kettle, 4900 cents, 0 refunded; 1002, a teapot, 2500 cents, 0 refunded."
	c.say("ada", "m1", "What did I order?")
	if begun := c.streamed("ada", "m1", true); begun == "" || !strings.HasPrefix(orders, begun) {
		t.Fatalf("the reply begins with %q", begun)
	}
	crashAll()
	c.say("ada", "m1", "What did I order?") // as the page does when it has had no answer
	if got := c.streamed("ada", "m1", false); got != orders {
		t.Fatalf("after the crash the reply is %q", got)
	}

	c.say("ada", "m2", "Please refund the kettle")
	c.awaitDesk(1, 1)
	crashAll()
	c.say("ada", "m3", "What did I say?")
	c.expectReply("ada", "m3", "Your last message was: What did I order?") // m2 has no reply yet, and holds nothing up
	d := c.awaitDesk(1, 1)
	if got := schemas.JSON(d.Asked[0].Arguments); got != `{"cents":4900,"order":"1001"}` || d.Asked[0].Customer != "ada" || !strings.HasPrefix(d.Mail[0].Text, "ada asks") {
		t.Fatalf("the clerk has %+v", d)
	}

	bank.Signal(syscall.SIGSTOP)
	c.approve(d, "1001", 2000)
	rig.Await(t, "the refund to wait for the bank", func() bool {
		var found schemas.Page[schemas.Summary]
		chat{t, "http://" + api}.ask("/v1/runs?machine=refund&where=awaited=1001", nil, http.StatusOK, &found)
		return len(found.Items) == 1
	})
	crashAll()
	c.expectReply("ada", "m2", "The bank has paid back 2000 cents for order 1001.")
	c.say("ada", "m4", "And my orders now?")
	c.expectReply("ada", "m4", "1001, a kettle, 4900 cents, 2000 refunded; 1002, a teapot, 2500 cents, 0 refunded.")
	var turns []any
	if c.ask("/customers/ada", nil, http.StatusOK, &turns); len(turns) != 4 {
		t.Errorf("four messages have become %v", turns)
	}
	c.awaitDesk(0, 1)

	// Not even the clerk can have an order refunded twice, or to another customer.
	c.say("ada", "m5", "Refund the kettle again")
	c.approve(c.awaitDesk(1, 2), "1001", 2000)
	c.expectReply("ada", "m5", "order 1001 has had its refund")
	c.say("ben", "m6", "Refund the toaster")
	c.approve(c.awaitDesk(1, 3), "1002", 2500)
	c.expectReply("ben", "m6", "you have no order 1002")
	c.ask("/customers/ben/m1", nil, http.StatusNotFound, nil)
	c.ask("/customers/ben/m1", map[string]string{"text": "What did I order?"}, http.StatusConflict, nil)
}

func TestTheSupportChatsDemoInABrowser(t *testing.T) {
	t.Parallel()
	browser, command := peertools.Chromium(t), demo(t, "support-chat")
	command.Env = rig.Python(t).Env
	command.Env = append(command.Env, "PYTHONPATH=") // the demo finds the package by itself
	process := command.Start(t, "the demo")
	t.Cleanup(func() { // which has it end its servers
		if !process.Gone() {
			process.Signal(syscall.SIGTERM)
			rig.Await(t, "the demo to end", process.Gone)
		}
	})
	url := regexp.MustCompile(`http://[\d.:]+`).FindString(process.Expect("The chat is ready").Log())
	do := func(actions ...chromedp.Action[chromedp.Void]) {
		t.Helper()
		if err := chromedp.Do(browser, actions...); err != nil {
			t.Fatal(err)
		}
	}
	await := func(selector, text string) {
		t.Helper()
		var last string
		rig.Await(t, selector+" to show "+text, func() bool {
			shown, err := chromedp.Run(browser, chromedp.Evaluate[string](`document.querySelector("`+selector+`").innerText`))
			if shown != last {
				last = shown
				t.Logf("%s shows %q", selector, shown)
			}
			return err == nil && strings.Contains(shown, text)
		})
	}
	say := func(text string) { do(chromedp.SendKeys(chromedp.CSS("#text"), text+"\r")) }

	do(chromedp.Navigate(url))
	say("<b>Hello</b>")
	await("#chat", "<b>Hello</b>")
	say("Please refund the kettle")
	await("#chat", "Waiting for the clerk")
	await("#mail", "ada asks for a refund")
	do(chromedp.Reload(), chromedp.SetValue(chromedp.CSS("[name=cents]"), "2000"))
	say("What did I say?")
	await("#chat", "Your last message was: <b>Hello</b>")
	do(chromedp.Click(chromedp.CSS(".approve button")))
	await("#chat", "The bank has paid back 2000 cents")
	say("Refund the teapot")
	await("#asked", "order 1002")
	do(chromedp.SendKeys(chromedp.CSS("[name=reason]"), "It is used\r"))
	await("#chat", "It is used")
}
