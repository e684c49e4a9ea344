package httpapi

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func TestWhatAStoredMachineEmitsAsATokenIsAnnouncedAndPassesForNoText(t *testing.T) {
	for _, kind := range []schemas.EventType{schemas.EventToken, schemas.EventReset, schemas.EventTool} {
		emitted, reply := schemas.Event{Type: kind}, httptest.NewRecorder()
		web.Stream(reply, httptest.NewRequest(http.MethodGet, "/", nil), func(_ context.Context, out *web.EventStream) {
			out.End(eventReader{out}.Take(follow.Item{Event: &emitted}))
		})
		if !engine.Announced(emitted) || !strings.Contains(reply.Body.String(), "event: message\n") {
			t.Errorf("%s: announced is %v, and the stream has %q", kind, engine.Announced(emitted), reply.Body)
		}
	}
}
