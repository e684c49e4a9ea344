//go:build unix

package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"go.yaml.in/yaml/v4"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

func TestComposeFileIsValidAndPublishesOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	compose := rig.Command{
		Path: natstest.Program(t, "docker-compose"), Args: []string{"--file", "-", "config", "--format", "json"},
		Stdin: rig.Read(t, filepath.Join(rig.Root(t), "compose.yaml")),
	}
	var config struct {
		Services map[string]struct {
			Ports []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	if err := json.Unmarshal([]byte(compose.Output(t)), &config); err != nil {
		t.Fatal(err)
	}
	var hosts []string
	for _, service := range config.Services {
		for _, port := range service.Ports {
			hosts = append(hosts, port.HostIP)
		}
	}
	if !slices.Equal(hosts, slices.Repeat([]string{"127.0.0.1"}, 3)) {
		t.Errorf("ports are published on %q, want one on loopback for each node", hosts)
	}
}

func TestImagesHaveTheVersionsThatAreTested(t *testing.T) {
	t.Parallel()
	if image := readCompose(t).Services["nats-1"].Image; !strings.HasPrefix(image, "nats:"+server.VERSION+"-") {
		t.Errorf("compose.yaml has %s, and go.mod has the server %s", image, server.VERSION)
	}
	from := "FROM golang:" + rig.Go(t, "list", "-m", "-f", "{{.GoVersion}}") + "-"
	if !strings.Contains(rig.Read(t, filepath.Join(rig.Root(t), "Dockerfile")), from) {
		t.Errorf("the Dockerfile lacks %q, which go.mod asks for", from)
	}
}

func TestComposeServicesRunTheExampleAsPlainProcesses(t *testing.T) {
	t.Parallel()
	d := readCompose(t)
	d.command("access").Output(t)
	processes := map[string][]*rig.Process{}
	for _, name := range slices.Sorted(maps.Keys(d.Services)) {
		if name == "access" {
			continue
		}
		for i := range max(1, d.Services[name].Deploy.Replicas) {
			processes[name] = append(processes[name], d.command(name).Start(t, fmt.Sprint(name, " ", i+1)))
		}
	}
	if len(processes["coordinator"]) != 2 {
		t.Fatalf("want two coordinators, got %v", processes["coordinator"])
	}
	for _, p := range slices.Concat(processes["coordinator"], processes["worker"]) {
		p.Expect(rig.Ready)
	}
	for _, url := range d.probes {
		rig.Await(t, url+" to be healthy", func() bool {
			reply, err := http.Get(url) //nolint:noctx // Await has the deadline
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		})
	}
	if indexes, _ := filepath.Glob(filepath.Join(d.volumes["index"], "*.db")); len(indexes) != 2 || len(d.probes) != 5 {
		t.Errorf("want an index for each coordinator, and a health check for each of them and each node: got %v and %v", indexes, d.probes)
	}
	m := rig.At(t, "nats://"+d.address("nats-2", "4222"))
	if r := m.Stagebell("list").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, "wants credentials") {
		t.Errorf("with no key: %+v", r)
	}
	for role, want := range map[string]string{"coordinator": "[- coordinator.nk - tokens.json]", "worker": "[- worker.nk]"} {
		if files, _ := os.ReadDir(d.volumes["for-"+role]); fmt.Sprint(files) != want || slices.Contains(d.Services[role].Volumes, "keys:/keys") {
			t.Errorf("the %s has more than its own key: %v", role, files)
		}
	}
	submitter := filepath.Join(d.volumes["keys"], "submitter.nk")
	review := func() {
		t.Helper()
		if got := m.Stagebell("start", "review", "Prior to lunch, we are able to talk.", "--wait", "--nkey", submitter).Output(t); got != "Before lunch, we can talk.\n" {
			t.Errorf("the example gave %q", got)
		}
	}
	review()
	token := strings.TrimSpace(rig.Read(t, filepath.Join(d.volumes["keys"], "submitter.token")))
	curl := rig.Command{Path: natstest.Program(t, "curl"), Args: []string{
		"--oauth2-bearer", token, "--header", "Host: coordinator:4280", d.address("coordinator", "4280") + "/v1/runs?wait=1m",
		"--data", `{"machine": "review", "input": "Prior to lunch."}`,
	}}
	if got := curl.Output(t); !strings.Contains(got, `"output":"Before lunch.`) {
		t.Errorf("the HTTP API gave %s", got)
	}

	stranger := rig.Write(t, t.TempDir(), "nats.conf", fmt.Sprintf("listen: %q\ncluster { name: stagebell, listen: %q, routes: [%q] }\n",
		rig.Address(t), rig.Address(t), "nats://"+d.address("nats-3", "6222")))
	node := rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", stranger}}.Start(t, "a node with no password")
	node.Expect("Authorization Violation").Kill()

	js, err := jetstream.New(signIn(t, m, d.volumes["keys"], "operator"))
	if err != nil {
		t.Fatal(err)
	}
	records, err := js.Stream(t.Context(), topology.RunStream(subjects.Default))
	if err != nil {
		t.Fatal(err)
	}
	if replicas := records.CachedInfo().Config.Replicas; replicas != 3 {
		t.Errorf("the records have %d replicas", replicas)
	}

	processes["nats-1"][0].Kill()
	processes["coordinator"][0].Kill()
	processes["worker"][0].Kill()
	rig.Await(t, "a start to be taken", func() bool {
		return m.Stagebell("start", "review", "Still there?", "--nkey", submitter).Try(t).Status == 0
	})
	review()
}

