//go:build unix

package mesh

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/access"
	"github.com/stagebell/stagebell/machine"
)

func TestOnlyLoopbackIsListenedOnWithoutCredentials(t *testing.T) {
	for listen, open := range map[string]bool{
		"127.0.0.1:0": true, "[::1]:4333": true, "localhost:4333": true,
		":4333": false, "0.0.0.0:4333": false, "[::]:4333": false, "192.0.2.1:4333": false, "example.org:4333": false,
	} {
		if _, err := serverOptions(Config{Listen: listen}); open && err != nil || !open && !errors.Is(err, ErrNoCredentials) {
			t.Errorf("%s gave %v", listen, err)
		}
		if _, err := serverOptions(Config{Listen: listen, Access: "keys"}); err != nil {
			t.Errorf("%s with users gave %v", listen, err)
		}
	}
}

func TestAFileThatWouldLetAnyoneInIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                            "no user and no token",
		"authorization { users: [] }": "no user and no token",
		"authorization { user: ann }": "no password",
		"authorization { users: [{ user: ann, password: sesame }] }\nno_auth_user: ann": "no_auth_user",
		"accounts { other { users: [{ user: ann, password: sesame }] } }":               "named after the namespace",
		"authorization { user: ann, password: $sesame }":                                "line 1",
	} {
		file := filepath.Join(t.TempDir(), "users.conf")
		check(t, os.WriteFile(file, []byte(text), 0o600))
		_, err := Start(t.Context(), Config{Listen: "127.0.0.1:0", Access: file})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestRunsStayWhenCredentialsAreTurnedOnAndOff(t *testing.T) {
	keys, dir := t.TempDir(), t.TempDir()
	_, err := access.Update(keys, access.Change{})
	check(t, err)
	for i, users := range []string{"", keys, ""} {
		m, err := Start(t.Context(), Config{Dir: dir, Access: users})
		check(t, err)
		if key := m.Conn().Opts.Nkey; (key != "") != (users != "") { // by which the page knows to ask for a token
			t.Errorf("with %q, its own connection has the key %q", users, key)
		}
		if i == 0 {
			startRun(t, m)
		}
		_, err = m.Client().Show(t.Context(), "kept")
		check(t, errors.Join(err, m.Close()))
	}
}

func TestAStoreIsPrivateUnderALooseUmask(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	for folder, want := range map[string]fs.FileMode{"new": 0o700, "empty": 0o700, "shared": 0o777} {
		dir := filepath.Join(t.TempDir(), folder)
		switch folder {
		case "empty":
			check(t, os.Mkdir(dir, 0o777))
		case "shared":
			check(t, errors.Join(os.MkdirAll(filepath.Join(dir, "jetstream"), 0o777), os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600)))
		}
		m, err := Start(t.Context(), Config{Dir: dir})
		check(t, err)
		startRun(t, m)
		check(t, m.Close())
		check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && (path == dir && info.Mode().Perm() != want || path != dir && info.Mode()&0o077 != 0) {
				t.Errorf("%s has the mode %s", path, info.Mode())
			}
			return err
		}))
	}
}

func startRun(t *testing.T, m *Mesh) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "line.yaml")
	check(t, os.WriteFile(file, []byte("agents: [{ id: line, type: sequential, sub_agents: [mark] }]"), 0o600))
	set, findings := machine.Load(file)
	check(t, findings.Err())
	_, err := m.Client().Apply(t.Context(), set.Sources...)
	check(t, err)
	_, err = m.Client().Start(t.Context(), client.Start{Machine: "line", ID: "kept"})
	check(t, err)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
