package secret

import (
	"os"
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
		switch name = strings.ToUpper(name); {
		case holdsSecret(name, value):
			values = append(values, value)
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

// holdsSecret judges a variable, or a key of a connection string or a query, by its name in upper case.
func holdsSecret(name, value string) bool {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' || r == '.' })
	switch {
	case len(words) == 0, name == "PWD", slices.Contains(switches, strings.ToLower(value)):
		return false
	case name == "NATS_SEED", secretWord(words[len(words)-1]):
		return true
	}
	// SECRET_KEY_BASE and DB_PASSWORD_PROD hold one, while PASSWORD_FILE and TOKEN_LIMIT only speak of one.
	return len(value) >= 8 && slices.ContainsFunc(words, secretWord) && !slices.Contains(descriptions, words[len(words)-1])
}

var (
	switches     = []string{"true", "false", "none", "null"}
	descriptions = []string{
		"FILE", "PATH", "DIR", "SOCK", "URL", "URI", "ENDPOINT", "HOST", "DOMAIN", "ID", "NAME", "USER", "USERNAME", "PREFIX",
		"TYPE", "MODE", "METHOD", "PROVIDER", "BACKEND", "HEADER", "FIELD", "COLUMN", "LIMIT", "TTL",
	}
)

func secretWord(word string) bool {
	switch word {
	case "KEY", "KEYS", "PASS", "PWD", "PAT", "JWT", "AUTH", "AUTHORIZATION", "CREDENTIAL", "CREDENTIALS", "SIG", "SIGNATURE":
		return true
	}
	// These may be joined to the word before, as in PGPASSWORD.
	return slices.ContainsFunc([]string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "ACCESSKEY", "ACCOUNTKEY"},
		func(end string) bool { return strings.HasSuffix(word, end) })
}
