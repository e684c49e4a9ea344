package hooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
)

// tolerance is how far a signed time may be from now, either way.
const tolerance = 5 * time.Minute

// claim is what a request's headers say of its signature, which is an HMAC-SHA256 of a prefix and the body.
type claim struct {
	prefix     string
	signatures [][]byte
	// id is the signed one, if the headers have it.
	id string
}

// keyOf returns the key that a secret stands for.
func keyOf(verify, secret string) ([]byte, error) {
	if verify != spec.VerifyStandard {
		return []byte(secret), nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return nil, errors.New("it is not whsec_ and then base64")
	}
	return key, nil
}

// readClaim refuses all that can be refused without the body.
func readClaim(verify string, header http.Header, now time.Time) (c claim, err error) {
	need := func(name string) string {
		value := header.Get(name)
		if value == "" && err == nil {
			err = fmt.Errorf("the header %s is missing", name)
		}
		return value
	}
	add := func(text, version string, decode func(string) ([]byte, error)) {
		if encoded, ok := strings.CutPrefix(text, version); ok {
			if signature, err := decode(encoded); err == nil {
				c.signatures = append(c.signatures, signature)
			}
		}
	}
	var stamp string
	switch verify {
	case spec.VerifyGitHub:
		add(need("X-Hub-Signature-256"), "sha256=", hex.DecodeString)
	case spec.VerifyStandard:
		c.id, stamp = need("webhook-id"), need("webhook-timestamp")
		c.prefix = c.id + "." + stamp + "."
		for signature := range strings.FieldsSeq(need("webhook-signature")) {
			add(signature, "v1,", base64.StdEncoding.DecodeString)
		}
	case spec.VerifyStripe:
		for part := range strings.SplitSeq(need("Stripe-Signature"), ",") {
			if t, ok := strings.CutPrefix(part, "t="); ok {
				stamp = t
			}
			add(part, "v1=", hex.DecodeString)
		}
		c.prefix = stamp + "."
	case spec.VerifySlack:
		stamp = need("X-Slack-Request-Timestamp")
		c.prefix = "v0:" + stamp + ":"
		add(need("X-Slack-Signature"), "v0=", hex.DecodeString)
	}
	switch {
	case err != nil:
		return c, err
	case c.signatures == nil:
		return c, fmt.Errorf("the signature does not have the form of verify: %s", verify)
	case verify == spec.VerifyGitHub: // which signs no time
		return c, nil
	}
	seconds, err := strconv.ParseInt(stamp, 10, 64)
	if most := int64(tolerance.Seconds()); err != nil || seconds < now.Unix()-most || seconds > now.Unix()+most {
		return c, errors.New("the signature's time is not within 5 minutes of now")
	}
	return c, nil
}

func (c claim) holds(key, body []byte) bool {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(c.prefix))
	mac.Write(body)
	sum := mac.Sum(nil)
	for _, signature := range c.signatures {
		if hmac.Equal(signature, sum) {
			return true
		}
	}
	return false
}

// idOf returns what a message is known by. It goes only by what is signed, or whoever had seen one request could send it
// again as another.
func (c claim) idOf(verify string, message map[string]any, body []byte) string {
	id, prefix := c.id, ""
	switch verify {
	case spec.VerifyStripe:
		id, _ = message["id"].(string)
	case spec.VerifySlack:
		id, _ = message["event_id"].(string)
		prefix = c.prefix // a command has no id, is not sent again, and may be typed twice
	}
	if id != "" {
		return "id " + id
	}
	sum := sha256.Sum256(body)
	return "hash " + prefix + string(sum[:])
}
