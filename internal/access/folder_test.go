package access

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func update(t *testing.T, dir string, change Change) map[string]User {
	t.Helper()
	list, err := Update(dir, change)
	if err != nil {
		t.Fatal(err)
	}
	users := map[string]User{}
	for _, u := range list {
		users[u.Name] = u
	}
	return users
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestKeysLastUntilTheyAreRemoved(t *testing.T) {
	dir := t.TempDir()
	first := update(t, dir, Change{Add: []User{NewUser(Worker, "w", "a")}, Routes: []string{"node:6222"}})
	cluster, seed := read(t, dir, ClusterFile), read(t, dir, "operator.nk")
	if err := os.Remove(filepath.Join(dir, "approver.nk")); err != nil { // handed to its user
		t.Fatal(err)
	}
	second := update(t, dir, Change{
		Add: []User{NewUser(Worker, "w", "b", "a.x"), NewUser(Observer, "")}, Remove: []string{"observer", "submitter"}, Routes: []string{"node:6222"},
	})
	for name, u := range first {
		kept := name != "observer" && name != "submitter"
		if (second[name].Key == u.Key) != kept || strings.Contains(read(t, dir, ServerFile), u.Key) != kept {
			t.Errorf("the key of %s was %s, and is %q", name, u.Key, second[name].Key)
		}
	}
	if got := second["worker-w"].Agents; !slices.Equal(got, []string{"a.x", "b"}) {
		t.Errorf("the worker has the agents %q", got)
	}
	if read(t, dir, ClusterFile) != cluster || read(t, dir, "operator.nk") != seed {
		t.Error("the routes' password or the operator's seed has changed")
	}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s: %v, %v", file.Name(), info, err)
		}
	}
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	dir := t.TempDir()
	update(t, dir, Change{Add: []User{NewUser(Worker, "w", "a")}})
	before := read(t, dir, ServerFile) + read(t, dir, rosterFile) + read(t, dir, "observer.nk")
	for want, change := range map[string]Change{
		"holds '*'":    {Add: []User{NewUser(Worker, "all", "*")}, Remove: []string{"observer"}},
		"holds '.'":    {Add: []User{NewUser(Submitter, "../up")}},
		"only in case": {Add: []User{NewUser(Worker, "W", "b")}},
		"no user":      {Remove: []string{"nobody"}},
		"not blue":     {Namespace: "blue"},
		"HOST:PORT":    {Routes: []string{"nats://node:6222"}},
	} {
		if _, err := Update(dir, change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", change, err, want)
		}
	}
	if read(t, dir, ServerFile)+read(t, dir, rosterFile)+read(t, dir, "observer.nk") != before {
		t.Error("the folder has changed")
	}
}
