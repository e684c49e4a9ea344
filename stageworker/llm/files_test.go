package llm_test

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/host"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

var (
	photo   = pngOf(30, 20)
	invoice = "%PDF-1.4\n1 0 obj <</Type /Page>> endobj\n" + strings.Repeat("\xff\x00", 400_000)
)

func pngOf(width, height int) string {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, height)))
	return data.String()
}

// reading has a state with these keys, and an agent with those.
func reading(state, agent string) string {
	return `fsm:
  name: reading
  initialState: read
  context: { front: { type: blob, input: true, private: true }, back: { type: blob, input: true }, sum: { type: int } }
  states:
    read: { ` + state + `, transitions: [{ toState: done }] }
    done: { terminal: true }
---
` + agent
}

const readBoth = "call: aide, input: Read them., attach: [front, back]"

// files takes a field, a file's name and its content, again and again.
func files(triples ...string) map[string]io.Reader {
	all := map[string]io.Reader{}
	for i := 0; i < len(triples); i += 3 {
		all[triples[i]] = upload.Labelled{Reader: strings.NewReader(triples[i+2]), Label: protocol.Label{Name: triples[i+1]}}
	}
	return all
}

func (r *rig) read(triples ...string) *schemas.Run {
	r.t.Helper()
	return r.wait(r.start(client.Start{Machine: "reading", Thread: "t", Files: files(triples...)}))
}

func wantFiles(t *testing.T, got []model.File, want ...string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("there are %d files, want %d", len(got), len(want))
	}
	for i, f := range got {
		if string(f.Data) != want[i] {
			t.Errorf("file %d has %d other bytes, as %s", i, len(f.Data), f.MediaType)
		}
	}
}

// eachAPI gives a test the entry of an agent with more keys, on one API after the other.
func eachAPI(t *testing.T, replies []fake.Reply, test func(t *testing.T, r *rig, entry func(keys string) string)) {
	for _, format := range fake.Formats {
		t.Run(string(format), func(t *testing.T) {
			r := script(t, replies...)
			spec := schemas.JSON(entryOf(r.server, format))
			test(t, r, func(keys string) string { return strings.Replace(aide(keys), "MODEL", spec, 1) })
		})
	}
}

func TestAnImageAndAPDFReachEachAPI(t *testing.T) {
	eachAPI(t, []fake.Reply{calls("scan", "{}", "ghost", "{}"), calls("ghost", "{}"), says("done")}, func(t *testing.T, r *rig, entry func(string) string) {
		second := pngOf(7, 7)
		r.functions = append(r.functions, tool.Func("scan", "", func(context.Context, struct{}) ([]model.File, error) {
			return []model.File{{Name: "page.png", Data: []byte(second)}, {Data: []byte(invoice)}, {Name: "a.zip", Data: []byte("PK\x03\x04")}}, nil
		}))
		r.serve(reading(readBoth, entry("tools: [{ name: scan, type: function, function: scan }]")))
		// A name may lie.
		r.wantOutput(r.read("front", "photo.jpg", photo, "back", "March", invoice), "done")
		for i, request := range r.requests(3) {
			wantFiles(t, request.Messages[0].Files, photo, invoice)
			wantIn(t, request.Messages[0].Text, "Read them.", "front: photo.jpg", "back: March")
			if i > 0 {
				results := request.Messages[2]
				wantFiles(t, append(results.Files, results.Results[0].Files...), second, invoice)
				wantResults(t, results, "[a.zip, of no stated type, 4 bytes, not shown: it is not a PNG", "ghost")
			}
		}
	})
}

