package request

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// A key of the input reaches the service as it was, as one segment of the path or one value of the query.
func FuzzFill(f *testing.F) {
	for _, value := range []string{"A-7", "", "..", "../a b+c%2F?d=e&f#g", "é\n"} {
		f.Add(value)
	}
	template := spec.URLTemplate{Texts: []string{"http://shop.test/orders/", "/pay?to=", "&now=1"}, Names: []string{"key", "key"}}
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) || len(value) > maxURLBytes/8 {
			t.Skip("it is no input, or makes too long a url")
		}
		address, err := fill(template, schemas.JSON(map[string]any{"key": value}))
		if unfit := value == "" || value == "." || value == ".."; unfit != (err != nil) {
			t.Fatalf("%q gives %q, %v", value, address, err)
		} else if unfit {
			return
		}
		u, err := url.Parse(address)
		if err != nil || u.Host != "shop.test" || u.Path != "/orders/"+value+"/pay" || strings.Count(u.EscapedPath(), "/") != 3 ||
			u.Query().Get("to") != value || len(u.Query()) != 2 {
			t.Fatalf("%q gives %q: %v", value, address, err)
		}
	})
}