// It is not parallel, since the server's parser reads this process's environment.
func TestComposeNodesSyncEveryCommit(t *testing.T) {
	d := readCompose(t)
	d.command("access").Output(t)
	for _, name := range []string{"nats-1", "nats-2", "nats-3"} {
		node := d.command(name)
		for _, variable := range node.Env {
			key, value, _ := strings.Cut(variable, "=")
			t.Setenv(key, value)
		}
		options, err := server.ProcessConfigFile(node.Args[len(node.Args)-1])
		if err != nil {
			t.Fatal(err)
		}
		if !options.SyncAlways || linkTarget(t, options.StoreDir) != linkTarget(t, d.volumes[name]) {
			t.Errorf("%s stores in %q, not its volume, or does not sync (%v)", name, options.StoreDir, options.SyncAlways)
		}
	}
}

// deployment stands in for a container engine: each service's ports become loopback addresses, and its
// mounts become local paths.
type deployment struct {
	Services map[string]struct {
		Image       string
		Command     []string
		Environment map[string]string
		Volumes     []string
		Deploy      struct{ Replicas int }
		Healthcheck struct{ Test []string }
	}
	t                  *testing.T
	addresses, volumes map[string]string
	probes             []string // the URL of each health check so far
}

var (
	variableWithDefault = regexp.MustCompile(`\$\{\w+:-([^}]*)\}`)
	hostAndPort         = regexp.MustCompile(`[\w.-]+:\d+`)
)

func readCompose(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{t: t, addresses: map[string]string{}, volumes: map[string]string{}}
	text := variableWithDefault.ReplaceAllString(rig.Read(t, filepath.Join(rig.Root(t), "compose.yaml")), "$1")
	if err := yaml.Unmarshal([]byte(text), d); err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *deployment) address(service, port string) string {
	if _, ok := d.Services[service]; !ok {
		d.t.Fatalf("compose.yaml has no service %s", service)
	}
	key := service + ":" + port
	if d.addresses[key] == "" {
		d.addresses[key] = rig.Address(d.t)
	}
	return d.addresses[key]
}

func (d *deployment) command(name string) rig.Command {
	service := d.Services[name]
	root := d.t.TempDir()
	var mounts []string
	for _, volume := range service.Volumes {
		parts := strings.Split(volume, ":")
		local := filepath.Join(rig.Root(d.t), parts[0])
		if !strings.HasPrefix(parts[0], ".") {
			if d.volumes[parts[0]] == "" {
				d.volumes[parts[0]] = d.t.TempDir()
			}
			local = d.volumes[parts[0]]
		}
		link := filepath.Join(root, parts[1])
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(local, link)); err != nil {
			d.t.Fatal(err)
		}
		mounts = append(mounts, parts[1], link)
	}
	localize := func(text string) string {
		return strings.NewReplacer(mounts...).Replace(hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
			host, port, _ := strings.Cut(address, ":")
			if host == "0.0.0.0" || host == "127.0.0.1" {
				host = name
			}
			return d.address(host, port)
		}))
	}
	delete(d.addresses, name+":4280") // each replica has a loopback of its own
	if check := service.Healthcheck.Test; check != nil {
		d.probes = append(d.probes, localize(check[len(check)-1]))
	}
	command := rig.Command{Path: rig.Built(d.t, service.Command[0])}
	if service.Command[0] == "sh" {
		command = rig.Command{Path: "sh", Env: []string{"PATH=" + filepath.Dir(rig.Built(d.t, "stagebell")) + ":" + os.Getenv("PATH")}}
	}
	for _, arg := range service.Command[1:] {
		command.Args = append(command.Args, localize(arg))
	}
	for key, value := range service.Environment {
		command.Env = append(command.Env, key+"="+localize(value))
	}
	return command
}

func linkTarget(t *testing.T, link string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(link)
	if err != nil {
		t.Fatal(err)
	}
	return path
}
