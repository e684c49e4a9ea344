package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/atomicfile"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// TokensFile has the hash of each token, and so no secret.
const TokensFile = "tokens.json"

// TokenPrefix begins every token, so that one can be told from other secrets.
const TokenPrefix = "sbt_"

// Holder is the user that a token belongs to.
type Holder struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
}

type tokenList struct {
	V         int                `json:"v"`
	Namespace subjects.Namespace `json:"namespace"`
	Holders   map[string]Holder  `json:"holders"` // by the token's hash
}

func hashOf(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// TokenFile is where the user's token for HTTP is put. A worker has none.
func (u *User) TokenFile(dir string) string { return filepath.Join(dir, u.Name+".token") }

func (u *User) ensureToken(dir string) error {
	if u.Role == Worker || u.TokenHash != "" {
		return nil
	}
	token := TokenPrefix + strings.ToLower(rand.Text())
	u.TokenHash = hashOf(token)
	return atomicfile.WriteBytes(u.TokenFile(dir), []byte(token+"\n"))
}

func (r *roster) tokenList() []byte {
	list := tokenList{V: schemas.Version, Namespace: r.Namespace, Holders: map[string]Holder{}}
	for _, u := range r.Users {
		if u.TokenHash != "" {
			list.Holders[u.TokenHash] = Holder{u.Name, u.Role}
		}
	}
	return []byte(schemas.JSON(list) + "\n")
}

// Tokens follows a folder's tokens, so that one which is added or revoked counts within a second.
type Tokens struct {
	path string
	ns   subjects.Namespace

	mu      sync.Mutex
	read    time.Time
	holders map[string]Holder
}

// OpenTokens reads a folder's tokens. A folder that has none yet is no error.
func OpenTokens(dir string, ns subjects.Namespace) (*Tokens, error) {
	t := &Tokens{path: filepath.Join(dir, TokensFile), ns: ns}
	return t, t.load()
}

// load leaves no token valid if it fails.
func (t *Tokens) load() error {
	t.read, t.holders = time.Now(), nil
	var list tokenList
	data, err := os.ReadFile(t.path)
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", t.path, err)
	case list.Namespace != t.ns:
		return fmt.Errorf("%s is for the namespace %s, not %s", t.path, list.Namespace, t.ns)
	}
	t.holders = list.Holders
	return nil
}

// Holder finds the user that a token belongs to. The receiver may be nil, and then knows none.
func (t *Tokens) Holder(token string) (holder Holder, known bool) {
	if t == nil {
		return holder, false
	}
	hash := hashOf(token)
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.read) > time.Second {
		_ = t.load() // whoever is then refused is told which file to look at
	}
	holder, known = t.holders[hash]
	return holder, known && holder.Role != ""
}
