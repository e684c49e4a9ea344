package main

import (
	"strings"
	"testing"
)

func TestEveryKindOfMessage(t *testing.T) {
	for _, test := range []struct {
		message, path, reply, closed string
		ledger                       int
	}{
		{"Where is b-103?", "classify find-order done", "Order B-103 is on its way.", "", 0},
		{"What are your hours?", "classify faq done", "nine to six", "", 0},
		{"Do you sell tandems?", "classify faq escalate answered", "from a person", "", 0},
		{"Refund B-101 please", "classify find-order refund done", "refunded 42.50 for order B-101", "B-101", 1},
		{"I want to return B-102", "classify find-order await-return refund done", "refunded 19.99", "B-102", 1},
		{"Refund B-103", "classify find-order escalate answered", "from a person", "", 0},
		{"Refund B-104", "classify find-order refund escalate answered", "from a person", "", 0},
		{"Refund my bell", "classify find-order escalate answered", "from a person", "", 0},
		{"The frame is scratched", "classify complaint apologise", "We are sorry. Your complaint is case ", "", 2},
		{"Broken again!!", "classify complaint escalate answered", "from a person", "", 2},
	} {
		t.Run(test.message, func(t *testing.T) {
			t.Parallel()
			shop := newShop()
			d := newDesk(shop)
			for _, finding := range d.Check() {
				t.Error(finding)
			}
			result, err := d.Run(t.Context(), test.message, d.reply.Of("from a person"))
			if err != nil {
				t.Fatal(err)
			}
			if path := strings.Join(result.Run.Path, " "); path != test.path || !strings.Contains(result.Output, test.reply) {
				t.Errorf("it went %q and said %q, want %q and %q", path, result.Output, test.path, test.reply)
			}
			for id := range shop.orders {
				if shop.closed[id] != (id == test.closed) {
					t.Errorf("order %s: closed is %t", id, shop.closed[id])
				}
			}
			if len(shop.ledger) != test.ledger {
				t.Errorf("the ledger has %q, want %d entries", shop.ledger, test.ledger)
			}
		})
	}
}

func TestPictures(t *testing.T) {
	for name, label := range map[string]string{"desk": "if-delivered()", "refund": "close-order"} {
		if picture, err := newDesk(newShop()).draw(name); err != nil || !strings.Contains(picture, label) {
			t.Errorf("the picture of %s lacks %q: %v", name, label, err)
		}
	}
}
