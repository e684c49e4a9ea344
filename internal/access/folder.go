package access

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/nats-io/nkeys"

	"github.com/stagebell/stagebell/internal/atomicfile"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// The files of a folder, besides the keys.
const (
	ServerFile  = "server.conf"
	ClusterFile = "cluster.conf"
	rosterFile  = "users.json"
	lockFile    = "users.lock"
)

// User is the holder of one key.
type User struct {
	// Name is the role, or the role, a dash and a label.
	Name      string   `json:"name"`
	Role      Role     `json:"role"`
	Agents    []string `json:"agents,omitempty"` // that a worker may serve
	Key       string   `json:"key"`              // the public half
	TokenHash string   `json:"tokenHash,omitempty"`
}

// NewUser names a user of a role. The label may be empty.
func NewUser(role Role, label string, agents ...string) User {
	u := User{Name: string(role), Role: role, Agents: agents}
	if label != "" {
		u.Name += "-" + label
	}
	return u
}

// KeyFile is where the private half of the user's key is put.
func (u *User) KeyFile(dir string) string { return filepath.Join(dir, u.Name+".nk") }

func (u *User) check() error {
	err := naming.Check("user", u.Name)
	if u.Role != Worker && !slices.Contains(initialRoles, u.Role) {
		return fmt.Errorf("user %q has the unknown role %q", u.Name, u.Role)
	}
	for _, agent := range u.Agents {
		err = errors.Join(err, naming.CheckCallee("agent", agent))
	}
	return err
}

// roster holds the public keys, so that the private ones can be moved to their users.
type roster struct {
	V             int                `json:"v"`
	Namespace     subjects.Namespace `json:"namespace"`
	Users         []User             `json:"users"`
	Routes        []string           `json:"routes,omitempty"`
	RoutePassword string             `json:"routePassword,omitempty"`
}

// Change is optional in every part.
type Change struct {
	// Namespace must be the folder's, if it has one.
	Namespace subjects.Namespace
	// Remove names users to revoke. One that is also added gets a new key.
	Remove []string
	// Add makes users. One that exists keeps its key, and has its agents replaced.
	Add []User
	// Routes are the HOST:PORT of a cluster's nodes.
	Routes []string
}

// Update makes the folder if need be, changes it, and returns all its users. A change that is refused
// leaves the users as they were.
func Update(dir string, change Change) ([]User, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	r, err := readRoster(dir, change.Namespace)
	if err == nil {
		err = r.apply(change)
	}
	if err == nil {
		err = r.save(dir, change.Remove)
	}
	if err != nil {
		return nil, err
	}
	return r.Users, nil
}

func readRoster(dir string, ns subjects.Namespace) (*roster, error) {
	path, r := filepath.Join(dir, rosterFile), new(roster)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		for _, name := range []string{ServerFile, ClusterFile} {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return nil, fmt.Errorf("%s has a %s but no %s: choose another folder", dir, name, rosterFile)
			}
		}
		r.V, r.Namespace = schemas.Version, cmp.Or(ns, subjects.Default)
		for _, role := range initialRoles {
			r.Users = append(r.Users, NewUser(role, ""))
		}
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(data, r)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case r.V < 1 || r.V > schemas.Version:
		return nil, fmt.Errorf("%s has version %d, and this release reads 1 to %d", path, r.V, schemas.Version)
	case ns != "" && ns != r.Namespace:
		return nil, fmt.Errorf("%s is for the namespace %s, not %s: give each namespace a folder", dir, r.Namespace, ns)
	}
	return r, nil
}

func (r *roster) find(name string) int {
	// Some file systems would give two spellings one key file.
	return slices.IndexFunc(r.Users, func(u User) bool { return strings.EqualFold(u.Name, name) })
}

func (r *roster) apply(change Change) error {
	for _, name := range change.Remove {
		i := r.find(name)
		if i < 0 || r.Users[i].Name != name {
			return fmt.Errorf("there is no user %q to remove", name)
		}
		r.Users = slices.Delete(r.Users, i, i+1)
	}
	for _, u := range change.Add {
		u.Agents = slices.Compact(slices.Sorted(slices.Values(u.Agents)))
		switch i := r.find(u.Name); {
		case i < 0:
			r.Users = append(r.Users, u)
		case r.Users[i].Name != u.Name:
			return fmt.Errorf("%s differs from the user %s only in case", u.Name, r.Users[i].Name)
		default:
			r.Users[i].Agents = u.Agents
		}
	}
	err := naming.Check("namespace", string(r.Namespace))
	for _, u := range r.Users {
		err = errors.Join(err, u.check())
	}
	if len(change.Routes) > 0 {
		r.Routes, r.RoutePassword = change.Routes, cmp.Or(r.RoutePassword, rand.Text())
	}
	for _, address := range r.Routes {
		if _, _, bad := net.SplitHostPort(address); bad != nil || strings.ContainsAny(address, "/@ ") {
			return errors.New("a route is HOST:PORT, with nothing else")
		}
	}
	return err
}

// save writes a key before the roster that names it, and the roster before what is made from it.
func (r *roster) save(dir string, removed []string) error {
	for _, name := range removed {
		u := User{Name: name}
		for _, file := range []string{u.KeyFile(dir), u.TokenFile(dir)} {
			if err := os.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	for i := range r.Users {
		if err := r.Users[i].ensureKey(dir); err != nil {
			return err
		}
		if err := r.Users[i].ensureToken(dir); err != nil {
			return err
		}
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = atomicfile.WriteBytes(filepath.Join(dir, rosterFile), append(data, '\n'))
	}
	if err == nil {
		err = atomicfile.WriteBytes(filepath.Join(dir, TokensFile), r.tokenList())
	}
	if err == nil && len(r.Routes) > 0 {
		err = atomicfile.WriteBytes(filepath.Join(dir, ClusterFile), r.clusterConfig())
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(dir, ServerFile), r.serverConfig())
}

// ensureKey never replaces a key file: one that is there already becomes the user's.
func (u *User) ensureKey(dir string) error {
	if u.Key != "" {
		return nil
	}
	seed, err := os.ReadFile(u.KeyFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		seed, err = newSeed()
	}
	if err != nil {
		return err
	}
	pair, err := nkeys.ParseDecoratedUserNKey(seed)
	if err == nil {
		u.Key, err = pair.PublicKey()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", u.KeyFile(dir), err)
	}
	return atomicfile.WriteBytes(u.KeyFile(dir), seed)
}

func newSeed() ([]byte, error) {
	pair, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	seed, err := pair.Seed()
	return append(seed, '\n'), err
}
