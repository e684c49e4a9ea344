package access

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/topology"
)

const heading = "# Made by `stagebell access`, which writes it anew each time.\n"

// longestPull is how long the server keeps the way back for a pull. It keeps one for each, answered or not.
const longestPull = "10s"

// serverConfig has no secret in it. The mesh's account is named after its namespace.
func (r *roster) serverConfig() []byte {
	ns, b := r.Namespace, new(strings.Builder)
	line := func(format string, args ...any) { fmt.Fprintf(b, format+"\n", args...) }
	line(heading + "accounts {")
	line("  %q {\n    jetstream: enabled\n    users: [", ns)
	for _, u := range r.Users {
		if !u.Role.confined() {
			line("      { nkey: %q } # %s", u.Key, u.Name)
		}
	}
	line("    ]\n    exports: [")
	line("      { service: %q }", ns+".>")
	line(`      { service: "$JS.ACK.>" }`)
	line("      { service: %q, response_type: stream, response_threshold: %q }", topology.Pull(ns, "*"), longestPull)
	line("      { service: %q, response_type: stream, response_threshold: %q }", topology.Relay(ns, "*")+relayed(ns)[0], longestPull)
	for _, rest := range relayed(ns)[1:] {
		line("      { service: %q }", topology.Relay(ns, "*")+rest)
	}
	line("      { stream: %q }", ns+".>")
	line("    ]\n    imports: [\n      %s\n    ]\n  }", strings.Join(r.tokenImports(), "\n      "))
	for _, u := range r.Users {
		if u.Role.confined() {
			b.WriteString(r.account(&u))
		}
	}
	line("}")
	return []byte(b.String())
}

// tokenImports come straight from the workers, since the server does not pass on what an account has imported.
func (r *roster) tokenImports() (imports []string) {
	for _, u := range r.Users {
		if u.Role == Worker {
			imports = append(imports, streamImport(r.accountOf(&u), r.Namespace.Tokens("*")))
		}
	}
	return imports
}

func streamImport(account, subject string) string {
	return fmt.Sprintf("{ stream: { account: %q, subject: %q } }", account, subject)
}

// accountOf names a confined user's account. No namespace has an =, so it is never a mesh's.
func (r *roster) accountOf(u *User) string { return string(r.Namespace) + "=" + u.Name }

// account writes a confined user's block. It repeats the imports as permissions only so that the user is told of a refusal.
func (r *roster) account(u *User) string {
	ns := r.Namespace
	g := u.grant(ns)
	var imports, publish []string
	var exports, denied string
	for _, send := range g.sends {
		to := ""
		if send.from != send.to {
			to = fmt.Sprintf(", to: %q", send.from) // the server's "to" is the importer's name for it
		}
		imports = append(imports, fmt.Sprintf("{ service: { account: %q, subject: %q }%s }", ns, send.to, to))
		publish = append(publish, strconv.Quote(send.from))
	}
	for _, subject := range g.hears {
		imports = append(imports, streamImport(string(ns), subject))
	}
	if g.watches {
		imports = append(imports, r.tokenImports()...)
	} else {
		denied = strconv.Quote(ns.Event("*", "*", "*"))
	}
	if u.Role == Worker {
		exports, publish = fmt.Sprintf("{ stream: %q }", ns.Tokens("*")), append(publish, strconv.Quote(ns.Tokens("*")))
		// So a worker that tries the relay in vain hears at once that nobody listens.
		publish = append(publish, strconv.Quote(topology.Via(ns, "*")+topology.Worker(ns, "*")))
	}
	return fmt.Sprintf(`  %q {
    users: [{
      nkey: %q
      permissions: {
        publish: [
          %s
        ]
        subscribe: { deny: [%s] }
      }
    }]
    exports: [%s]
    imports: [
      %s
    ]
  }
`, r.accountOf(u), u.Key, strings.Join(publish, "\n          "), denied, exports, strings.Join(imports, "\n      "))
}

// clusterConfig goes inside a cluster block. A node signs in to another with what the route's URL holds.
func (r *roster) clusterConfig() []byte {
	var routes []string
	for _, address := range r.Routes {
		routes = append(routes, strconv.Quote("nats://route:"+r.RoutePassword+"@"+address))
	}
	return fmt.Appendf(nil, "%sauthorization { user: route, password: %q }\nroutes: [%s]\n", heading, r.RoutePassword, strings.Join(routes, ", "))
}
