package hooks

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
)

// sender writes the headers of one scheme, as its documentation has them. Extra goes where it allows more signatures.
type sender struct {
	verify string
	sign   func(h http.Header, mac func(prefix string) []byte, id, stamp, extra string)
}

var senders = []sender{
	{spec.VerifyGitHub, func(h http.Header, mac func(string) []byte, _, _, _ string) {
		h.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac("")))
	}},
	{spec.VerifyStandard, func(h http.Header, mac func(string) []byte, id, stamp, extra string) {
		h.Set("webhook-id", id)
		h.Set("webhook-timestamp", stamp)
		h.Set("webhook-signature", extra+" v1,"+base64.StdEncoding.EncodeToString(mac(id+"."+stamp+".")))
	}},
	{spec.VerifyStripe, func(h http.Header, mac func(string) []byte, _, stamp, extra string) {
		h.Set("Stripe-Signature", extra+",t="+stamp+",v1="+hex.EncodeToString(mac(stamp+".")))
	}},
	{spec.VerifySlack, func(h http.Header, mac func(string) []byte, _, stamp, _ string) {
		h.Set("X-Slack-Request-Timestamp", stamp)
		h.Set("X-Slack-Signature", "v0="+hex.EncodeToString(mac("v0:"+stamp+":")))
	}},
}

func FuzzSignature(f *testing.F) {
	for i := range senders {
		f.Add(uint8(i), []byte(`{"id": "evt_1"}`), "msg_1", "v1,AAAA v1=00,t=1", int64(300))
		f.Add(uint8(i), []byte{}, "a.b", "sha256=", int64(-301))
		f.Add(uint8(i), []byte{0xff}, "", "v0=", int64(1<<63-1))
	}
	key, now := []byte("secret"), time.Unix(1_800_000_000, 0)
	f.Fuzz(func(t *testing.T, scheme uint8, body []byte, id, extra string, skew int64) {
		s, header := senders[int(scheme)%len(senders)], http.Header{}
		s.sign(header, func(prefix string) []byte {
			mac := hmac.New(sha256.New, key)
			mac.Write(append([]byte(prefix), body...))
			return mac.Sum(nil)
		}, "m"+id, strconv.FormatInt(now.Unix()+skew, 10), extra)
		passes := func(key, body []byte) bool {
			c, err := readClaim(s.verify, header, now)
			return err == nil && c.holds(key, body)
		}
		if fresh := s.verify == spec.VerifyGitHub || -300 <= skew && skew <= 300; passes(key, body) != fresh {
			t.Fatalf("%v: passing should be %v", header, fresh)
		}
		if passes([]byte("another"), body) || passes(key, append([]byte{' '}, body...)) {
			t.Fatalf("%v passes with another key or body", header)
		}
		for name, signed := range header {
			header.Set(name, extra)
			if extra != signed[0] && passes(key, body) {
				t.Fatalf("%v passes, with a header that was not signed", header)
			}
			header[name] = signed
		}
	})
}