func TestFilesOutlastAWorkerByTheirReferences(t *testing.T) {
	held := make(chan struct{})
	arrived := make(chan struct{})
	replies := []fake.Reply{calls("scan", "{}"), {Text: "so", Hold: held}, says("done")}
	var r *rig
	r = newRig(t, fake.Func(t, func(*fake.Request) fake.Reply {
		n := len(r.server.Requests())
		if n == 2 {
			close(arrived)
		}
		return replies[n-1]
	}))
	scans := 0
	yaml := reading(readBoth, aide("tools: ["+r.tool("scan", func(_ context.Context, call tool.Call) (string, error) {
		scans++
		return "scanned", call.Attach(model.File{Data: []byte(invoice)})
	})+"]"))
	id := r.serve(yaml).start(client.Start{Machine: "reading", Files: files("back", "a.pdf", invoice)})
	<-arrived
	r.wantOutput(r.serve(yaml).wait(id), "done")
	last := r.requests(3)[2]
	wantFiles(t, last.Messages[0].Files, invoice)
	wantFiles(t, last.Last().Results[0].Files, invoice)
	wantIn(t, last.Messages[0].Text, "No file was given as front.")
	if stored := schemas.JSON(last.Messages); scans != 1 || len(stored) > 2000 {
		t.Errorf("the tool ran %d times, and the messages are stored as %d bytes", scans, len(stored))
	}
}

func TestAFileThatTheModelCannotTakeIsRefusedBeforeAnyRequest(t *testing.T) {
	r := script(t).serve(reading(readBoth+", retry: { attempts: 2 }", aide("")))
	for name, c := range map[string]struct{ content, want string }{
		"books.zip":  {"PK\x03\x04\x00\x00", "is not a PNG, JPEG, GIF or WebP image, or a PDF, nor text"},
		"login.pdf":  {"<html>Please sign in</html>", "(application/pdf) is not a PNG"},
		"latin1.txt": {"caf\xe9", "nor text in UTF-8"},
		"large.png":  {photo + strings.Repeat("x", 5<<20), "an image may have 5 MiB"},
		"wide.png":   {pngOf(8001, 1), "8001 by 1 pixels"},
		"large.txt":  {strings.Repeat("x", 4<<20+1), "may have 4 MiB"},
	} {
		run := r.read("back", name, c.content)
		r.wantError(run, schemas.KindFailed, c.want)
		wantIn(t, run.Error.Message, "field back: "+name)
		if retried := r.events(run.ID, schemas.EventRetrying); len(retried) > 0 {
			t.Errorf("%s was tried again", name)
		}
	}
	r.requests(0)
}

func TestAnEmptyFileIsRefusedByName(t *testing.T) {
	r := script(t).serve(reading(readBoth, aide("")))
	_, err := r.Client().Start(r.ctx, client.Start{Machine: "reading", Files: files("back", "scan.pdf", "")})
	wantIn(t, fmt.Sprint(err), "field back", "scan.pdf is empty")
	r.requests(0)
}

func TestATextFileIsReadOutUnderTheGuardrails(t *testing.T) {
	r := script(t, says("done")).serve(reading(readBoth, aide(`guardrails: { input: [{ redact: '\d{4}' }] }`)))
	r.wantOutput(r.read("front", "pin-4711.csv", "\ufeffpin\n4711", "back", "wide.txt", "\xff\xfeh\x00\xe9\x00"), "done")
	wantIn(t, r.requests(1)[0].Last().Text, ".csv, which reads:\npin\n", "reads:\nhé", "!4711")
}

func TestAToolsFileDoesNotPassGuardrailsThatCannotReadIt(t *testing.T) {
	r := script(t, calls("scan", "{}"), says("done"))
	r.react("guardrails: { input: [{ deny: secret }] }, tools: [" + r.tool("scan", func(_ context.Context, call tool.Call) (string, error) {
		return "", call.Attach(model.File{Data: []byte(photo)})
	}) + "]")
	r.wantOutput(r.run("aide", "go"), "done")
	wantIn(t, string(r.requests(2)[1].Body), "guardrails cannot read it", "!base64")
}

