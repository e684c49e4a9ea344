package daemon

import (
	"errors"
	"io"
	"net"
	neturl "net/url"
	"regexp"
	"strings"

	"github.com/nats-io/nats.go"
)

// errMalformed stands for an error whose text quotes pieces of the URL.
var errMalformed = errors.New("the server's URL cannot be read: in a password, write / as %2F, # as %23, ? as %3F, a comma as %2C and % as %25")

func malformed(err error) bool { return errors.As(err, new(*neturl.Error)) }

// unreachable is a server that is not there, as opposed to one that turns us away.
type unreachable struct{ message string }

func (u unreachable) Error() string { return u.message }

// down reports an error that means that no server is there, so that waiting may help.
func down(err error) bool {
	op, network := errors.AsType[*net.OpError](err)
	network = network && op.Op != "remote error" // a TLS alert
	_, name := errors.AsType[*net.DNSError](err)
	return network || name || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF)
}

// cause is an error's text. A password with a comma or slash in it is partly taken for a host, which a
// network error would then name.
func cause(url string, err error) string {
	if strings.Contains(url, "@") && down(err) {
		return "no server answers"
	}
	return err.Error()
}

var (
	scheme      = regexp.MustCompile(`(^|[\s,"])(nats|tls|wss?)://`)
	credentials = regexp.MustCompile(`(?s).*@`)
)

// withoutCredentials cuts from each scheme to the last @ before the next, since a password that was not
// escaped may hold anything. A token stands where a user name would.
func withoutCredentials(urls string) string {
	var b strings.Builder
	from := 0
	for _, at := range scheme.FindAllStringIndex(urls, -1) {
		b.WriteString(credentials.ReplaceAllString(urls[from:at[0]], "") + urls[at[0]:at[1]])
		from = at[1]
	}
	return b.String() + credentials.ReplaceAllString(urls[from:], "")
}

func urlOf(nc *nats.Conn) string { return withoutCredentials(nc.ConnectedUrl()) }
