package mcpclient

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/stageworker/internal/process"
)

// basic matches the variables that any program needs to run and to reach the network. A list of what
// to withhold would not do, since a model's key may be in a variable of any name.
var basic = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|PWD|TZ|LANG|LC_\w+|TMPDIR|TE?MP|XDG_\w+_(HOME|DIRS?)` +
	`|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(HTTPS?|NO)_PROXY` +
	`|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|(LOCAL)?APPDATA|PROGRAM(FILES|DATA)|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROCESSOR_ARCHITECTURE)$`)

// Stdio returns a client that runs the server's program, with the basic variables and the NAME=value entries of env.
func Stdio(args []string, dir string, env []string, secrets secret.Set) *Client {
	reach := func(ctx context.Context, tasks *sync.WaitGroup, lost func(error), stray func([]byte)) mcp.Transport {
		stdin, requests := io.Pipe()
		replies, stdout := io.Pipe()
		context.AfterFunc(ctx, func() { replies.Close() })
		tasks.Go(func() {
			err := process.Program{
				Args: args, Dir: dir, Env: env, Inherits: basic.MatchString, Secrets: secrets, Stdin: stdin, Stdout: stdout, Server: true,
			}.Run(ctx)
			lost(cmp.Or(err, fmt.Errorf("%s %w", args[0], host.ErrExited)))
			stdin.Close()
		})
		messages := rewriteLines(io.NopCloser(replies), func(line []byte) []byte {
			logged, message := splitStray(line)
			if len(logged) > 0 {
				stray(logged)
			}
			if message == nil {
				return nil
			}
			return append(markIntegers(message), '\n')
		})
		return &mcp.IOTransport{Reader: messages, Writer: leftOpen{requests}}
	}
	return &Client{reach: reach, secrets: secrets, silence: silenceLimit}
}

// leftOpen keeps the SDK from closing the server's input. A server that left on its own would leave its
// children behind, whereas one that is ended goes with its whole process group.
type leftOpen struct{ io.Writer }

func (leftOpen) Close() error { return nil }
