package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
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

// WithHeader returns the set with a header's value, if its name says that it is a secret, and with any credentials in it.
func (s Set) WithHeader(name, value string) Set {
	if !holdsSecret(name, value) {
		return s.With(credentials(value)...)
	}
	_, afterScheme, _ := strings.Cut(value, " ")
	return s.With(value, afterScheme)
}

// SameOrigin reports whether what is meant for one URL's server may be sent to the other's.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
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
	nkeySeed = regexp.MustCompile(`\bS[UAO][A-Z2-7]{56}\b`)
	pair     = regexp.MustCompile(`([\w.-]+)=('[^']*'|[^\s;&]+)`)
	member   = regexp.MustCompile(`"([\w.-]+)"\s*:\s*("(?:[^"\\]|\\.)*")`)
	header   = regexp.MustCompile(`(?m)^([\w-]+): +(\S.*)`)
	// These have the secret in a place of its own: a MySQL and an Oracle address, and a header's value.
	placed = regexp.MustCompile(`^[^:\s]+:(\S+)@(?:tcp|unix)\(|^jdbc:oracle:\w+:\w+/(\S+)@|\bBearer +([\w.~+/=-]{8,})`)
)

// A user with no password that is as long as this is taken for a token.
const tokenLength = 16

// credentials finds the passwords and tokens in a value that holds URLs, a connection string, headers, JSON or a NATS key.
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
			if strings.EqualFold(match[1], "PWD") || holdsSecret(match[1], match[2]) {
				found = append(found, strings.Trim(match[2], "'"))
			}
		}
	}
	for _, match := range member.FindAllStringSubmatch(value, -1) {
		var text string
		if json.Unmarshal([]byte(match[2]), &text) == nil && holdsSecret(match[1], text) {
			found = append(found, text)
		}
	}
	for _, match := range header.FindAllStringSubmatch(value, -1) {
		if holdsSecret(match[1], match[2]) {
			found = append(found, strings.TrimSpace(match[2]))
		}
	}
	for _, match := range placed.FindAllStringSubmatch(value, -1) {
		found = append(found, cmp.Or(match[1:]...))
	}
	for _, escaped := range slices.Clone(found) {
		if plain, err := url.PathUnescape(escaped); err == nil && plain != escaped {
			found = append(found, plain)
		}
	}
	return found
}

var pastedKey = regexp.MustCompile(`(?s)-----BEGIN.*-----|` + nkeySeed.String())

// MaskKeys hides each NKey seed and PEM block. An error quotes one if it was given in place of its file's name.
func MaskKeys(text string) string { return pastedKey.ReplaceAllString(text, mask) }
