package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func (a *app) meshFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.target.URL, "server", "s", "", "`URL` of the NATS server (default: $NATS_URL, the nats CLI's context, or nats://127.0.0.1:4222)")
	flags.StringVar(&a.target.Context, "context", "", "`NAME` of a nats CLI context to connect with ($NATS_CONTEXT)")
	// The variables are read on connecting. As defaults, --help would print them.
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

func concurrencyFlag(cmd *cobra.Command, n *int, preset int) {
	cmd.Flags().IntVar(n, "concurrency", preset, "most calls at a time, for each agent")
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

// takes checks the arguments against a command's Use line, such as "start MACHINE [INPUT]".
func takes(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	for i, name := range names {
		bare := strings.Trim(name, "[].")
		switch {
		case i >= len(args) && name[0] != '[':
			return fmt.Errorf("%s is missing: stagebell %s", bare, cmd.Use)
		case i >= len(args), strings.Contains(name, "..."):
			return nil
		case bare == "RUN":
			if err := naming.Check("run id", args[i]); err != nil {
				return err
			}
		case bare == "MACHINE":
			if err := naming.CheckCallee("machine", args[i]); err != nil {
				return err
			}
		}
	}
	if len(args) > len(names) {
		return fmt.Errorf("%q is one argument too many (quote text that has spaces): stagebell %s", codec.Cut(args[len(names)], 40), cmd.Use)
	}
	return nil
}

// noFlag matches text that begins with a dash, but as no flag does: a list, a negative number, a rule.
var noFlag = regexp.MustCompile(`^(-[0-9.]|---|-[^=]*\s)`)

// protectInput moves an INPUT that would be taken for a flag behind a "--".
func protectInput(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil || !strings.HasSuffix(cmd.Use, "[INPUT]") || slices.Contains(args, "--") {
		return args
	}
	for i := 1; i < len(args); i++ {
		flag := cmd.Flag(strings.TrimPrefix(args[i-1], "--"))
		isValue := strings.HasPrefix(args[i-1], "--") && flag != nil && flag.NoOptDefVal == ""
		if !isValue && noFlag.MatchString(args[i]) {
			return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
		}
	}
	return args
}

// pairs reads NAME=VALUE arguments. A value may hold anything.
func pairs(what string, args []string) (map[string]string, error) {
	values := map[string]string{}
	for _, arg := range args {
		name, value, ok := strings.Cut(arg, "=")
		if !ok || name == "" {
			return nil, usage("%s takes FIELD=VALUE, not %q", what, codec.Cut(arg, 40))
		}
		if _, twice := values[name]; twice {
			return nil, usage("%s gives field %s twice (a list takes a JSON array)", what, name)
		}
		values[name] = value
	}
	return values, nil
}

// fileFlags is --file.
type fileFlags struct {
	paths []string
	// usedStdin is set once an argument has claimed standard input.
	usedStdin bool
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.paths, "file", nil, "give a field a file's content, as `FIELD=PATH`; - is standard input")
}

// open leaves the files open until the process ends.
func (f *fileFlags) open() (map[string]io.Reader, error) {
	paths, err := pairs("--file", f.paths)
	if err != nil {
		return nil, err
	}
	files := map[string]io.Reader{}
	for field, path := range paths {
		if path == "-" {
			files[field], err = f.stdin()
		} else {
			files[field], err = os.Open(path)
		}
		if err != nil {
			return nil, usage("--file %s: %w", field, err)
		}
	}
	return files, nil
}

func (f *fileFlags) stdin() (io.Reader, error) {
	if f.usedStdin {
		return nil, usage("only one argument can be - for standard input")
	}
	f.usedStdin = true
	return os.Stdin, nil
}

// startFlags describes a run, for run and start.
type startFlags struct {
	fileFlags
	id, thread, priority string
	set                  []string
}

func (f *startFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.id, "id", "", "the run's `ID`; the same id is the same run")
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set an input field, as `FIELD=VALUE`")
	cmd.Flags().StringVar(&f.thread, "thread", "", "`LABEL` under which agents remember (default: the run's id)")
	cmd.Flags().StringVar(&f.priority, "priority", "", "`LEVEL` of its calls: low, normal or high (default: the machine's)")
	f.fileFlags.add(cmd)
}

// start takes the arguments that follow the machine: none, or the input.
func (f *startFlags) start(machine string, input []string) (start client.Start, err error) {
	start = client.Start{Machine: machine, ID: f.id, Thread: f.thread, Priority: schemas.Priority(f.priority), Input: strings.Join(input, "")}
	if err := naming.CheckPriority(f.priority); err != nil {
		return start, asUsage(err)
	}
	if f.id != "" {
		if err := naming.Check("run id", f.id); err != nil {
			return start, asUsage(err)
		}
	}
	if start.Text, err = pairs("--set", f.set); err != nil {
		return start, err
	}
	if start.Files, err = f.open(); err != nil || start.Input != "-" {
		return start, err
	}
	stdin, err := f.stdin()
	if err != nil {
		return start, err
	}
	// One byte more than fits lets the client refuse it.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), schemas.MaxValueBytes+1))
	start.Input = string(data)
	return start, err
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
