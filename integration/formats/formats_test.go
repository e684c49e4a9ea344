//go:build unix

package formats

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

func TestEveryReleasesStoreIsFinished(t *testing.T) {
	for version := 1; version <= stored.Format; version++ {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			s := finish(t, unpack(t, version))
			s.checkKeys(version)
			if told := strings.Contains(s.mesh.Servers[0].Log(), "migrated the store"); told != (version < stored.Format) {
				t.Errorf("whether the log tells of a migration is %t", told)
			}
		})
	}
}

// The queue is not in a backup, so each key is worked out anew. The runs go through the archive before they go on.
func TestEveryReleasesBackupIsFinished(t *testing.T) {
	for version := 1; version <= stored.Format; version++ {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			finishBackup(t, backupOf(version)).checkKeys(version)
		})
	}
}

func finishBackup(t *testing.T, file string) *scene {
	s := open(t, "new", t.TempDir())
	file, err := filepath.Abs(file)
	check(t, err)
	s.mesh.Stagebell("restore", file).Output(t)
	s.trim()
	s.finish()
	return s
}

// checkKeys holds that each call that a format's store has in its queue has come with the key that it has there.
func (s *scene) checkKeys(version int) {
	_, js := bare(s.t, unpack(s.t, version))
	queued := messages(s.t, js)[topology.SummonStream(ns)]
	if len(queued) < 4 {
		s.t.Errorf("the store has only %d open calls", len(queued))
	}
	for _, msg := range queued {
		var summon schemas.Summon
		check(s.t, codec.Unpack(msg.Data, &summon))
		if key, _ := s.keys.Load(summon.Run + " " + summon.Token); key != summon.Key {
			s.t.Errorf("the call to %s of run %s had the key %s, and now has %v", summon.Agent, summon.Run, summon.Key, key)
		}
	}
}

func finish(t *testing.T, dir string) *scene {
	s := open(t, "new", dir)
	s.finish()
	var refused []string
	for refusal, err := range s.Refused(s.ctx) {
		check(t, err)
		refused = append(refused, string(refusal.Body))
	}
	if len(refused) != 1 || refused[0] != "refused" {
		t.Errorf("these were refused: %q", refused)
	}
	return s
}

// finish applies no definitions, and relies on no timer being still to come, and on no event in the outbox.
func (s *scene) finish() {
	t := s.t
	_, err := s.Start(s.ctx, personStart) // the same start again is still known for the same
	check(t, err)
	s.answer("person", "verdict", "accept")
	s.answer("event", "over", "yes")
	s.answer("parent", "over", "yes")
	check(t, s.Retry(s.ctx, client.Retry{Run: "failed"}))
	rig.Await(t, "the start in the inbox", func() bool {
		_, err := s.Show(s.ctx, "inbox")
		return err == nil
	})
	s.checkEnded()
	if len(s.undone) != 1 || <-s.undone != "room:old" {
		t.Error("the saga must have undone only the room")
	}
	s.trim()
	s.checkEnded()
}

func (s *scene) checkEnded() {
	t := s.t
	for id, want := range map[string]string{
		"person":     fmt.Sprint("accept ", len(essay), " ", len(words)),
		"event":      `["applied","queued"]`,
		"timer":      "late",
		"in-time":    "answered",
		"agent":      "x:old:new",
		"fan-out":    "a:old b:old hold:new c:new d:new",
		"parent":     `heard ["child"]`,
		"failed":     "x:old:new",
		"ended":      "[]",
		"checkpoint": "monday=old [old]",
		"inbox":      "y:new:new",
	} {
		if run := s.wait(id); run.Output == nil || *run.Output != want {
			t.Errorf("want the output %q, got %s", want, codec.Cut(schemas.JSON(run), 2000))
		}
		seq := 0
		for e, err := range s.History(s.ctx, id) {
			seq++
			if err != nil || e.Seq != seq {
				t.Fatalf("event %d of run %s is %+v: %v", seq, id, e, err)
			}
		}
	}
	if run := s.wait("cancelled"); run.Status != schemas.StatusCancelled {
		t.Errorf("the cancelled run is %s", run.Status)
	}
	run := s.wait("undo")
	if run.Error == nil || run.Error.Message != "no seats" || run.Error.Uncompensated != nil {
		t.Errorf("the saga is %s", schemas.JSON(run))
	}

	person := s.wait("person")
	blob, _ := schemas.BlobOf(person.Context["scan"])
	content, err := io.ReadAll(s.OpenBlob(s.ctx, "person", blob))
	check(t, err)
	if string(content) != scan || person.Context["essay"] != essay || schemas.JSON(person.Context["words"]) != schemas.JSON(words) {
		t.Error("a large value has changed")
	}
}

