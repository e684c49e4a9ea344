package spec

import (
	"net/url"
	"strings"
	"testing"
)

// Any text can be escaped, a text is its variables and what stands between them, and no value is expanded in its turn.
func FuzzExpand(f *testing.F) {
	for _, text := range []string{"", "${A}/x/${B_2:-a b}", "$${A} $$${A} $A", "${", "${1}", "${A:-${B}}", "${A:-}}", "$\x00{"} {
		f.Add(text)
	}
	escape := strings.NewReplacer("${", "$${").Replace
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Expand(escape(text), func(Variable) string { return "a value" }); err != nil || got != text {
			t.Fatalf("escaped, %q gives %q: %v", text, got, err)
		}
		if got, err := Expand("${A}${B}", func(Variable) string { return text }); err != nil || got != text+text {
			t.Fatalf("as a value, %q gives %q: %v", text, got, err)
		}
		written, err := Expand(text, func(v Variable) string {
			if v.HasDefault {
				return "${" + v.Name + ":-" + v.Default + "}"
			}
			return "${" + v.Name + "}"
		})
		if err == nil && written != strings.ReplaceAll(text, "$${", "${") {
			t.Fatalf("%q is put together again as %q", text, written)
		}
	})
}

// In a url that is accepted, no value for a name changes the host, or is sent other than as it was escaped.
func FuzzURL(f *testing.F) {
	for _, text := range []string{"https://pay.test/orders/{order}/é?to={to}", "http://u:p@h:80{x}", "http://h?{q}", "HTTP://[::1]/a%2Fb/{a-b}", "http://h/%{x}"} {
		f.Add(text, "../@other.test/?#")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		split, err := SplitURL(text)
		if err != nil {
			return
		}
		settled, err := split.Settle()
		if err != nil {
			return
		}
		escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		bare, errBare := url.Parse(strings.Join(settled.Texts, ""))
		filled, err := url.Parse(strings.Join(settled.Texts, escaped))
		if errBare != nil || err != nil || filled.Host != bare.Host || filled.User.String() != bare.User.String() || filled.Fragment != "" {
			t.Fatalf("%q is %v (%v), and with %q %v (%v)", text, bare, errBare, value, filled, err)
		}
		if sent := filled.RequestURI(); strings.Count(sent, escaped) < len(settled.Names) {
			t.Fatalf("%q with %q is sent as %s", text, value, sent)
		}
	})
}
