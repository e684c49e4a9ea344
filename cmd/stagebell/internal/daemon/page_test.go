package daemon

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/natstest"
)

// A server with a default user asks for no credentials, though it may give more rights for some.
func TestCredentialsCountThoughTheServerAsksForNone(t *testing.T) {
	url := natstest.Server(t).ClientURL()
	for target, want := range map[Target]bool{
		{URL: url}: false,
		{URL: strings.Replace(url, "//", "//desk:secret@", 1)}:     true,
		{URL: url, Login: Login{User: "desk", Password: "secret"}}: true,
		{URL: url, Login: Login{Token: "secret"}}:                  true,
	} {
		nc, err := target.Dial()
		if err != nil {
			t.Fatal(err)
		}
		if got := hasCredentials(nc); got != want {
			t.Errorf("%+v has credentials: %t", target, got)
		}
		nc.Close()
	}
}
