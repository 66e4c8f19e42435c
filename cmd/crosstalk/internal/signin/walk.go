package signin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"golang.org/x/net/html"

	"github.com/crosstalk/crosstalk/internal/guard"
)

const (
	// unusedCallback ends a walk, and is never dialled.
	unusedCallback = "http://127.0.0.1:8641/callback"
	maxHops        = 15
	maxPage        = 1 << 20
	maxButtons     = 3
)

// walk does what a browser and its user would: it follows redirects, picks the user
// at the test login server, and agrees on a consent page of the target's. Which
// button agrees shows only in the answer, so it tries them in turn.
func (u *User) walk(ctx context.Context, page *url.URL) (answer url.Values, err error) {
	for button := range maxButtons {
		next, failed := u.walkPressing(ctx, page, button)
		if failed != nil && answer != nil {
			break
		}
		if answer, err = next, failed; answer.Get("error") != "access_denied" {
			break
		}
	}
	return answer, err
}

func (u *User) walkPressing(ctx context.Context, at *url.URL, button int) (url.Values, error) {
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	browser := &http.Client{Transport: u.hops, Jar: jar, Timeout: u.Timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var posted url.Values
	picked := false
	for range maxHops {
		switch query := at.Query(); {
		case strings.HasPrefix(at.String(), unusedCallback+"?") && !picked && query.Has("code"):
			// Both users might be given the same account, and then everything would seem to leak.
			return nil, fmt.Errorf("the server signed somebody in without asking the test login server who\nhint: make that server its login provider, or %s", u.runLogin())
		case strings.HasPrefix(at.String(), unusedCallback+"?"):
			return query, nil
		case isAt(at, u.TestLogin):
			query.Set("login_hint", u.Name)
			at, picked = at.ResolveReference(&url.URL{RawQuery: query.Encode()}), true
		}
		if at, posted, err = u.step(ctx, browser, at, posted, button); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the sign-in did not end after %d pages\nhint: %s", maxHops, u.runLogin())
}

func isAt(at *url.URL, address string) bool {
	other, err := url.Parse(address)
	return err == nil && guard.SameOrigin(at, other)
}

// step gets a page, or posts a form to it, and returns what to request next.
func (u *User) step(ctx context.Context, browser *http.Client, at *url.URL, posted url.Values, button int) (*url.URL, url.Values, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), strings.NewReader(posted.Encode()))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Accept", "text/html")
	if posted != nil {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("Origin", at.Scheme+"://"+at.Host)
	}
	// The query is left out of errors, as it holds codes.
	where := at.Scheme + "://" + at.Host + at.EscapedPath()
	resp, err := browser.Do(req)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach %s: %w\nhint: check the addresses of its login that the server gives out", where, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if next, err := resp.Location(); err == nil && resp.StatusCode/100 == 3 {
		return next, nil, nil
	}
	body := io.LimitReader(resp.Body, maxPage)
	switch {
	case resp.StatusCode != http.StatusOK && isAt(at, u.TestLogin):
		why, _ := io.ReadAll(body) // its own words, with a hint
		return nil, nil, fmt.Errorf("the test login server refused the server's request: %s", strings.TrimSpace(string(why)))
	case resp.StatusCode != http.StatusOK:
		return nil, nil, fmt.Errorf("the sign-in stopped at %s, with %s\nhint: the server's log should say why; to see the page, %s", where, resp.Status, u.runLogin())
	}
	if action, fields, ok := consentForm(body, button); ok && isAt(at, u.Target) {
		if next, err := at.Parse(action); err == nil && guard.SameOrigin(next, at) {
			return next, fields, nil
		}
	}
	return nil, nil, fmt.Errorf("the page at %s needs a person\nhint: %s", where, u.runLogin())
}

// consentForm returns what pressing the page's nth button would post. It finds
// none on a page that asks for anything to be typed.
func consentForm(page io.Reader, nth int) (action string, fields url.Values, ok bool) {
	root, err := html.Parse(page)
	if err != nil {
		return "", nil, false
	}
	for form := range root.Descendants() {
		if form.Type != html.ElementNode || form.Data != "form" || !strings.EqualFold(attributes(form)["method"], "post") {
			continue
		}
		values, pressed := url.Values{}, false
		for n := range form.Descendants() {
			if n.Type != html.ElementNode || n.Data != "input" && n.Data != "button" {
				continue
			}
			attrs := attributes(n)
			_, send := attrs["checked"]
			switch kind := strings.ToLower(attrs["type"]); {
			case kind == "submit" || kind == "" && n.Data == "button":
				send = nth == 0
				pressed = pressed || send
				nth--
			case kind == "hidden":
				send = true
			case n.Data == "input" && kind != "checkbox" && kind != "radio":
				return "", nil, false
			}
			if send && attrs["name"] != "" {
				values.Add(attrs["name"], attrs["value"])
			}
		}
		if pressed {
			action, fields, ok = attributes(form)["action"], values, true
		}
	}
	return action, fields, ok
}

func attributes(n *html.Node) map[string]string {
	all := map[string]string{}
	for _, a := range n.Attr {
		all[a.Key] = a.Val
	}
	return all
}
