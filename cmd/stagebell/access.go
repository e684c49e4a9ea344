package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func (a *app) accessCommand() *cobra.Command {
	var change access.Change
	var workers []string
	roles := []access.Role{access.Submitter, access.Approver, access.Observer, access.Operator, access.Coordinator}
	labels := make([][]string, len(roles))
	cmd := &cobra.Command{
		Use:   "access DIR [PATH...]",
		Short: "Make keys for each role, and the server configuration that confines them",
		Long: `Access keeps a folder with server.conf, for "serve --access" or a nats-server, and one private
key file for each user, for --nkey. Each user but workers also gets a token, for the HTTP API.
A new folder has an operator, a coordinator, a submitter, an approver and an observer. With PATHs
and no --worker, the user "worker" may serve all their agents. With PATHs, a --worker may also
serve the agents that are nested in its own.

Running it again keeps the keys and tokens. A change of tokens counts within a second. For a change
of keys to count, restart serve, or reload nats-server twice.`,
		Example: `  stagebell access keys flows/
  stagebell access keys --worker writer --worker tools=fetch,grep --submitter shop
  stagebell access keys --remove submitter-shop
  stagebell serve flows/ --access keys
  stagebell list --nkey keys/observer.nk`,
		Args:              takes,
		ValidArgsFunction: completePaths,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			set, err := a.load(args[1:])
			if err != nil {
				return err
			}
			if change.Add, err = workerUsers(workers, set.Agents, len(args) > 1); err != nil {
				return err
			}
			for i, role := range roles {
				for _, label := range labels[i] {
					change.Add = append(change.Add, access.NewUser(role, label))
				}
			}
			if cmd.Flags().Changed("namespace") {
				change.Namespace = subjects.Namespace(a.namespace)
			}
			users, err := access.Update(dir, change)
			if err != nil {
				return asUsage(err)
			}
			fmt.Fprintln(a.stderr, "the server's configuration is", filepath.Join(dir, access.ServerFile))
			t := a.table("USER", "KEY FILE", "TOKEN FILE", "AGENTS")
			for _, u := range users {
				token := either(u.TokenHash != "", u.TokenFile(dir), "")
				t.row(struct {
					access.User
					File      string `json:"file"`
					TokenFile string `json:"tokenFile,omitempty"`
				}{u, u.KeyFile(dir), token}, u.Name, u.KeyFile(dir), cmp.Or(token, "-"), either(len(u.Agents) > 0, strings.Join(u.Agents, ","), "-"))
			}
			return t.flush()
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&workers, "worker", nil, "add a worker for the agent or Go workflow `NAME`, or for several, as LABEL=NAME,NAME")
	for i, role := range roles {
		flags.StringArrayVar(&labels[i], string(role), nil, fmt.Sprintf("add the user %s-`LABEL`", role))
	}
	flags.StringArrayVar(&change.Remove, "remove", nil, "revoke a `USER`")
	flags.StringSliceVar(&change.Routes, "routes", nil, "also write cluster.conf, with a password for the routes to these nodes, as `HOST:PORT,...`")
	a.jsonFlag(cmd)
	return cmd
}

// workerUsers reads --worker. A subject's wildcard cannot stand for the agents nested in another, so each is listed.
func workerUsers(flags []string, defined []schemas.Agent, hasFiles bool) ([]access.User, error) {
	agents := map[string][]string{}
	for _, flag := range flags {
		label, list, labelled := strings.Cut(flag, "=")
		if !labelled {
			label, list = strings.ReplaceAll(flag, ".", "-"), flag
			if strings.Contains(flag, ",") {
				return nil, usage("a worker for several agents needs a label: --worker LABEL=%s", flag)
			}
		}
		for name := range strings.SplitSeq(list, ",") {
			agents[label] = append(agents[label], strings.TrimSpace(name))
		}
	}
	if hasFiles && len(defined) > 0 && len(flags) == 0 {
		agents[""] = nil
	}
	var users []access.User
	for _, label := range slices.Sorted(maps.Keys(agents)) {
		names := agents[label]
		if hasFiles {
			entries, err := selectAgents(defined, names)
			if err != nil {
				return nil, err
			}
			names = nil
			for _, entry := range entries {
				names = append(names, entry.ID)
			}
		}
		users = append(users, access.NewUser(access.Worker, label, names...))
	}
	return users, nil
}
