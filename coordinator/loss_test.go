package coordinator_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/topology"
)

func TestAnArchiveThatHasLostSomethingIsNotServedUntilThatIsAccepted(t *testing.T) {
	for name, lose := range map[string]func(*rig) error{
		"a segment": func(r *rig) error {
			return must(r.js.Stream(r.ctx, topology.ArchiveStream(ns)))(r.t).DeleteMsg(r.ctx, 1)
		},
		"all": func(r *rig) error { return r.js.DeleteStream(r.ctx, topology.ArchiveStream(ns)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			leader := r.lead(gate + broom)
			r.start("broom", "lost")
			r.start("gate", "parked")
			note := strings.Repeat("n", 3000)
			r.check(r.Answer(r.ctx, client.Answer{Run: "parked", Context: map[string]any{"notes": note}}))
			r.count()
			r.trim()
			leader.Close()
			r.check(lose(r))

			r.index = t.TempDir()
			r.lead("")
			hasty := must(client.New(r.nc, client.Config{Patience: 2 * time.Second}))(t)
			_, errStart := hasty.Start(r.ctx, client.Start{Machine: "broom", ID: "lost", Input: "again"})
			for _, err := range []error{errStart, coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, io.Discard)} {
				if err == nil || !strings.Contains(err.Error(), "--accept-loss") {
					t.Errorf("got %v", err)
				}
			}

			r.acceptLoss = true
			r.standBy("") // the leader's index, with its gap, must not be the one that serves
			if n := r.count(); n != 1 {
				t.Errorf("%d runs are listed, and one is live", n)
			}
			r.publish(ns.Answer("parked", "verdict"), "go")
			r.wantOutput("parked", `1 ["`+note+`"]`)
			r.check(errors.Join(r.Purge(r.ctx, "parked"), r.AwaitErased(r.ctx), coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, io.Discard)))
			if holders := append(r.holders("parked"), r.holders(note)...); holders != nil {
				t.Errorf("a purged run is in %v", holders)
			}
		})
	}
}

// interrupted is a backup that calls a function once it has been checked, and is about to be loaded.
type interrupted struct {
	io.ReadSeeker
	seeks int
	by    func() error
}

func (f *interrupted) Seek(offset int64, whence int) (int64, error) {
	f.seeks++
	if f.seeks == 2 {
		if err := f.by(); err != nil {
			return 0, err
		}
	}
	return f.ReadSeeker.Seek(offset, whence)
}

func TestARestoreExcludesAnotherAndABackup(t *testing.T) {
	r := newRig(t)
	r.lead(gate)
	r.start("gate", "parked")
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	other := openRig(t)
	other.lead("")
	restore := func(meanwhile func() error) error {
		return coordinator.Restore(r.ctx, other.nc, coordinator.Config{}, &interrupted{ReadSeeker: bytes.NewReader(backup.Bytes()), by: meanwhile})
	}
	wantBusy := func(err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "restore is under way") {
			t.Errorf("got %v", err)
		}
	}
	cut := errors.New("cut short")
	err := restore(func() error {
		wantBusy(restore(func() error { return nil }))
		return cut
	})
	if !errors.Is(err, cut) {
		t.Fatal(err)
	}
	wantBusy(coordinator.Backup(r.ctx, other.nc, coordinator.Config{}, io.Discard))
	r.check(restore(func() error { return nil }))
	other.publish(ns.Answer("parked", "verdict"), "go")
	other.wantOutput("parked", "1 ")
}
