package setting

import (
	"slices"
	"strings"
	"testing"
)

func TestExpansion(t *testing.T) {
	t.Setenv("PORT_NAME", "Brest")
	t.Setenv("EMPTY", "")
	t.Setenv("NESTED", "${PORT_NAME}")
	for text, want := range map[string]string{
		"${PORT_NAME}/{id}/${PORT_NAME:-x}": "Brest/{id}/Brest",
		"${ABSENT:-a:-b c}${ABSENT:-}":      "a:-b c",
		"${EMPTY}|${EMPTY:-x}":              "|x",
		"$${PORT_NAME} $PORT_NAME $$ $ {a}": "${PORT_NAME} $PORT_NAME $$ $ {a}",
		"${NESTED}":                         "${PORT_NAME}",
	} {
		var r Reader
		if got := r.Plain("model", text); got != want || r.Err() != nil || r.Secrets != nil {
			t.Errorf("%s gives %q, %v, and hides %q", text, got, r.Err(), r.Secrets)
		}
	}
	for _, text := range []string{"${hush", "${}hush", "${1hush}", "${A-hush}", "${A:?hush}", "${A:-${hush}}", "${ hush }"} {
		var r Reader
		r.Secret("url", text)
		if err := r.Err(); err == nil || !strings.Contains(err.Error(), "url: a variable is") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives %v", text, err)
		}
	}
}

func TestEveryUnsetVariableIsReported(t *testing.T) {
	var r Reader
	r.Secret("url", "${ABSENT_1}/${ABSENT_2}")
	r.Env([]string{"ABSENT_3", "A=${ABSENT_4}", "B: hush"})
	for _, want := range []string{"url needs the environment variable ABSENT_1", "ABSENT_2", "env needs the environment variable ABSENT_3", "ABSENT_4", "NAME=value"} {
		if got := r.Err().Error(); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("want %q in %s", want, got)
		}
	}
}

func TestWhatIsExpandedIsMasked(t *testing.T) {
	t.Setenv("HOOK", "https://kim:pw-1@box.test/in/T0-77/?code=c0de")
	t.Setenv("SHELF", "shelf-12")
	t.Setenv("PASSED", "${as} it is")
	var r Reader
	r.Secret("url", "${HOOK}")
	env := r.Env([]string{"PLACE=at ${SHELF}", "PASSED", "REGION=north", "SHOP_TOKEN=written-in"})
	if want := []string{"PLACE=at shelf-12", "PASSED=${as} it is", "REGION=north", "SHOP_TOKEN=written-in"}; !slices.Equal(env, want) || r.Err() != nil {
		t.Errorf("got %q, %v", env, r.Err())
	}
	const text = "GET https://box.test/in/T0-77/card: no /in/T0-77, c0de or pw-1 at shelf-12 in the north: ${as} it is, written-in"
	if got := r.Secrets.Mask("lookup box.test: no such host"); got != "lookup ***: no such host" {
		t.Errorf("got %q", got)
	}
	if got, want := r.Secrets.Mask(text), "GET https://***/card: no ***, *** or *** at *** in the north: ***, ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