// messages returns all that a server holds, by stream.
func messages(t *testing.T, js jetstream.JetStream) map[string][]*jetstream.RawStreamMsg {
	t.Helper()
	all, streams := map[string][]*jetstream.RawStreamMsg{}, js.ListStreams(t.Context())
	for info := range streams.Info() {
		stream, err := js.Stream(t.Context(), info.Config.Name)
		check(t, err)
		all[info.Config.Name] = nil
		for seq := info.State.FirstSeq; info.State.Msgs > 0 && seq <= info.State.LastSeq; seq++ {
			if msg, err := stream.GetMsg(t.Context(), seq); !errors.Is(err, jetstream.ErrMsgNotFound) {
				check(t, err)
				all[info.Config.Name] = append(all[info.Config.Name], msg)
			}
		}
	}
	check(t, streams.Err())
	return all
}

func TestEveryStoredMessageHasAVersion(t *testing.T) {
	_, js := bare(t, unpack(t, stored.Format))
	for stream, msgs := range messages(t, js) {
		if len(msgs) == 0 && stream != topology.OutboxStream(ns) { // whose messages expire
			t.Errorf("the archive has nothing in %s", stream)
		}
		for _, msg := range msgs {
			var saved struct {
				V int `json:"v"`
			}
			var err error
			isValue := stream == topology.ValueStream(ns) || stream == topology.RunStream(ns) && strings.Count(msg.Subject, ".") > 2
			switch {
			case stream == topology.InboxStream(ns), isValue && !strings.Contains(msg.Subject, "-journal-"):
				continue // users' own bytes, or part of what refers to them
			case msg.Subject == topology.Meta(ns, "format"):
				err = json.Unmarshal(msg.Data, &saved.V)
			case json.Valid(msg.Data):
				err = json.Unmarshal(msg.Data, &saved)
			default:
				err = codec.Unpack(msg.Data, &saved)
			}
			if err != nil || saved.V < 1 || saved.V > stored.Format {
				t.Errorf("%s has the version %d: %v", msg.Subject, saved.V, err)
			}
		}
	}
}

var newer = strconv.Itoa(stored.Format + 1)

func wantRefused(t *testing.T, command rig.Command) {
	t.Helper()
	if r := command.Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "use a newer stagebell") {
		t.Errorf("%q ended with %+v", command.Args, r)
	}
}

func TestANewerFolderIsRefusedUntouched(t *testing.T) {
	state := t.TempDir()
	dir := filepath.Join(state, "stagebell", "runs", "kept")
	check(t, os.CopyFS(dir, os.DirFS(unpack(t, stored.Format))))
	rig.Write(t, dir, "stagebell.format", newer+"\n")
	check(t, os.Remove(filepath.Join(dir, "stagebell.lock")))
	snapshot := func() map[string]string {
		files := map[string]string{}
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			check(t, err)
			if !info.IsDir() {
				files[path] = rig.Read(t, path)
			}
			files[path] += fmt.Sprint(info.Mode(), info.ModTime())
			return nil
		}))
		return files
	}
	before := snapshot()
	wantRefused(t, rig.Stagebell(t, "serve", "--listen", rig.Address(t), "--data", dir))
	run := rig.Stagebell(t, "run", "integration/formats/testdata/flows.yaml", "--machine", "timer", "--id", "kept")
	run.Env = []string{"XDG_STATE_HOME=" + state}
	wantRefused(t, run)
	if !maps.Equal(before, snapshot()) {
		t.Error("the store has changed")
	}
}

func TestANewerNamespaceIsRefusedUntouched(t *testing.T) {
	m, js := bare(t, unpack(t, stored.Format))
	meta, err := js.KeyValue(t.Context(), "stagebell_meta")
	check(t, err)
	_, err = meta.PutString(t.Context(), "format", newer)
	check(t, err)
	check(t, js.DeleteStream(t.Context(), topology.OutboxStream(ns))) // a later release may do without one of today's
	snapshot := func() string {
		settings := map[string]any{}
		for info := range js.ListStreams(t.Context()).Info() {
			settings[info.Config.Name] = []any{info.Config, info.Created, info.State.LastSeq}
		}
		return schemas.JSON(settings) + schemas.JSON(messages(t, js))
	}
	before := snapshot()
	wantRefused(t, m.Stagebell("serve", "--no-workers", "integration/formats/testdata/flows.yaml"))
	if before != snapshot() {
		t.Error("the namespace has changed")
	}
}
