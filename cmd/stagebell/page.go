package main

import (
	"net"
	"os"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/gateway"
)

func pageFlags(cmd *cobra.Command, config *gateway.Config) {
	cmd.Flags().StringVar(&config.Address, "http", "", "`HOST:PORT` of the web page, or off (default "+gateway.DefaultAddress+", or a free port if that is taken)")
	cmd.Flags().StringSliceVar(&config.Names, "http-host", nil, "a host `NAME` by which the web page is reached, as through a proxy; may be repeated")
}

// listenForPage returns nil if the page is off.
func listenForPage(config gateway.Config, log zerolog.Logger) (*gateway.Server, error) {
	if config.Address == "off" {
		return nil, nil
	}
	if _, _, err := net.SplitHostPort(config.Address); err != nil && config.Address != "" {
		return nil, usage("--http takes HOST:PORT or off: %w", err)
	}
	config.Token, config.Log = os.Getenv(gateway.TokenVariable), log
	page, err := gateway.Listen(config)
	if err != nil {
		return nil, usage("the web page: %w", err)
	}
	return page, nil
}
