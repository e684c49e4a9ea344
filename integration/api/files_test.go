//go:build unix

package api

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

// The name is read in a child, which gets the blob from inside a list.
const labels = `
fsm:
  name: label
  initialState: get
  context: { scan: { type: blob, input: true } }
  states:
    get: { requires: [{ name: scan, from: user, keep: true }], transitions: [{ toState: pass }] }
    pass: { call: inner, forEach: "[context.scan]", with: { doc: "{{ item }}" }, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: inner
  initialState: done
  context: { doc: { type: blob, input: true } }
  states:
    done: { terminal: true, output: "{{ context.doc.name }}|{{ context.doc.mediaType }}" }
`

func TestABlobKeepsItsNameAndTypeThroughEveryWayIn(t *testing.T) {
	t.Parallel()
	s, dir := open(t), t.TempDir()
	s.Stagebell("apply", rig.Write(t, dir, "label.yaml", labels)).Output(t)
	small, large := rig.Write(t, dir, "März.pdf", "%PDF-\xff"), rig.Write(t, dir, "scan", "\x89PNG\r\n\x1a\n"+noise(2<<20))
	want := func(way, id, label string) {
		t.Helper()
		if got := strings.TrimSpace(s.Stagebell("wait", id).Output(t)); got != label {
			t.Errorf("%s: got %q, want %q", way, got, label)
		}
	}
	part := func(headers string) string { return "--b\r\nContent-Disposition: form-data; " + headers + "\r\n" }
	post := func(path string, parts ...string) reply {
		return s.do("POST "+path, strings.Join(parts, "")+"--b--\r\n", "Content-Type", "multipart/form-data; boundary=b")
	}

	s.Stagebell("start", "label", "--id", "cli", "--file", "scan="+small).Output(t)
	want("--file", "cli", "März.pdf|application/pdf")

	piped := s.Stagebell("start", "label", "--id", "piped", "--file", "scan=-")
	piped.Stdin = "text"
	piped.Output(t)
	want("standard input", "piped", "|")

	file := must(os.Open(large))(t)
	defer file.Close()
	ctx, c := s.Client()
	must(c.Start(ctx, client.Start{Machine: "label", ID: "go", Files: map[string]io.Reader{"scan": file}}))(t)
	want("Go", "go", "scan|image/png")

	scan := part(`name="scan"; filename="C:\\Users\\a` + "\u202e" + `b.heic"` + "\r\nContent-Type: Image/HEIC; q=1\r\n\r\nbytes")
	run := func(id string) string {
		return part(fmt.Sprintf("name=\"run\"\r\n\r\n{\"machine\": \"label\", \"id\": %q}", id))
	}
	post("/v1/runs", scan, run("before")).want(201)
	want("a part before the JSON", "before", "ab.heic|image/heic")
	post("/v1/runs", run("after"), scan).want(201)
	want("a part after it", "after", "ab.heic|image/heic")
	if got := s.do("GET /v1/runs/after/fields/scan", "").header.Get("Content-Disposition"); got != "attachment; filename=ab.heic" {
		t.Errorf("it is downloaded as %s", got)
	}

	for i, row := range [][2]string{
		{`filename="a 7%22 %22plate%22%0D%0A at 5%20%.txt"`, `a 7" "plate" at 5%20%.txt`}, // as browsers, fetch, curl and httpx write it
		{`filename="a 7\" plate.txt"`, `a 7" plate.txt`},
		{`filename*=UTF-8''a%2522b%22.txt`, `a%22b".txt`},
	} {
		id := fmt.Sprint("quoted-", i)
		post("/v1/runs", run(id), part(`name="scan"; `+row[0]+"\r\n\r\nbytes")).want(201)
		want(row[0], id, row[1]+"|text/plain")
	}

	s.do("POST /v1/runs?wait=1m", `{"machine": "label", "id": "page"}`).is(201, "waiting in get")
	page := s.do("GET /runs/page", "").want(200).body
	form := []string{part(`name="` + regexp.MustCompile(`type="file" name="(.*?)"`).FindStringSubmatch(page)[1] + `"; filename="a%22.gif"` + "\r\n\r\nGIF89a")}
	for _, input := range regexp.MustCompile(`type="hidden" name="(\w+)" value="(.*?)"`).FindAllStringSubmatch(page, -1) {
		form = append(form, part(`name="`+input[1]+"\"\r\n\r\n"+input[2]))
	}
	post("/runs/page/answer", form...).want(303)
	want("the page", "page", `a".gif|image/gif`)

	if got := s.Stagebell("batch", "label", rig.Write(t, dir, "rows.csv", "scan\n"+filepath.Base(small))).Output(t); !strings.Contains(got, "März.pdf|application/pdf") {
		t.Errorf("a batch gives %s", got)
	}
}
