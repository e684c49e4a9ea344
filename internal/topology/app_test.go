package topology

import (
	"strings"
	"testing"
)

func TestAnApplicationsSubjects(t *testing.T) {
	for _, c := range []struct{ subject, sent, read string }{
		{subject: "orders.created"},
		{subject: "order.cancel"},
		{subject: "shops.api.$x"},
		{subject: "orders.*.paid", sent: "has a wildcard"},
		{subject: "orders.>", sent: "has a wildcard"},
		{subject: "*.api.control.purge", read: "begins with a wildcard"},
		{subject: ">", read: "begins with a wildcard"},
		{subject: "$JS.API.STREAM.DELETE.KV_shop_runs", read: "server's own"},
		{subject: "_INBOX.abc", read: "server's own"},
		{subject: "_INBOX_admin.>", read: "server's own"},
		{subject: "shop.api.control.purge", read: "mesh's own"},
		{subject: "shop=relay.x.y", read: "mesh's own"},
		{subject: "stagebell.>", read: "mesh's own"},
		{subject: "", read: "not a subject"},
		{subject: "a..b", read: "not a subject"},
		{subject: "a.>.b", read: "not a subject"},
		{subject: "a 0\r\n\r\nPUB b", read: "not a subject"},
		{subject: strings.Repeat("a", 3000), read: "longer than"},
	} {
		if c.sent == "" {
			c.sent = c.read
		}
		wantError(t, c.subject, CheckAppSubject("shop", c.subject), c.sent)
		wantError(t, c.subject, CheckAppFilter("shop", c.subject), c.read)
	}
}

func TestAnApplicationsStreams(t *testing.T) {
	for stream, want := range map[string]string{
		"ORDERS": "", "shop_ORDERS": "", "KV_prices": "",
		"KV_shop_runs": "mesh's own", "shop_VALUES": "mesh's own", "stagebell_OUTBOX": "mesh's own", "$MQTT_msgs": "server's own",
		"": "not a stream", "a.b": "not a stream", "a b": "not a stream", "*": "not a stream",
	} {
		wantError(t, stream, CheckAppStream("shop", stream), want)
	}
}

func wantError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.40q: got %v, want %q", name, err, want)
	}
}
