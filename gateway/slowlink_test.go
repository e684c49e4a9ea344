package gateway

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// slowLink stands between a browser and the page, and holds each request and each reply back by 200 ms.
type slowLink struct {
	url    string // with no final slash
	frozen sync.RWMutex
	losing atomic.Pointer[chan struct{}]
}

func (r *rig) slowLink() *slowLink { return r.slowLinkTo(r.url) }

func (r *rig) slowLinkTo(page string) *slowLink {
	const delay = 200 * time.Millisecond
	l, proxy := &slowLink{}, httputil.NewSingleHostReverseProxy(must(url.Parse(page)))
	proxy.ModifyResponse = func(reply *http.Response) error {
		time.Sleep(delay)
		if reply.Request.Method == http.MethodPost {
			if replied := l.losing.Swap(nil); replied != nil {
				close(*replied)
				<-reply.Request.Context().Done()
			}
		}
		return reply.Request.Context().Err()
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		time.Sleep(delay)
		l.frozen.RLock()
		l.frozen.RUnlock() //nolint:staticcheck // it only waits for the thaw
		proxy.ServeHTTP(w, request)
	}))
	r.t.Cleanup(func() { server.CloseClientConnections(); _ = server.Config.Close() })
	l.url = server.URL
	return l
}

// freeze takes requests and answers none, as a stopped process would, until thaw is called.
func (l *slowLink) freeze() (thaw func()) {
	l.frozen.Lock()
	return sync.OnceFunc(l.frozen.Unlock)
}

// loseNextReplyToAPost holds that reply until the browser gives up on it. The channel is closed once the page has made it.
func (l *slowLink) loseNextReplyToAPost() <-chan struct{} {
	replied := make(chan struct{})
	l.losing.Store(&replied)
	return replied
}
