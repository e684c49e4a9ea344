package main

import (
	"net"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/web"
)

func pageFlags(cmd *cobra.Command, config *web.Config) {
	cmd.Flags().StringVar(&config.Address, "http", "", "`HOST:PORT` of the web page, or off (default "+web.DefaultAddress+", or a free port if that is taken)")
	cmd.Flags().StringSliceVar(&config.Names, "http-host", nil, "a host `NAME` by which the web page is reached, as through a proxy; may be repeated")
}

// listenForPage returns nil if the page is off.
func listenForPage(config web.Config, log zerolog.Logger) (*web.Server, error) {
	if config.Address == "off" {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(config.Address); err != nil && config.Address != "" {
		return nil, usage("--http takes HOST:PORT or off: %w", err)
	}
	config.Token, config.Log = os.Getenv(web.TokenVariable), log
	page, err := web.Listen(config)
	if err != nil {
		return nil, usage("the web page: %w", err)
	}
	return page, nil
}
