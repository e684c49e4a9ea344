package host

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"
)

// DialFunc is the type of [http.Transport.DialContext].
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Dial makes dial wait for a free file.
func Dial(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return Open(ctx, func() (net.Conn, error) { return dial(ctx, network, address) })
	}
}

// Transport is shared by all that need no settings of their own.
var Transport = sync.OnceValue(NewTransport)

// NewTransport is like [http.DefaultTransport], but waits for a free file.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         Dial((&net.Dialer{Timeout: 30 * time.Second}).DialContext),
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     time.Minute,
		TLSHandshakeTimeout: 30 * time.Second,
	}
}

// ParseURL reads the address of an HTTP server. Its error quotes nothing, since an address may hold a password.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("url must be a whole address that begins with http:// or https://")
	}
	return u, nil
}

// RetryAfter returns the wait that a reply asks for, or 0.
func RetryAfter(header http.Header) time.Duration {
	const longest = 365 * 24 * time.Hour // keeps the arithmetic from overflowing
	number := func(name string, unit time.Duration) (time.Duration, bool) {
		n, err := strconv.ParseFloat(header.Get(name), 64)
		return time.Duration(min(n*float64(unit), float64(longest))), err == nil && n >= 0
	}
	if wait, ok := number("Retry-After-Ms", time.Millisecond); ok {
		return wait
	}
	if wait, ok := number("Retry-After", time.Second); ok {
		return wait
	}
	until, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0
	}
	// The date is by the server's clock, which ours may not match.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), longest)
}
