package httpapi

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const (
	watchPrefix = "/watch/"
	watchLasts  = 24 * time.Hour
	// keyLasts is how long the signing key is used before it is read again, in case the mesh has been made anew.
	keyLasts = time.Minute
)

type watchKey struct {
	secret []byte
	read   time.Time
}

// key returns the mesh's signing key. While the store does not answer, the one that it gave last will do.
func (d *Door) key(ctx context.Context) ([]byte, error) {
	known := d.watchKey.Load()
	if known != nil && (time.Since(known.read) < keyLasts || d.readingKey.Swap(true)) {
		return known.secret, nil
	} else if known != nil {
		defer d.readingKey.Store(false)
	}
	secret, err := d.Service.Store.Secret(ctx)
	if err != nil && known == nil {
		return nil, explain(err)
	} else if err != nil {
		return known.secret, nil
	}
	d.watchKey.Store(&watchKey{secret, time.Now()})
	return secret, nil
}

// pass lets a stranger follow the run that began at a time, until another.
type pass struct {
	run            string
	started, until schemas.Time
}

func (p pass) path(key []byte) string {
	signed := fmt.Sprintf("%s%s/%x.%x.", watchPrefix, p.run, int64(p.started), int64(p.until))
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(signed))
	return signed + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// watchPath is the signed path on which a run is followed. It is asked for only if there is a public port.
func (d *Door) watchPath(r *http.Request, run *schemas.Run) (string, error) {
	key, err := d.key(r.Context())
	if err != nil {
		return "", err
	}
	return pass{run.ID, run.Started, d.Service.Clock.Now().Add(watchLasts)}.path(key), nil
}

func (d *Door) readPass(r *http.Request) (p pass, _ error) {
	key, err := d.key(r.Context())
	if err != nil {
		return p, err
	}
	var times string
	p.run, times, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, watchPrefix), "/")
	_, _ = fmt.Sscanf(times, "%x.%x.", (*int64)(&p.started), (*int64)(&p.until)) // what it cannot read is not signed
	switch {
	case !hmac.Equal([]byte(p.path(key)), []byte(r.URL.Path)):
		return p, web.Errorf(http.StatusNotFound, "there is nothing at this path")
	case p.until <= d.Service.Clock.Now():
		return p, web.Errorf(http.StatusForbidden, "this path has expired: each reply about the run has a new one")
	}
	return p, nil
}
