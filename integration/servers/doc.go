// Package servers tests the stagebell program on NATS servers that other people have set up: with limits,
// quotas and permissions, behind leaf nodes, and with or without syncing. A mesh works there, or says what to change.
package servers
