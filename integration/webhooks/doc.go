// Package webhooks tests the hooks of a real `stagebell serve`, against the senders' own libraries and with bad
// requests. It has only tests.
package webhooks
