// Package api tests the HTTP API of real processes, as an application would use it, and who may use each door. It has
// only tests.
package api
