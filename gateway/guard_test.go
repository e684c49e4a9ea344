package gateway

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/mesh/meshtest"
)

const testToken = "a-token-for-this-test"

func TestOtherSitesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.claim("c1", "500 Roof")
	for _, c := range []struct {
		header, value string
		get           int
	}{
		{"Host", "other.example", 403},
		{"Host", "localhost.other.example", 403},
		{"Host", "192.0.2.1:4280", 403},
		{"Origin", "http://other.example", 403},
		{"Origin", "http://127.0.0.1:1", 403},
		{"Origin", "null", 403},
		{"Sec-Fetch-Site", "cross-site", 200}, // a link may be followed
		{"Sec-Fetch-Site", "same-site", 200},
	} {
		get, post := fetch(t, "GET", r.url+"/runs/c1", "", c.header, c.value), fetch(t, "POST", r.url+"/runs/c1/cancel", "", c.header, c.value)
		if get.status != c.get || post.status != 403 {
			t.Errorf("%s: %s gives %d and %d, want %d and 403", c.header, c.value, get.status, post.status, c.get)
		}
	}
	for _, host := range []string{"localhost:9000", "LOCALHOST", "[::1]:4280"} { // as through a tunnel
		page := fetch(t, "GET", r.url, "", "Host", host, "Origin", "http://"+host).expect(t, 200, "c1")
		if !strings.HasPrefix(page.header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("the headers are %v", page.header)
		}
	}
}

func TestWhenATokenIsNeeded(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	for name, c := range map[string]struct {
		config                      Config
		credentials, needed, logged bool
	}{
		"plain":       {},
		"credentials": {credentials: true, needed: true, logged: true},
		"proxy":       {config: Config{Names: []string{"runs.example"}}, needed: true, logged: true},
		"given":       {config: Config{Token: testToken + "\n"}, needed: true},
	} {
		var log bytes.Buffer
		c.config.Log = zerolog.New(&log)
		s := listen(t, c.config)
		ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") })
		s.Handle("GET /inside", ok)
		s.HandleOpen("GET /outside", ok)
		fetch(t, "GET", s.url()+"inside", "").expect(t, 503)
		fetch(t, "GET", s.url()+"outside", "").expect(t, 200, "ok")
		s.Attach(m.Client(), c.credentials)
		fetch(t, "GET", s.url()+"outside", "", "Host", "probe.example").expect(t, 200, "ok")

		token, logged := testToken, regexp.MustCompile(`#token=(\w+)`).FindStringSubmatch(log.String())
		if c.logged != (logged != nil) || !strings.Contains(log.String(), s.url()) || strings.Contains(log.String(), testToken) {
			t.Fatalf("%s: the log is %s", name, &log)
		} else if c.logged {
			token = logged[1]
		}
		for _, path := range []string{"", "inside", "runs/r/live", "runs/r/raw/output"} {
			if got := fetch(t, "GET", s.url()+path, "", "Authorization", "Bearer wrong").status; c.needed != (got == 401) {
				t.Errorf("%s: /%s gives %d with the wrong token", name, path, got)
			}
		}
		fetch(t, "GET", s.url()+"inside", "", "Authorization", "Bearer "+token).expect(t, 200, "ok")
	}
	if _, err := Listen(Config{Address: "127.0.0.1:0", Token: "short"}); err == nil {
		t.Error("a short token was taken")
	}
}

// Nothing listens here: the guard is only told of an address.
func TestAnotherAddressIsExposed(t *testing.T) {
	g := newGuard(Config{Token: testToken}, &net.TCPAddr{IP: net.IPv4zero}, nil)
	for host, want := range map[string]int{"192.0.2.1:4280": 401, "other.example": 403} {
		w, r := httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil)
		r.Host = host
		g.ServeHTTP(w, r)
		if w.Code != want || !g.exposed {
			t.Errorf("%s gives %d, want %d", host, w.Code, want)
		}
	}
}

func TestTheTokenIsExchangedForACookie(t *testing.T) {
	t.Parallel()
	s := listen(t, Config{Token: testToken})
	s.Attach(meshtest.New(t).Client(), false)
	login := func(token, next string) response {
		return fetch(t, "POST", s.url()+"login", url.Values{"token": {token}, "next": {next}}.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	}
	login("wrong", "/").expect(t, 401, "not the token")
	for next, want := range map[string]string{"/inbox?after=1": "/inbox?after=1", "//other.example": "/", "///other.example": "/other.example", `/\other.example`: "/%5Cother.example"} {
		if got := login(testToken, next).header.Get("Location"); got != want {
			t.Errorf("%s leads to %s, want %s", next, got, want)
		}
	}
	cookie := must(http.ParseSetCookie(login(testToken, "/").header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, testToken) {
		t.Errorf("the cookie is %v", cookie)
	}
	fetch(t, "GET", s.url(), "", "Cookie", cookie.Name+"="+cookie.Value).expect(t, 200, "no runs")
	fetch(t, "GET", s.url(), "", "Cookie", cookie.Name+"="+pass("")).expect(t, 401)
}

func TestOnlyTheDefaultPortGivesWay(t *testing.T) {
	first, second := must(Listen(Config{})), must(Listen(Config{}))
	defer first.Close()
	defer second.Close()
	if first.url() == second.url() || !second.address.IP.IsLoopback() {
		t.Errorf("the pages are at %s and %s", first.url(), second.url())
	}
	if _, err := Listen(Config{Address: second.address.String()}); err == nil {
		t.Error("a port that was asked for, and is taken, gave no error")
	}
}

func TestBrowserSignsInByTheLoggedURL(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	r.claim("c1", "500 Roof")
	s := listen(t, Config{Token: testToken, Ports: r.ports})
	s.Attach(r.Client(), true)
	b.open(s.url() + "runs/c1")
	b.sees("h1", "Sign in")
	b.until(`location.hash = "#token=` + testToken + `"`)
	b.sees("#status", "waiting")
	b.until(fmt.Sprintf(`document.cookie == "" && location.href == %q && %s`, strings.TrimSuffix(s.url(), "/")+"/runs/c1", listening))
}
