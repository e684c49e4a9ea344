package gateway

import (
	"net/http"
	"net/url"
	"path"
)

// taken is the news that a form has been carried out. A cookie brings it to the next page, which alone shows it.
type taken struct {
	Action, Run string
	Topic       string // of the form, whose draft the script then forgets
}

func takenBy(r *http.Request) *taken {
	return &taken{Action: path.Base(r.URL.Path), Run: r.PathValue("run"), Topic: r.FormValue("topic")}
}

// What names the action up to its run, or is empty if its own page tells of it.
func (t *taken) What() string {
	return map[string]string{
		"answer": "Your answer to", "retry": "The retry of", "undo": "The undo of", "fork": "The fork of", "cancel": "The cancel of", "start": "The start",
	}[t.Action]
}

func takenCookie(r *http.Request, value string, seconds int) *http.Cookie {
	c := cookieOf(r, value)
	c.Name, c.MaxAge = c.Name+"-taken", seconds
	return c
}

func (t *taken) send(w http.ResponseWriter, r *http.Request) {
	if t != nil {
		http.SetCookie(w, takenCookie(r, url.Values{"action": {t.Action}, "run": {t.Run}, "topic": {t.Topic}}.Encode(), 300))
	}
}

// receiveTaken returns nil if there is no news. It leaves any to the page that a person opens.
func receiveTaken(w http.ResponseWriter, r *http.Request) *taken {
	spent := takenCookie(r, "", -1)
	cookie, err := r.Cookie(spent.Name)
	if err != nil || r.Header[cardsHeader] != nil {
		return nil
	}
	http.SetCookie(w, spent)
	news, _ := url.ParseQuery(cookie.Value) // what cannot be read is no news
	return &taken{Action: news.Get("action"), Run: news.Get("run"), Topic: news.Get("topic")}
}
