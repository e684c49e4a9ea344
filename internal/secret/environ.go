package secret

import (
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Environment is the secrets among this process's variables.
func Environment() Set { return In(os.Environ()) }

// In finds the secrets among NAME=value entries: the values whose names say so, and the credentials inside any other.
func In(environ []string) Set {
	var values []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case holdsSecret(name, value):
			values = append(values, value)
		case strings.Contains(strings.ToUpper(name), "WEBHOOK"):
			values = append(values, hookToken(value))
			values = append(values, credentials(value)...)
		case name == "NATS_USER" && !slices.ContainsFunc(environ, givesNATSPassword): // it is then a token
			values = append(values, value)
		case name == "NATS_URL": // its addresses may lack their scheme
			for address := range strings.SplitSeq(value, ",") {
				parts := strings.Split(strings.TrimSpace(address), "://")
				values = append(values, credentials("nats://"+parts[len(parts)-1])...)
			}
		default:
			values = append(values, credentials(value)...)
		}
	}
	return Set{}.With(values...)
}

func givesNATSPassword(entry string) bool {
	password, is := strings.CutPrefix(entry, "NATS_PASSWORD=")
	return is && password != ""
}

// hookToken is the end of a webhook's URL, if that is all that a sender needs, as it is at Slack and Discord.
func hookToken(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || len(path.Base(u.Path)) < tokenLength {
		return ""
	}
	return path.Base(u.Path)
}

// A name's words are runs of letters, in which a capital after a small letter begins the next.
var nameWord = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// holdsSecret judges a variable, a header, or a key of a connection string or a query, by its name.
func holdsSecret(name, value string) bool {
	words := nameWord.FindAllString(name, -1)
	for i := range words {
		words[i] = strings.ToUpper(words[i])
	}
	switch {
	case len(words) == 0, slices.Contains(ordinary, strings.ToUpper(name)), slices.Contains(switches, strings.ToLower(value)):
		return false
	case name == "NATS_SEED", secretWord(words[len(words)-1]):
		return true
	}
	// SECRET_KEY_BASE and DB_PASSWORD_PROD hold one, while PASSWORD_FILE and TOKEN_LIMIT only speak of one.
	// The length tells API_TOKENS from MAX_TOKENS.
	hints := func(word string) bool { return secretWord(word) || secretWord(strings.TrimSuffix(word, "S")) }
	return len(value) >= 8 && slices.ContainsFunc(words, hints) && !slices.Contains(descriptions, words[len(words)-1])
}

var (
	ordinary     = []string{"PWD", "NATS_CREDS"} // they hold paths
	switches     = []string{"true", "false", "none", "null", "enabled", "disabled"}
	descriptions = []string{
		"FILE", "PATH", "DIR", "SOCK", "URL", "URI", "ENDPOINT", "HOST", "DOMAIN", "ID", "NAME", "USER", "USERNAME", "PREFIX",
		"TYPE", "MODE", "METHOD", "PROVIDER", "BACKEND", "HEADER", "FIELD", "COLUMN", "LIMIT", "TTL",
	}
	// These may be joined to the word before, as in PGPASSWORD.
	secretEndings = []string{
		"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "PASSCODE", "DBPASS", "SMTPPASS", "SSHPASS",
		"APIKEY", "ACCESSKEY", "ACCOUNTKEY", "AUTHKEY", "PRIVATEKEY", "SECRETKEY",
	}
)

func secretWord(word string) bool {
	switch word {
	case "KEY", "KEYS", "PASS", "PW", "PWD", "PAT", "JWT", "AUTH", "AUTHORIZATION", "BEARER", "COOKIE",
		"CREDENTIAL", "CREDENTIALS", "CREDS", "SIG", "SIGNATURE":
		return true
	}
	return slices.ContainsFunc(secretEndings, func(end string) bool { return strings.HasSuffix(word, end) })
}
