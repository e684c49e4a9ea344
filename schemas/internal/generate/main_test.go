package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

const packageDir = "../.."

func TestSchemasAreCurrent(t *testing.T) {
	files, err := generate(packageDir)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(packageDir, name))
		if err != nil || !bytes.Equal(bytes.ReplaceAll(got, []byte("\r\n"), []byte("\n")), want) {
			t.Errorf("schemas/%s is stale or missing: run go generate ./schemas", name)
		}
	}
}

func TestMessagesMeetTheirSchemas(t *testing.T) {
	now := schemas.TimeOf(time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))
	text := schemas.Value{Inline: "text"}
	saved := schemas.Value{Ref: &schemas.Ref{ID: "a", Size: 9, Format: schemas.FormatBlob}}
	failure := &schemas.Error{Kind: schemas.KindTimeout, Message: "late"}
	samples := map[string]any{
		"start.schema.json": protocol.StartRequest{ID: "r", Given: protocol.Given{Context: schemas.Fields{"n": 1}}},
		"run.schema.json": schemas.Run{
			Status: schemas.StatusWaiting, Context: schemas.Fields{}, Started: now, Error: failure,
			Waiting: []schemas.Waiting{{From: schemas.FromUser, Since: now}},
		},
		"event.schema.json":  schemas.Event{Type: "shipped", Time: now, Index: new(0), Data: json.RawMessage(`[1]`)},
		"summon.schema.json": schemas.Summon{Time: now, Input: text, Context: map[string]schemas.Value{"scan": saved}},
		"write.schema.json":  protocol.Write{Op: protocol.OpPut, Output: &text, Bytes: []byte("x"), Error: failure},
		"reply.schema.json":  protocol.Reply{Verdict: protocol.VerdictLater, RetryMS: 5},
		"record.schema.json": stored.Record{Started: now, Input: saved, Calls: []stored.Call{{Callee: "a", Input: &text}}},
	}
	for _, d := range documents {
		if d.notation == inYAML {
			continue // packages machine and scenario check these against their files
		}
		t.Run(d.file, func(t *testing.T) {
			schema, err := jsonschema.NewCompiler().Compile(filepath.Join(packageDir, d.file))
			if err != nil {
				t.Fatal(err)
			}
			message, err := codec.Plain(samples[d.file])
			if d.notation == inMessagePack {
				err = codec.Unpack(codec.Pack(samples[d.file]), &message)
			}
			if err != nil {
				t.Fatal(err)
			}
			if err := schema.Validate(message); err != nil {
				t.Error(err)
			}
			message.(map[string]any)["unheardOf"] = true
			if schema.Validate(message) == nil {
				t.Error("the schema accepts an unknown key")
			}
		})
	}
}