func TestAModelThatReadsOnlyTextIsToldOfAToolsFile(t *testing.T) {
	r := script(t, calls("scan", "{}"), fake.Failure(500, "server_error", "image input is not supported"), says("done"))
	r.react("tools: [" + r.tool("scan", func(_ context.Context, call tool.Call) (string, error) {
		return "scanned", call.Attach(model.File{Name: "a.png", Data: []byte(photo)})
	}) + "]")
	r.wantOutput(r.run("aide", "go"), "done")
	wantIn(t, string(r.requests(3)[2].Body), "scanned", "a.png", "this model does not take it", "!base64")
}

func TestARetryTakesTheFileThatWasRefusedOutOfTheConversation(t *testing.T) {
	r := script(t, fake.Failure(400, "invalid_request_error", "Could not process image"), says("done")).serve(reading(readBoth, aide("")))
	run := r.read("back", "a.png", photo[:40])
	r.wantError(run, schemas.KindFailed, "Could not process image")
	if err := r.Client().Retry(r.ctx, client.Retry{Run: run.ID, Files: files("back", "a.png", photo)}); err != nil {
		t.Fatal(err)
	}
	r.wantOutput(r.wait(run.ID), "done")
	var sent []model.File
	for _, m := range r.requests(2)[1].Messages {
		sent = append(sent, m.Files...)
	}
	wantFiles(t, sent, photo)
}

func TestAttachGoesWithEveryKindOfCall(t *testing.T) {
	const presets = `agents:
  - { id: aide, type: react, model: MODEL }
  - { id: twice, type: sequential, sub_agents: [aide, aide] }
  - { id: boss, type: supervisor, model: MODEL, sub_agents: [aide] }`
	for state, requests := range map[string]int{
		`call: aide, forEach: "[1, 2]"`:                    2,
		"call: aide, loop: { max: 2 }":                     2,
		"parallel: [{ call: aide }, { call: twice }]":      3,
		"requires: [{ name: sum, from: { agent: aide } }]": 1,
		"call: boss": 1,
		"parallel: [{ call: aide, attach: [front] }]": 1,
	} {
		t.Run(state, func(t *testing.T) {
			keys := state + ", attach: [front]"
			if strings.Contains(state, "attach") { // a branch's own takes the place of the state's
				keys = state + ", attach: [back]"
			}
			r := newRig(t, fake.Func(t, func(request *fake.Request) fake.Reply {
				if strings.Contains(request.Last().Text, "YOUR FIELDS") {
					return writes("sum", "7")
				}
				return says("7")
			}))
			if run := r.serve(reading(keys, presets)).read("front", "a.png", photo, "back", "b.pdf", invoice); run.Status != schemas.StatusCompleted {
				t.Fatal(run.Error)
			}
			for _, request := range r.requests(requests) {
				wantFiles(t, request.Messages[0].Files, photo)
			}
		})
	}
}

func TestAThreadRemembersAFileForAsLongAsItsRunIsKept(t *testing.T) {
	r := script(t, says("one"), says("two"), fake.Failure(400, "", "This model takes no image."), says("three"), says("four"))
	r.serve(reading(readBoth, aide("memory: { type: kv }")))
	first := r.read("front", "a.png", photo, "back", "b.pdf", invoice)
	r.wantOutput(r.read(), "two")
	wantFiles(t, r.requests(2)[1].Messages[0].Files, photo, invoice)

	r.wantOutput(r.read(), "three")
	wantIn(t, string(r.requests(4)[3].Body), "a.png, image/png", "does not take it", "!base64")

	if err := r.Client().Purge(r.ctx, first.ID); err != nil {
		t.Fatal(err)
	}
	r.wantOutput(r.read(), "four")
	wantIn(t, string(r.requests(5)[4].Body), "b.pdf, application/pdf", "no longer kept", "!base64")
}

