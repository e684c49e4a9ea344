//go:build unix

package install

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
)

var install = flag.Bool("install", false, "build and install the last commit, which takes minutes")

const (
	module = "github.com/stagebell/stagebell"
	tag    = "v0.99.0" // only the scratch clone has it
)

// stranger has a tagged clone, which stands for the module's repository, and a module cache that is filled
// from the user's own. Nothing that it runs reaches the network.
type stranger struct {
	clone string
	env   []string
}

func newStranger(t *testing.T) stranger {
	natstest.Program(t, "git")
	s := stranger{clone: t.TempDir()}
	s.env = []string{
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + s.clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPROXY=file://" + rig.Go(t, "env", "GOMODCACHE") + "/cache/download", "GONOPROXY=" + module, "GOSUMDB=off",
		"GOMODCACHE=" + t.TempDir(), "GOWORK=off", "XDG_STATE_HOME=" + t.TempDir(),
		// As in `make dist`, so that the three builds share what they compile.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
	}
	s.run(t, s.clone, "git", "clone", "--quiet", rig.Root(t), ".")
	s.run(t, s.clone, "git", "tag", tag)
	return s
}

// run returns a program's standard output. Unlike a [rig.Command], it may take any time.
func (s stranger) run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

var fenced = regexp.MustCompile("(?ms)^```\\w*\n(.*?)^```$")

// try has a binary give its version, and run the first example of the README in a folder.
func (s stranger) try(t *testing.T, binary, dir string) {
	t.Helper()
	if got := s.run(t, dir, binary, "version"); !strings.HasPrefix(got, "stagebell "+tag+" ") {
		t.Errorf("its version is %q", got)
	}
	blocks := fenced.FindAllStringSubmatch(rig.Read(t, filepath.Join(dir, "README.md")), 2)
	args, found := strings.CutPrefix(blocks[0][1], "go run ./cmd/stagebell ")
	if !found {
		t.Fatalf("the README begins with %q", args)
	}
	if got := s.run(t, dir, "sh", "-c", `"$0" `+args, binary); got != blocks[1][1] {
		t.Errorf("it prints\n%s\nand the README shows\n%s", got, blocks[1][1])
	}
}

func TestInstalling(t *testing.T) {
	if !*install {
		t.Skip("run make install-test")
	}
	s := newStranger(t)

	t.Run("from an archive", func(t *testing.T) {
		dist, home := t.TempDir(), t.TempDir()
		name := "stagebell-" + tag + "-" + runtime.GOOS + "-" + runtime.GOARCH
		s.run(t, s.clone, natstest.Program(t, "make"), "dist", "DIST="+dist, "VERSION="+tag, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
		s.run(t, dist, "shasum", "--check", "SHA256SUMS")
		s.run(t, home, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
		s.try(t, filepath.Join(home, name, "stagebell"), filepath.Join(home, name))
	})

	t.Run("with go install", func(t *testing.T) {
		bin := t.TempDir()
		s.run(t, bin, "env", "GOBIN="+bin, "go", "install", module+"/cmd/stagebell@"+tag)
		s.try(t, filepath.Join(bin, "stagebell"), s.clone)
	})

	t.Run("as a dependency", func(t *testing.T) {
		dir := t.TempDir()
		if err := os.CopyFS(dir, os.DirFS("testdata/consumer")); err != nil {
			t.Fatal(err)
		}
		s.run(t, dir, "go", "mod", "init", "example.com/consumer")
		s.run(t, dir, "go", "get", module+"/workflow@"+tag, module+"/stageworker@"+tag, module+"/mesh/meshtest@"+tag)
		if got := s.run(t, dir, "go", "test", "-v"); !strings.Contains(got, "--- PASS: TestAWorkflowCallsAWorker") {
			t.Errorf("go test prints\n%s", got)
		}
	})
}
