package main

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/cmd/stagebell/internal/daemon"
	"github.com/stagebell/stagebell/gateway"
	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/subjects"
)

// portFlags are serve's settings for HTTP.
type portFlags struct {
	page           gateway.Config
	public         string
	offer, origins []string
}

func (f *portFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.page.Address, "http", "", "`HOST:PORT` of the web page and the HTTP API, or off (default: "+gateway.DefaultAddress+", or a free port if that is taken)")
	flags.StringSliceVar(&f.page.Names, "http-host", nil, "a host `NAME` by which that port is reached, as through a proxy; may be repeated")
	flags.StringSliceVar(&f.offer, "offer", nil, "offer the machine or agent with this `NAME` to submitters' tokens, and on /mcp and /a2a/; may be repeated")
	flags.StringVar(&f.public, "public", "", "`HOST:PORT` for strangers, with nothing on it but webhooks and /watch/")
	flags.StringSliceVar(&f.origins, "http-origin", nil, "a site that may read /watch/, as a `URL` such as https://shop.example.com; may be repeated")
}

func (f *portFlags) check() error {
	if _, _, err := net.SplitHostPort(f.page.Address); err != nil && f.page.Address != "" && f.page.Address != "off" {
		return usage("--http takes HOST:PORT or off: %w", err)
	}
	if _, _, err := net.SplitHostPort(f.public); err != nil && f.public != "" {
		return usage("--public takes HOST:PORT: %w", err)
	}
	if len(f.origins) > 0 && f.public == "" {
		return usage("--http-origin is for /watch/, which is on the port that --public names")
	}
	for _, name := range f.offer {
		if err := naming.CheckCallee("--offer", name); err != nil {
			return asUsage(err)
		}
	}
	for i, origin := range f.origins { // as a browser writes it
		u, err := url.Parse(strings.ToLower(strings.TrimSuffix(origin, "/")))
		if err != nil || u.Host == "" || strings.Contains(u.Host, "*") || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) || u.Scheme == "" {
			return usage("--http-origin %s: give a scheme, a host and at most a port, such as https://shop.example.com", origin)
		}
		f.origins[i] = strings.TrimSuffix(u.String(), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	}
	return nil
}

// listen gives a service its ports. If keys is a folder, it has the users' tokens.
func (f *portFlags) listen(s *daemon.Service, keys string) (closeAll func(), err error) {
	s.Ports = &web.Ports{Offer: f.offer, Public: f.public != "", Origins: f.origins}
	if info, err := os.Stat(keys); err == nil && info.IsDir() {
		if s.Ports.Tokens, err = access.OpenTokens(keys, subjects.Namespace(s.Namespace)); err != nil {
			return nil, asUsage(err)
		}
	}
	closeAll = func() {}
	if f.page.Address != "off" {
		f.page.Token, f.page.Ports, f.page.Log = os.Getenv(gateway.TokenVariable), s.Ports, s.Log
		if s.Page, err = gateway.Listen(f.page); err != nil {
			return nil, usage("the web page: %w", err)
		}
		closeAll = func() { _ = s.Page.Close() }
	}
	if f.public == "" {
		return closeAll, nil
	}
	public, err := listenInPublic(f.public, s.Ports, s.Log)
	if err != nil {
		closeAll()
		return nil, err
	}
	closePage := closeAll
	return func() { closePage(); _ = public.Close() }, nil
}

func listenInPublic(address string, ports *web.Ports, log zerolog.Logger) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, usage("--public: %w", err)
	}
	log.Info().Str("public", "http://"+listener.Addr().String()+"/").Msg("serving webhooks and /watch/")
	return web.Serve(listener, http.HandlerFunc(ports.ServePublic), log), nil
}

// hasTokens reports whether `stagebell access` has put tokens in a folder.
func hasTokens(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, access.TokensFile))
	return err == nil
}
