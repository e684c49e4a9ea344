package gateway

import (
	"context"
	"fmt"
	"html"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

func TestRunsAreFilteredAndPaged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var want []string
	for i := range runsPerPage + 3 {
		want = append(want, r.start(client.Start{Machine: "count", ID: fmt.Sprint("n", i), Context: map[string]any{"left": 1}}).ID)
	}
	r.claim("asks", "500 Roof")
	r.claim("paid", "5 Tile")
	listed := func(path string) (ids []string) {
		for path != "" {
			body := r.get(path).expect(t, 200).body
			for _, row := range regexp.MustCompile(`<tr id="run\.(.*?)"`).FindAllStringSubmatch(body, -1) {
				ids = append(ids, row[1])
			}
			path = ""
			if strings.Contains(body, `rel="next"`) {
				path = html.UnescapeString(regexp.MustCompile(`href="([^"]*)" rel="next"`).FindStringSubmatch(body)[1])
			}
		}
		return ids
	}
	slices.Reverse(want)
	for path, want := range map[string][]string{
		"/?machine=count": want, "/?state=approve": {"asks"}, "/?machine=claim&status=completed": {"paid"}, "/?status=failed": nil,
	} {
		if got := listed(path); !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", path, got, want)
		}
	}
	r.get("/?machine=claim").expect(t, 200, "all 2 queued 0 running 0 waiting 1 failed 0 completed 1")
	r.get("/machines").expect(t, 200, "Machine Queued Running Waiting Failed Completed Cancelled", "count revision 1 0 0 53 0 0 0")
	r.get("/machines/count").expect(t, 200, "rest most time 53 ", "53 here", "of 10 recent runs")
	r.get("/?status=lost").expect(t, 400, `no status "lost"`)
	r.get("/?after=x").expect(t, 400, "cursor")
	r.get("/runs/none").expect(t, 404, `no run "none"`)
	r.get("/machines/clam").expect(t, 404, "did you mean claim")
}

func TestTheInputIsShown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(client.Start{Machine: "survey", ID: "short", Input: "A leak in the attic"})
	r.get("/runs/short").expect(t, 200, "input A leak in the attic")
	r.get("/inbox").expect(t, 200, "input A leak in the attic")

	long := strings.Repeat("drip ", schemas.PartBytes/2)
	r.start(client.Start{Machine: "survey", ID: "long", Input: long})
	r.get("/runs/long").expect(t, 200, "input drip drip", "Cut short")
	if got := r.get("/runs/long/raw/input").body; got != long {
		t.Errorf("the download has %d bytes, want %d", len(got), len(long))
	}

	r.start(client.Start{Machine: "survey", ID: "none"})
	if strings.Contains(r.get("/runs/none").body, `<dt>input`) {
		t.Error("a run with no input shows one")
	}
}

func TestARunWhoseAgentIsOutStillAsks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(client.Start{Machine: "count", Context: map[string]any{"left": 1}}) // it waits, but for no person
	r.start(client.Start{Machine: "survey", ID: "s1"})
	inbox := r.get("/inbox").expect(t, 200, "Inbox 1 ", "Add a photo of the damage.")
	r.get("/runs/s1").expect(t, 200, "running", "For report from surveyor", "no worker serves it")
	r.get("/workers").expect(t, 200, "surveyor 1 0 no worker")

	const photo = "\xff\xd8\r\n<html>"
	r.submit(inbox, "/runs/s1/answer", "@field.photo", photo, "field.urgent", "no").expect(t, 303)
	r.get("/inbox").expect(t, 200, "Nothing waits")
	r.get("/runs/s1").expect(t, 200, "photo by user upload", "urgent by user false")
	if got := r.get("/runs/s1/raw/context.photo").body; got != photo {
		t.Errorf("the photo is %q", got)
	}
}

func TestAFormDoesNotOutliveItsRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.claim("c1", "500 Roof")
	old := r.get("/runs/c1")
	r.submit(r.get("/runs/c1/cancel"), "/runs/c1/cancel").expect(t, 303)
	if run := must(r.Client().Wait(t.Context(), "c1")); run.Status != schemas.StatusCancelled {
		t.Fatalf("the run is %s", run.Status)
	}
	if err := r.Client().Purge(t.Context(), "c1"); err != nil {
		t.Fatal(err)
	}
	r.submit(old, "/runs/c1/answer", "field.comment", "Looks fine").expect(t, 404, "Looks fine")
	r.claim("c1", "90000 House") // the same id, and the same visit
	r.submit(old, "/runs/c1/answer", "field.verdict", "approve").expect(t, 409, "out of date")
}

