package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/stageworker"
)

// Order is what the desk keeps of an order.
type Order struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Cents  int    `json:"cents"`
}

// shop stands in for the shop's own systems. Each copy of this program has one to itself.
type shop struct {
	mu      sync.Mutex
	orders  map[string]Order
	closed  map[string]bool
	scans   map[string]int
	records map[string]string // by idempotency key
	ledger  []string
}

func newShop() *shop {
	s := &shop{orders: map[string]Order{}, closed: map[string]bool{}, scans: map[string]int{}, records: map[string]string{}}
	for _, order := range []Order{
		{"B-101", "packing", 4_250}, {"B-102", "delivered", 1_999}, {"B-103", "on its way", 8_900}, {"B-104", "packing", 249_000},
	} {
		s.orders[order.ID] = order
	}
	return s
}

var orderID = regexp.MustCompile(`B-\d+`)

func (s *shop) find(message string) (Order, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	order, found := s.orders[orderID.FindString(strings.ToUpper(message))]
	if !found {
		return order, stageworker.Final(errors.New("the message names no order of ours"))
	}
	if s.closed[order.ID] {
		order.Status = "closed"
	}
	return order, nil
}

func (s *shop) setClosed(order string, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed[order] = closed
}

// trackReturn is a courier whose parcels move one stop each time that it is asked.
func (s *shop) trackReturn(order string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	stops := []string{"label sent", "collected", "back at the shop"}
	s.scans[order]++
	return stops[min(s.scans[order], len(stops))-1]
}

// record enters something in the ledger once for each key, however often a stage is tried.
func (s *shop) record(key, kind, text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records[key] == "" {
		s.ledger = append(s.ledger, kind+": "+text)
		s.records[key] = kind + " " + strings.ToUpper(key[:6])
	}
	return s.records[key]
}

func (s *shop) pay(key string, cents int) (string, error) {
	if cents > 100_000 {
		return "", errors.New("the bank wants a signature for more than 1,000.00")
	}
	return s.record(key, "payment", fmt.Sprint(cents)), nil
}
