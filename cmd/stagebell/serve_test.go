package main

import "testing"

func TestOnlyLoopbackIsListenedOn(t *testing.T) {
	for listen, allowed := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:4333": true, "localhost:4333": true,
		":4333": false, "0.0.0.0:4333": false, "[::]:4333": false, "192.0.2.1:4333": false, "example.org:4333": false, "4333": false,
	} {
		if err := checkLoopback(listen); (err == nil) != allowed {
			t.Errorf("--listen %s gave %v", listen, err)
		}
	}
}
