package fetch

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"
)

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func page(t *testing.T, kind, body string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, body)
	}).URL
}

func fetcher(t *testing.T, allow ...string) *Fetcher {
	t.Helper()
	f, err := New(allow)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// get returns the text, or the error after "error: ".
func get(t *testing.T, f *Fetcher, address string) string {
	text, err := f.Fetch(t.Context(), address)
	if err != nil {
		return "error: " + err.Error()
	}
	return text
}

// Nothing is dialled here.
func TestWhichAddressesArePublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		false: "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 " +
			":: ::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 fe80::1 fe80::1%eth0 fd00::1 ff02::1 64:ff9b::a00:1 2002:a00:1::",
		true: "11.0.0.1 172.32.0.1 192.169.0.1 2600::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if err := public.SafeAddrPort(netip.AddrPortFrom(netip.MustParseAddr(address), 8080)); (err == nil) != want {
				t.Errorf("%s: %v", address, err)
			}
		}
	}
}

func TestTheGuardHoldsAtConnectTime(t *testing.T) {
	var reached atomic.Int64
	inner := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		reached.Add(1)
		_, _ = io.WriteString(w, "inner")
	})
	outer := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, inner.URL, http.StatusFound) })
	byName := strings.Replace(inner.URL, "127.0.0.1", "localhost", 1)
	onlyOuter := fetcher(t, outer.Listener.Addr().String())
	for _, got := range []string{get(t, fetcher(t), inner.URL), get(t, fetcher(t), byName), get(t, onlyOuter, outer.URL)} {
		if !strings.Contains(got, "not in this tool's allow list") || reached.Load() > 0 {
			t.Errorf("after %d requests: %s", reached.Load(), got)
		}
	}
	if got := get(t, fetcher(t, "127.0.0.1"), outer.URL); got != "inner" {
		t.Error(got)
	}
	if onlyOuter.client.Transport.(*http.Transport).Proxy != nil {
		t.Error("a proxy would get round the guard")
	}
}

func TestAllowList(t *testing.T) {
	hosts, err := parseAllowed([]string{"Wiki.Internal", "db:8080", "0::1", "[fd00::2]:81"})
	if err != nil || len(hosts) != 4 || !hosts[at("wiki.internal.", "")] || !hosts[at("db", "8080")] || !hosts[at("::1", "")] || !hosts[at("FD00::2", "81")] {
		t.Errorf("%v, %v", hosts, err)
	}
	for _, entry := range []string{"", "*", "*.internal", "10.0.0.0/8", "http://wiki", "a,b", "a b", "ann@wiki", ":80"} {
		if _, err := parseAllowed([]string{entry}); err == nil {
			t.Errorf("%q is taken", entry)
		}
	}
}

func TestText(t *testing.T) {
	f, padding := fetcher(t, "127.0.0.1"), strings.Repeat(" ", 2000)
	for _, c := range []struct{ kind, body, want string }{
		{"text/html", `<title>t</title><style>p{}</style><h1>Tides</h1><script>x()</script><p>See <a href="b">this</a>.<pre>a &lt; b</pre>`,
			"# Tides\n\nSee [this](URL/dir/b).\n\n```\na < b\n```"},
		{"text/html", "<table><tr><th>port<th>depth<tr><td>Hull<td>9</table>", "port | depth |\n\nHull | 9 |"},
		{"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b", "日本"},
		{"text/plain; charset=ISO-8859-1", "caf\xe9", "café"},
		{"text/plain", "\ufeffcafé", "café"},
		{"application/json", padding + `"café"`, padding + `"café"`},
		{"text/html", "", ""},
		{"image/png", "\x89PNG", `error: the page is not text, nor a PNG, JPEG, GIF or WebP image, or a PDF: its type is "image/png"`},
	} {
		address := page(t, c.kind, c.body)
		if got := strings.ReplaceAll(get(t, f, address+"/dir/a"), address, "URL"); got != c.want {
			t.Errorf("%q gave %q", c.body, got)
		}
	}
	if got := get(t, f, serve(t, http.NotFound).URL); got != "error: the server answered 404 Not Found\n404 page not found" {
		t.Error(got)
	}
	for _, address := range []string{"file:///notes.txt", "notes.txt", "http://"} {
		if got := get(t, f, address); !strings.Contains(got, "begins with http://") {
			t.Errorf("%s: %s", address, got)
		}
	}
}

func TestLongPagesAreCut(t *testing.T) {
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Encoding", "gzip")
		packed, chunk := gzip.NewWriter(w), []byte(strings.Repeat("日", 1<<14))
		for err := error(nil); err == nil; err = packed.Flush() {
			_, _ = packed.Write(chunk)
		}
	})
	for name, address := range map[string]string{
		"endless gzip":  endless.URL,
		"one long text": page(t, "text/html; charset=utf-8", strings.Repeat("日", 1<<20)),
		"nested quotes": page(t, "text/html", strings.Repeat("<blockquote>", 400)+strings.Repeat("x<br>", 200_000)),
		"long links":    page(t, "text/html", strings.Repeat(`<a href="?">x</a>`, 100_000)) + "/" + strings.Repeat("a", 50_000),
	} {
		t.Run(name, func(t *testing.T) {
			got := get(t, fetcher(t, "127.0.0.1"), address)
			if !strings.HasSuffix(got, cutNote) || len(got) > maxTextBytes+100 || len(got) < maxTextBytes/2 || !utf8.ValidString(got) || strings.Contains(got, "\ufffd") {
				t.Errorf("%d bytes: %.100s", len(got), got)
			}
		})
	}
}

func TestAPageThatStalls(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "a start")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	f := fetcher(t, "127.0.0.1")
	f.limit = 50 * time.Millisecond
	if got := get(t, f, server.URL); got != "error: the page did not arrive within 50ms" {
		t.Error(got)
	}
}