func TestRetryAndFork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.shut.Store(true)
	r.claim("c1", "5 Tile")
	r.get("/runs/c1").expect(t, 200, "Error in pay", "the ledger is closed", "Retry…")
	r.shut.Store(false)
	retry := r.get("/runs/c1/retry")
	if refused := r.submit(retry, "/runs/c1/retry", "field.amount", "six").expect(t, 409, "takes a number"); !strings.Contains(refused.body, `value="six"`) {
		t.Error("what was typed is gone")
	}
	r.submit(retry, "/runs/c1/retry", "field.amount", "6", "field.summary", "").expect(t, 303)
	r.parked("c1")
	r.get("/runs/c1").expect(t, 200, "Paid 6", "summary by reader Tile", "repaired")

	fork := r.submit(r.get("/runs/c1/fork"), "/runs/c1/fork", "at", "vet", "id", "c2", "field.amount", "700").expect(t, 303)
	if run := r.parked("c2"); run.State != "approve" || fork.header.Get("Location") != "/runs/c2" {
		t.Errorf("the fork is in %s, and the page goes to %s", run.State, fork.header.Get("Location"))
	}
	r.get("/runs/c2").expect(t, 200, "forked from run c1", "Pay 700")
}

func TestAHeldRunIsCancelledAndItsStepsAreLeftOrUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.shut.Store(true)
	r.start(client.Start{Machine: "parcel", ID: "p1", Input: "5"})
	r.get("/runs/p1").expect(t, 200, "failed held", "Nothing has been undone", "Retry…", "Cancel…")
	cancel := r.get("/runs/p1/cancel")
	r.submit(cancel, "/runs/p1/cancel", "steps", "undo").expect(t, 303)
	r.get("/runs/p1").expect(t, 200, "running undoing", "It ends as cancelled")
	r.submit(cancel, "/runs/p1/cancel", "steps", "leave").expect(t, 303)
	r.get("/runs/p1").expect(t, 200, "These steps are not undone: pack", "Undo again…")
	r.submit(r.get("/runs/p1/undo"), "/runs/p1/undo").expect(t, 303)
	r.get("/runs/p1").expect(t, 200, "running undoing", "undoing again")
}

func TestLargeValuesAreCutAndDownloadWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	text := "<html>" + strings.Repeat("é", 600_000)
	checks := map[string]any{"note": text}
	r.start(client.Start{
		Machine: "claim", ID: "c1", Input: "5 " + text, Context: map[string]any{"checks": checks},
		Files: map[string]io.Reader{"receipt": strings.NewReader(text)},
	})
	if page := r.get("/runs/c1").expect(t, 200, "<html>ééé", "Cut short", "Too large to show.", "Download 1.1 MiB"); len(page.body) > 4*shownBytes {
		t.Errorf("the page has %d bytes", len(page.body))
	}
	for key, want := range map[string]string{"context.summary": text, "context.receipt": text, "context.checks": schemas.JSON(checks), "output": "Paid 5"} {
		raw := r.get("/runs/c1/raw/" + key)
		if raw.body != want || raw.header.Get("Content-Type") != "application/octet-stream" || raw.header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.HasPrefix(raw.header.Get("Content-Disposition"), "attachment") {
			t.Errorf("%s has %d bytes, want %d, with the headers %v", key, len(raw.body), len(want), raw.header)
		}
	}
	r.get("/runs/c1/raw/context.limit").expect(t, 404)
}

func TestALongHistoryIsReadFromItsEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	must(r.Client().Start(t.Context(), client.Start{Machine: "count", ID: "other", Context: map[string]any{"left": 200}}))
	r.start(client.Start{Machine: "count", ID: "long", Context: map[string]any{"left": 300}})
	all := must(collect(r.Client().History(t.Context(), "long")))
	for before := 1; before < len(all)+20; before += 17 {
		got := must(r.Client().Recent(t.Context(), schemas.RecentRequest{Run: "long", Before: before, Limit: 30}))
		end := min(before-1, len(all))
		if want := all[max(end-30, 0):end]; !slices.EqualFunc(got, want, func(a, b schemas.Event) bool { return a.Seq == b.Seq && a.Run == b.Run }) {
			t.Fatalf("before %d come %v, want %v", before, got, want)
		}
	}
	r.get("/runs/long").expect(t, 200, fmt.Sprintf("Events %d to %d. Earlier", len(all)-eventsPerPage+1, len(all)), "For go from an event")
	r.get("/runs/long?before=51").expect(t, 200, "Events 1 to 50. Newest")
}

func TestRefusedMessagesAreListed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.refuse("stagebell.input.clam", "<b>\xff")
	r.get("/refused").expect(t, 200, "stagebell.input.clam", "did you mean claim", "<b>\uFFFD")
}

// refuse publishes a message that cannot be applied, and returns once it has been refused.
func (r *rig) refuse(subject, body string) {
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	events := must(r.Client().Tail(ctx, ""))
	must(r.Conn().RequestWithContext(r.t.Context(), subject, []byte(body)))
	for e, err := range events {
		if err != nil || e.Type == schemas.EventRefused {
			return
		}
	}
}

func TestABrowserKeepsOnlyTheStaticFilesOfThisVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	page := r.get("/")
	script := regexp.MustCompile(`/static/page.js[^"]*`).FindString(page.body)
	for path, want := range map[string]string{"/": "no-store", script: "immutable", "/static/page.js?v=other": "no-store"} {
		if got := r.get(path).expect(t, 200).header.Get("Cache-Control"); !strings.HasSuffix(got, want) {
			t.Errorf("%s has %q, want %s", path, got, want)
		}
	}
}
