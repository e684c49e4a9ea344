// Package following has independent readers of server-sent events follow a run through the death of its coordinator: the
// npm package eventsource on the API, and Chromium on the public port.
package following
