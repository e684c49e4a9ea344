package secret

import (
	"cmp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMask(t *testing.T) {
	set := In([]string{
		"SHOP_KEY=abcd1234", "shop_token=1234wxyz\n", "NATS_URL=nats://a:4222, nats://kim:p%40ssw@b:4222",
		"SORT_KEY=n", "EMPTY_TOKEN=", "KEYBOARD=dvorak",
	})
	for text, want := range map[string]string{
		"abcd1234 and abcd1234":   "*** and ***",
		"both: abcd1234wxyz.":     "both: ***.",
		"login p@ssw failed":      "login *** failed",
		"no dvorak in the corner": "no dvorak in the corner",
	} {
		if got := set.Mask(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestWhichVariablesAreSecret(t *testing.T) {
	const hidden = "s3cr/t+Value"
	for _, entry := range []string{
		"PAY_SECRET=%", "DB_PASSWORD=%", "PGPASSWORD=%", "MYSQL_PWD=%", "SMTP_PASS=%", "PASSWORD=%", "TOKEN=%", "GPG_PASSPHRASE=%",
		"MAPS_APIKEY=%", "GITHUB_PAT=%", "SECRET_KEY_BASE=%", "DB_PASSWORD_PROD=%", "API_KEY_2=%", "NATS_USER=%", "NATS_SEED=%",
		"DATABASE_URL=postgres://app:%@db/shop", "CACHE=redis://:s3cr%2Ft+Value@cache:6379/0", "NATS_URL=a:4222,kim:%@b:4222",
		"DB=jdbc:postgresql://db/shop?user=app&password=%&ssl=true", "DB=host=db password='%' user=app", "DB=Server=db;Pwd=%;",
		"DB=app:%@tcp(db:3306)/shop", "HOOK=https://example.test/in?api_key=%",
		"DB_PW=%", "DB_PASSWORD2=%", "API_KEY1=%", "SECRETKEY=%", "stripeKey=%", "APP_SECRETS=%", "API_TOKENS=%", "CLIENT_CREDS=%",
		"SESSION_COOKIE=%", "SSHPASS=%", "AUTH_HEADER=Bearer %", "EXTRA_HEADERS=Accept: text/plain\nX-Api-Key: %",
		`SETTINGS={"db": {"user": "app", "clientSecret": "%"}}`, "DB=jdbc:oracle:thin:app/%@db:1521/shop",
	} {
		if !strings.Contains(entry, "%2F") {
			entry = strings.Replace(entry, "%", hidden, 1)
		}
		const text = `as it is: s3cr/t+Value, in a query: s3cr%2Ft%2BValue, in a path: s3cr%2Ft+Value`
		if got := In([]string{entry}).Mask(text); got != "as it is: ***, in a query: ***, in a path: ***" {
			t.Errorf("%s: %s", entry, got)
		}
	}
	const text = "the product in /run/secrets/db is not true for app on nats://bus:4222 after 4096 tries, says production: disabled"
	environ := []string{
		"NATS_CONTEXT=prod", "NATS_URL=nats://bus:4222", "NATS_CREDS=/run/secrets/db", "NATS_USER=product", "NATS_PASSWORD=sesame",
		"DB_PASSWORD_FILE=/run/secrets/db", "PWD=/run/secrets/db", "OLDPWD=/run/secrets/db", "USE_TOKEN=true", "MAX_TOKENS=4096",
		"TOKEN_LIMIT=4096", "SECRET_NAME=production", "DATABASE_URL=postgres://product@db/shop", "MONKEY=tries", "RANDOM_SEED=4096",
		"USE_AUTH=disabled", "BYPASS=production", `SETTINGS={"stage": "production"}`, "WEBHOOK_URL=https://shop.test/product",
	}
	if got := In(environ).Mask(text); got != text {
		t.Error(got)
	}
}

func TestANATSKeyIsMaskedWhateverHoldsIt(t *testing.T) {
	seed := "SU" + strings.Repeat("A2", 28)
	for _, entry := range []string{"NATS_NKEY=" + seed, "NATS_NKEY_SEED=" + seed, "NATS_CREDS=--- the seed ---\n" + seed + "\n--- end ---"} {
		if got := In([]string{entry}).Mask("cannot use " + seed); got != "cannot use ***" {
			t.Errorf("%s: %s", entry, got)
		}
	}
}

func TestTheEndOfAWebhookIsMasked(t *testing.T) {
	const hook = "https://chat.test/services/T1/B2/"
	if got := In([]string{"CHAT_WEBHOOK_URL=" + hook + "0123456789abcdefgh"}).Mask("POST " + hook + "0123456789abcdefgh: 404"); got != "POST "+hook+"***: 404" {
		t.Error(got)
	}
}

func TestAWordIsMaskedOnlyWhereItStandsAlone(t *testing.T) {
	set := In([]string{"DB_PASSWORD=date", "NATS_URL=sesame@bus", "GIT=https://0123456789abcdef@git.test/a", "PEM_KEY=a<b\ncd\"e"})
	for text, want := range map[string]string{
		"update the dates, or validate":   "update the dates, or validate",
		`date, -pdate, \ndate, u%3Adate@`: `***, -p***, \n***, u%3A***@`,
		"sesame and x0123456789abcdefx":   "*** and x***x",
		`"a<b\ncd\"e", "a\u003cb\ncd\"e"`: `"***", "***"`,
	} {
		if got := set.Mask(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestThePasswordOfAnyURLIsMaskedInErrors(t *testing.T) {
	for text, want := range map[string]string{
		"dial postgres://app:pw@db/shop: refused":   "dial postgres://app:***@db/shop: refused",
		`"amqp://a:p@ss@mq/v@1","redis://:p/w#d@c"`: `"amqp://a:***@mq/v@1","redis://:***@c"`,
		"nats://a:4222,nats://kim:pw@b:4222":        "nats://a:4222,nats://kim:***@b:4222",
		"http://box:8080/pkg@v1 ssh://git@host/a":   "",
		"http://[::1]:80/@kim http://box/a:b@c":     "",
		`{"at":"http://box:80","by":"kim@x.test"}`:  "",
		"http://box:80 for kim@x.test ://":          "",
	} {
		if got := (Set{}).Mask(text); got != cmp.Or(want, text) || (Set{}).MaskValues(text) != text {
			t.Errorf("%q gives %q, want %q", text, got, cmp.Or(want, text))
		}
	}
	tail := Set{}.Tail(8)
	_, _ = tail.Write([]byte("at postgres://app:QRSTUVWXYZ@db"))
	if got := tail.String(); got != "…***@db" {
		t.Errorf("a cut inside a password gives %q", got)
	}
}

func TestTailShowsNoPartOfASecretOrACharacter(t *testing.T) {
	const text = "once é😀 QRSTUVWXYZ then é😀 QRSTUVWXYZ end"
	masked := strings.ReplaceAll(text, "QRSTUVWXYZ", "***")
	for size := 1; size <= len(text)+1; size++ {
		for _, chunk := range []int{1, 7, len(text)} {
			tail := Set{"QRSTUVWXYZ"}.Tail(size)
			for i := 0; i < len(text); i += chunk {
				_, _ = tail.Write([]byte(text[i:min(i+chunk, len(text))]))
			}
			got := tail.String()
			if strings.ContainsAny(got, "QRSTUVWXYZ\ufffd") || !utf8.ValidString(got) ||
				!strings.HasSuffix(masked, strings.TrimPrefix(got, "…")) ||
				!strings.HasSuffix(got, "d") || strings.HasPrefix(got, "…") != (size < len(text)) {
				t.Errorf("the last %d bytes, written %d at a time, are %q", size, chunk, got)
			}
		}
	}
}

// Whatever a variable holds and whatever stands around it, a secret is masked, and so is a URL's password.
func FuzzMask(f *testing.F) {
	for _, text := range []string{"", "postgres://u:p%40ss@h/db?sslkey=x", "Server=h;PWD='a b'", `{"token": "a\u0062c-9"}`, "Authorization: Bearer abcdefgh1", "u:pw@tcp(h)/", "://@"} {
		f.Add(text, "s3cret")
	}
	f.Fuzz(func(t *testing.T, around, value string) {
		const password = "Zq7-unseen-9"
		if strings.Contains(around+value+around, password) {
			return
		}
		secrets := In([]string{"OTHER=" + around, "API_KEY=" + value + "-k3y"})
		if got := secrets.Mask(around + value + "-k3y" + around); strings.Contains(got, value+"-k3y") {
			t.Fatalf("the value shows in %q", got)
		}
		if got := secrets.Mask(around + " redis://user:" + password + "@host/0 " + around); strings.Contains(got, password) {
			t.Fatalf("the password shows in %q", got)
		}
	})
}