func TestAWorkerReadsNoValueOfAnotherThread(t *testing.T) {
	r := script(t, says("done")).serve(reading(readBoth, aide("")))
	first := r.read("back", "b.pdf", invoice)
	blob, _ := schemas.BlobOf(first.Context["back"])
	r.Apply("fsm: { name: prying, initialState: a, states: { a: { call: pry, transitions: [{ toState: b }] }, b: { terminal: true } } }")
	r.Handle("pry", stageworker.Text(func(ctx context.Context, _ string) (string, error) {
		data, err := host.KeeperOf(ctx).Kept(first.ID, schemas.Ref{ID: blob.Ref, Size: blob.Size})
		return fmt.Sprint(string(data) == invoice, " ", err), nil
	}))
	for thread, want := range map[string]string{"t": "true <nil>", "other": "false no such stored value", "": "false no such stored value"} {
		r.wantOutput(r.wait(r.start(client.Start{Machine: "prying", Thread: thread})), want)
	}
}

func TestEachKindOfToolGivesItsFiles(t *testing.T) {
	sh, path := natstest.Program(t, "sh"), filepath.Join(t.TempDir(), "photo")
	if err := os.WriteFile(path, []byte(photo), 0o600); err != nil {
		t.Fatal(err)
	}
	camera := mcp.NewServer(&mcp.Implementation{Name: "camera"}, nil)
	mcp.AddTool(camera, &mcp.Tool{Name: "shoot"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{
			&mcp.TextContent{Text: "Taken."}, &mcp.ImageContent{MIMEType: "image/jpeg", Data: []byte(photo)},
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "file:///a.pdf", Blob: []byte(invoice)}},
		}}, nil, nil
	})
	routes := http.NewServeMux()
	routes.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return camera }, nil))
	routes.HandleFunc("/b.pdf", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, invoice) })
	site := httptest.NewServer(routes)
	t.Cleanup(site.Close)

	replies := []fake.Reply{calls("camera__shoot", "{}", "browse", `{"url":"`+site.URL+`/b.pdf"}`, "show", "{}"), says("done")}
	eachAPI(t, replies, func(t *testing.T, r *rig, entry func(string) string) {
		r.serve(entry(fmt.Sprintf(`tools: [{ name: camera, type: mcp, url: "%s/mcp" }, { name: browse, type: function, function: web.fetch, allow: [127.0.0.1] },
  { name: show, type: command, command: [%q, -c, 'cat "$0"', %q] }]`, site.URL, sh, path)))
		r.wantOutput(r.run("aide", "go"), "done")
		messages := r.requests(2)[1].Messages[2:]
		wantResults(t, messages[0], "Taken.\n[image, image/png", "[b.pdf, application/pdf", "image/png")
		var sent []model.File
		for _, m := range messages {
			for _, result := range m.Results {
				sent = append(sent, result.Files...)
			}
			sent = append(sent, m.Files...)
		}
		wantFiles(t, sent, photo, invoice, invoice, photo)
	})
}

func TestARetryWithAnotherFileBeginsAPresetAnew(t *testing.T) {
	r := script(t, says("one"), fake.Failure(400, "", "No."), says("one"), says("two"))
	r.serve(reading("call: twice, attach: [back]", "agents: [{ id: aide, type: react, model: MODEL }, { id: twice, type: sequential, sub_agents: [aide, aide] }]"))
	run := r.read("back", "a.png", photo)
	if err := r.Client().Retry(r.ctx, client.Retry{Run: run.ID, Files: files("back", "b.pdf", invoice)}); err != nil {
		t.Fatal(err)
	}
	r.wantOutput(r.wait(run.ID), "two")
	for _, request := range r.requests(4)[2:] {
		wantFiles(t, request.Last().Files, invoice)
	}
}

func TestAttachOnAMachineOfAnotherFileFailsTheCall(t *testing.T) {
	r := script(t)
	r.Apply("fsm: { name: inner, initialState: a, states: { a: { terminal: true } } }")
	r.serve(reading("call: inner, attach: [back]", aide("")))
	r.wantError(r.read("back", "a.png", photo), schemas.KindFailed, "inner is a machine")
}
