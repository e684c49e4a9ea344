package mcpclient

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/stageworker/internal/host"
	"github.com/stagebell/stagebell/stageworker/internal/process"
	"github.com/stagebell/stagebell/stageworker/internal/secret"
)

// basic matches the variables that any program needs to run and to reach the network. A list of what
// to withhold would not do, since a model's key may be in a variable of any name.
var basic = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|PWD|TZ|LANG|LC_\w+|TMPDIR|TE?MP|XDG_\w+_(HOME|DIRS?)` +
	`|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY` +
	`|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|(LOCAL)?APPDATA|PROGRAM(FILES|DATA)|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROCESSOR_ARCHITECTURE)$`)

// Stdio returns a client that runs the server's program. Each item of env is NAME=value, or the NAME
// of a variable to pass on.
func Stdio(args []string, dir string, env []string) (*Client, error) {
	var given []string
	var secrets secret.Set
	for _, item := range env {
		name, _, hasValue := strings.Cut(item, "=")
		if name == "" || strings.ContainsAny(name, " :$") {
			return nil, fmt.Errorf("env has an item that begins %q: write NAME or NAME=value", strings.SplitN(name, " ", 2)[0])
		}
		if !hasValue {
			value, isSet := os.LookupEnv(name)
			if !isSet {
				return nil, fmt.Errorf("env names %s, which is not set", name)
			}
			item, secrets = name+"="+value, secrets.With(value)
		}
		given = append(given, item)
	}
	secrets = append(secrets, secret.In(given)...)
	reach := func(ctx context.Context, tasks *sync.WaitGroup, lost func(error)) mcp.Transport {
		stdin, requests := io.Pipe()
		replies, stdout := io.Pipe()
		context.AfterFunc(ctx, func() { replies.Close() })
		tasks.Go(func() {
			err := process.Program{Args: args, Dir: dir, Env: append(withheld(), given...), Stdin: stdin, Stdout: stdout, Server: true}.Run(ctx)
			lost(cmp.Or(err, fmt.Errorf("%s %w", args[0], host.ErrExited)))
			stdin.Close()
		})
		return &mcp.IOTransport{Reader: io.NopCloser(replies), Writer: leftOpen{requests}}
	}
	return &Client{reach: reach, hide: secrets.Mask, silence: silenceLimit}, nil
}

// withheld blanks every variable that is not basic.
func withheld() (env []string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "" && !basic.MatchString(name) {
			env = append(env, name+"=")
		}
	}
	return env
}

// leftOpen keeps the SDK from closing the server's input. A server that left on its own would leave its
// children behind, whereas one that is ended goes with its whole process group.
type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
