package fetch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"code.dny.dev/ssrf"
)

// public judges the address that a socket is about to connect to, so that neither a redirect nor a
// name's second look-up can get round it.
var public = ssrf.New(ssrf.WithAnyPort())

// allowed holds the hosts that need not be public, spelt as in a URL. An empty port is any.
type allowed map[place]bool

type place struct{ host, port string }

func at(host, port string) place {
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.String()
	}
	return place{strings.ToLower(strings.TrimSuffix(host, ".")), port}
}

func parseAllowed(entries []string) (allowed, error) {
	hosts := allowed{}
	for _, entry := range entries {
		if _, err := netip.ParseAddr(entry); err == nil {
			hosts[at(entry, "")] = true
			continue
		}
		u, err := url.Parse("//" + entry)
		if err != nil || u.Host != entry || u.Hostname() == "" || strings.ContainsAny(entry, "*,") {
			return nil, fmt.Errorf("allow has %q: each item is one HOST or HOST:PORT, with no scheme, path, range or wildcard", entry)
		}
		hosts[at(u.Hostname(), u.Port())] = true
	}
	return hosts, nil
}

func (a allowed) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: timeLimit}
	if !a[at(host, "")] && !a[at(host, port)] {
		dialer.Control = public.Safe
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if errors.Is(err, ssrf.ErrProhibitedIP) {
		return nil, fmt.Errorf("refused: %s is a loopback, private or otherwise non-public address, and is not in this tool's allow list", address)
	}
	return conn, err
}
