package spec

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The functions in this file check the keys of http and nats agents: when they are loaded, and again once a worker
// has expanded them. No error quotes a url or a header's value, which may be a secret.

// URLTemplate is the url of an http agent, cut at each {name}. Texts has one more item than Names.
type URLTemplate struct{ Texts, Names []string }

// The first two forms are variables and their escape, whose braces are not a name's.
var urlBraces = regexp.MustCompile(`\$?\$\{[^{}]*\}?|\{([A-Za-z_][\w-]*)\}|[{}]`)

// SplitURL cuts a url as it is written. Its texts still have their variables, so no variable's value can add a name.
func SplitURL(text string) (t URLTemplate, err error) {
	from := 0
	for _, at := range urlBraces.FindAllStringSubmatchIndex(text, -1) {
		switch {
		case at[2] >= 0:
			t.Texts, t.Names, from = append(t.Texts, text[from:at[0]]), append(t.Names, text[at[2]:at[3]]), at[1]
		case text[at[0]] != '$':
			return t, errors.New("a url is no template: write {name} for a key of the input, and work its value out in the state's input; for a brace, write %7B or %7D")
		}
	}
	t.Texts = append(t.Texts, text[from:])
	return t, nil
}

var (
	origin     = regexp.MustCompile(`^(?i:https?)://[^/?#]*`)
	unfitInURL = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@/?%\[\]-]`)
)

// Settle checks a template whose variables are expanded, and escapes what a URL cannot hold as it is. If any of that
// were left, package url would write the whole path anew, and make a slash of a value's %2F.
func (t URLTemplate) Settle() (settled URLTemplate, err error) {
	site := origin.FindString(t.Texts[0])
	if len(t.Names) > 0 && site == t.Texts[0] {
		return t, fmt.Errorf("{%s} could change the host: put it after the / that ends the host, in the path or the query", t.Names[0])
	}
	if u, err := url.Parse(site); err != nil || u.Hostname() == "" {
		return t, errors.New("this is no address: write http://HOST/… or https://HOST/…")
	}
	settled = URLTemplate{Texts: slices.Clone(t.Texts), Names: t.Names}
	settled.Texts[0] = t.Texts[0][len(site):]
	for i, text := range settled.Texts {
		if _, err := url.PathUnescape(text); err != nil {
			return t, errors.New("a % in a url begins an escape such as %20: for the sign itself, write %25")
		}
		if strings.Contains(text, "#") || strings.ContainsFunc(text, unicode.IsControl) {
			return t, errors.New("a url is sent with no line break, and with nothing after a #: remove it, or write %23 for the sign")
		}
		settled.Texts[i] = unfitInURL.ReplaceAllStringFunc(text, url.PathEscape)
	}
	settled.Texts[0] = site + settled.Texts[0]
	return settled, nil
}

const (
	// IdempotencyKey is the header that has a call's key.
	IdempotencyKey = "Idempotency-Key"
	// UndoKey is the header in which a compensation has the key of the call that it undoes.
	UndoKey = "Undo-Key"
)

var (
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	ownHeaders = []string{"idempotency-key", "undo-key", "host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"}
)

// CheckHeaderName returns why an entry may not have a header.
func CheckHeaderName(name string) error {
	switch {
	case !headerName.MatchString(name):
		return errors.New("a header's name is one word such as X-Api-Key, with no space, colon or variable")
	case slices.Contains(ownHeaders, strings.ToLower(name)):
		return fmt.Errorf("the header %s is the agent's to set: remove it", name)
	}
	return nil
}

// HeaderValue returns a value as it is sent, or why it cannot be.
func HeaderValue(name, value string) (string, error) {
	value = strings.TrimSpace(value)
	if strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return "", fmt.Errorf("the header %s has a line break or another control character: a header is one line of text", name)
	}
	return value, nil
}
