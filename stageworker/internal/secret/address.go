package secret

import (
	"encoding/base64"
	"iter"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// WithAddress returns the set with all that a URL tells its server in confidence: its user, password and query.
func (s Set) WithAddress(u *url.URL) Set {
	values := []string{u.RawQuery}
	if u.User != nil {
		password, _ := u.User.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		values = append(values, u.User.String(), u.User.Username(), password, basic)
	}
	for _, query := range u.Query() {
		values = append(values, query...)
	}
	return s.With(values...)
}

// login is the user info of a URL in some text.
type login struct {
	nats           bool // whose servers take a token in the user's place
	user, password span
}

var hostAndPort = regexp.MustCompile(`^(\[[^\]]*\]|[^:/?#@]*)(:\d+)?[/?#,]`)

// logins does not parse URLs, since a password with a character that should have been escaped is a password still.
func logins(text string) iter.Seq[login] {
	return func(yield func(login) bool) {
		at := 0
		scheme := ""
		for piece := range strings.SplitSeq(text, "://") {
			if length := userInfo(piece); at > 0 && length > 0 {
				user, _, _ := strings.Cut(piece[:length], ":")
				found := login{user: span{at, at + len(user)}, password: span{at + min(len(user)+1, length), at + length}}
				found.nats = strings.HasSuffix(scheme, "nats") || strings.HasSuffix(scheme, "tls")
				if !yield(found) {
					return
				}
			}
			at, scheme = at+len(piece)+len("://"), piece
		}
	}
}

// userInfo is the length of the user info that begins what follows a scheme, or less than 1.
func userInfo(rest string) int {
	if end := strings.IndexAny(rest, " \t\r\n\"<>"); end >= 0 {
		rest = rest[:end]
	}
	if !strings.Contains(rest, "@") || hostAndPort.MatchString(rest) {
		return 0
	}
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndexByte(authority, '@'); at >= 0 {
		return at
	}
	return strings.IndexByte(rest, '@')
}

var (
	pair     = regexp.MustCompile(`([\w.-]+)=('[^']*'|[^\s;&]+)`)
	mysqlDSN = regexp.MustCompile(`^[^:\s]+:(\S+)@(?:tcp|unix)\(`)
	nkeySeed = regexp.MustCompile(`\bS[UAO][A-Z2-7]{56}\b`)
)

// A user with no password that is as long as this is taken for a token.
const tokenLength = 16

// credentials finds the passwords and tokens in a value that holds URLs, a connection string or a NATS key.
func credentials(value string) []string {
	found := nkeySeed.FindAllString(value, -1)
	for login := range logins(value) {
		user, password := value[login.user.from:login.user.to], value[login.password.from:login.password.to]
		if password == "" && (login.nats || len(user) >= tokenLength) {
			password = user
		}
		found = append(found, password)
	}
	if strings.Contains(value, "=") {
		for _, match := range pair.FindAllStringSubmatch(value, -1) {
			if name := strings.ToUpper(match[1]); name == "PWD" || holdsSecret(name, match[2]) {
				found = append(found, strings.Trim(match[2], "'"))
			}
		}
	}
	if match := mysqlDSN.FindStringSubmatch(value); match != nil {
		found = append(found, match[1])
	}
	for _, escaped := range slices.Clone(found) {
		if plain, err := url.PathUnescape(escaped); err == nil && plain != escaped {
			found = append(found, plain)
		}
	}
	return found
}
