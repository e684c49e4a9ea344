package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/subjects"
)

func (a *app) meshFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.target.URL, "server", "s", "", "`URL` of the NATS server (default: $NATS_URL, the nats CLI's context, or nats://127.0.0.1:4222)")
	flags.StringVar(&a.target.Context, "context", "", "`NAME` of a nats CLI context to connect with ($NATS_CONTEXT)")
	// The variables are not these flags' defaults, since --help would print a password. They are read on connecting.
	login := &a.target.Login
	flags.StringVar(&login.NKey, "nkey", "", "`FILE` with an NKey seed, such as one that access made ($NATS_NKEY)")
	flags.StringVar(&login.Creds, "creds", "", "`FILE` with a user's JWT and seed ($NATS_CREDS)")
	flags.StringVar(&login.User, "user", "", "user `NAME`, or with no password a token ($NATS_USER)")
	flags.StringVar(&login.Password, "password", "", "the user's `PASSWORD` ($NATS_PASSWORD)")
	flags.StringVar(&login.Token, "token", "", "the server's `TOKEN` ($NATS_TOKEN)")
	flags.StringVar(&login.Cert, "tlscert", "", "`FILE` with the client's TLS certificate ($NATS_CERT)")
	flags.StringVar(&login.Key, "tlskey", "", "`FILE` with that certificate's key ($NATS_KEY)")
	flags.StringVar(&login.CA, "tlsca", "", "`FILE` with the authorities that vouch for the server ($NATS_CA)")
	flags.BoolVar(&login.TLSFirst, "tlsfirst", false, "begin TLS before the server's greeting")
	flags.StringVar(&login.InboxPrefix, "inbox-prefix", "", "`PREFIX` of reply subjects, in place of _INBOX")
	flags.StringVar(&a.namespace, "namespace", string(subjects.Default), "`NAME` of the mesh on that server")
	root.MarkFlagsMutuallyExclusive("nkey", "creds", "user")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		_, err := subjects.Parse(a.namespace)
		return cmp.Or(asUsage(err), refuseEmpty(cmd))
	}
}

// refuseEmpty finds a flag of the command's own that was given no text, as by a script's unset variable. To take that
// for no flag would start a second run in place of --id, or migrate every machine in place of one.
func refuseEmpty(cmd *cobra.Command) (err error) {
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Value.String() == "" {
			err = usage("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}

func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, one object a line")
}

// concurrencyFlag sets the command's PreRunE.
func concurrencyFlag(cmd *cobra.Command, n *int, byDefault int) {
	cmd.Flags().IntVar(n, "concurrency", byDefault, "most calls at a time, for each agent")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *n < 1 {
			return usage("--concurrency is %d: it must be at least 1", *n)
		}
		return nil
	}
}

// remote makes a command that talks to a mesh, and has --json.
func (a *app) remote(cmd *cobra.Command, do func(ctx context.Context, c *client.Client, args []string) error) *cobra.Command {
	a.jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		return a.withClient(0, func(c *client.Client) error { return do(cmd.Context(), c, args) })
	})
	return cmd
}

func (a *app) withClient(patience time.Duration, do func(*client.Client) error) error {
	nc, err := a.target.Dial()
	if err != nil {
		return err
	}
	defer nc.Close()
	c, err := client.New(nc, client.Config{Namespace: a.namespace, Patience: patience})
	if err != nil {
		return err
	}
	return do(c)
}

// stateDir returns a folder under $XDG_STATE_HOME/stagebell.
func stateDir(name string) (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); base != "" {
		return filepath.Join(base, "stagebell", name), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder to keep runs in: set XDG_STATE_HOME (%w)", err)
	}
	return filepath.Join(home, ".local", "state", "stagebell", name), nil
}

func appFlag(cmd *cobra.Command, context *string) {
	cmd.Flags().StringVar(context, "app-context", "", "`NAME` or .json file of the nats CLI context for nats agents and triggers (default: this process's own connection)")
}

// load checks definitions for a command that goes on to use them.
func (a *app) load(paths []string) (*machine.Set, error) {
	if len(paths) == 0 {
		return new(machine.Set), nil
	}
	set, findings := machine.Load(paths...)
	for _, finding := range findings {
		fmt.Fprintln(a.stderr, finding)
	}
	if findings.Err() != nil {
		return nil, exit{status: exitUsage}
	}
	return set, nil
}

func domainFlag(cmd *cobra.Command, domain *string) {
	cmd.Flags().StringVar(domain, "js-domain", "", "`NAME` of JetStream's domain, if it is behind a leaf node")
}
