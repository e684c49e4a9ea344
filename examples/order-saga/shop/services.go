package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

// request has the keys of all requests but those that undo, which need only their header Undo-Key.
type request struct {
	Order, Cents int
	Item, Town   string
}

// openWarehouse serves warehouse.reserve, .release, .ship and .recall. It has no samovar, and no way to Atlantis.
func openWarehouse(nc *nats.Conn, books *ledger) error {
	_, err := micro.AddService(nc, micro.Config{Name: "warehouse", Version: "1.0.0", Endpoint: &micro.EndpointConfig{
		Subject: "warehouse.*",
		Handler: micro.HandlerFunc(func(m micro.Request) {
			// A reply that cannot be sent is asked for again.
			if reply, refusal := warehouse(books, m); refusal != "" {
				_ = m.Error(refusal, "the warehouse refuses", nil)
			} else {
				_ = m.Respond(reply)
			}
		}),
	}})
	return err
}

func warehouse(books *ledger, m micro.Request) (reply []byte, refusal string) {
	var r request
	key, undone := m.Headers().Get("Idempotency-Key"), m.Headers().Get("Undo-Key")
	switch {
	case m.Subject() == "warehouse.release" && undone != "":
		return books.undo(undone, "released", "the stock"), ""
	case m.Subject() == "warehouse.recall" && undone != "":
		return books.undo(undone, "recalled", "the parcel"), ""
	case json.Unmarshal(m.Data(), &r) != nil || key == "":
		return nil, "400"
	case r.Item == "samovar":
		return nil, "sold_out"
	case r.Town == "Atlantis":
		return nil, "no_route"
	case m.Subject() == "warehouse.reserve":
		return books.do(key, r.Order, "reserved", r.Item), ""
	case m.Subject() == "warehouse.ship":
		return books.do(key, r.Order, "shipped", "to "+r.Town), ""
	}
	return nil, "404"
}

// bank serves /charges and /refunds. It declines over 50,000 cents, and is down while the file bank.down is there.
func bank(books *ledger) http.HandlerFunc {
	return func(w http.ResponseWriter, m *http.Request) {
		var r request
		key, undone := m.Header.Get("Idempotency-Key"), m.Header.Get("Undo-Key")
		switch {
		case books.has("bank.down"):
			http.Error(w, "the bank is down", http.StatusServiceUnavailable)
		case m.URL.Path == "/refunds" && undone != "":
			_, _ = w.Write(books.undo(undone, "refunded", "in full"))
		case json.NewDecoder(m.Body).Decode(&r) != nil || key == "":
			http.Error(w, "send JSON, with an Idempotency-Key", http.StatusBadRequest)
		case r.Cents > 50_000:
			http.Error(w, "over the card's limit", http.StatusPaymentRequired)
		case m.URL.Path == "/charges":
			_, _ = w.Write(books.do(key, r.Order, "charged", fmt.Sprint(r.Cents, " cents")))
		default:
			http.NotFound(w, m)
		}
	}
}
