package client

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/crosstalk/crosstalk/internal/sse"
	"github.com/crosstalk/crosstalk/internal/wire"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// newHTTPClient returns a client that talks to the proxy and to nothing else:
// it follows no redirect and reads no proxy from the environment.
func newHTTPClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 8},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// viaProxy resolves an address that the server gave. Only its path and query
// are used, so that no request goes round the proxy or to another origin.
func viaProxy(base, given string) (string, bool) {
	from, err := url.Parse(base)
	if err != nil {
		return "", false
	}
	to, err := from.Parse(strings.TrimSpace(given))
	if err != nil {
		return "", false
	}
	to.Scheme, to.Host, to.User = from.Scheme, from.Host, nil
	return to.String(), true
}

// roundTrip sends the exchange and reads all that comes back.
func (c *Conn) roundTrip(ctx context.Context, x *Exchange, credential http.Header, body []byte) error {
	method := http.MethodPost
	if x.bodiless() {
		method = x.Method
	}
	err := c.fetch(ctx, x, method, credential.Clone(), body, x.LastEventID)
	// A server may close a reply's stream early and have the client come back.
	for resumes := 0; err == nil && x.idText != "" && resumes < 100; resumes++ {
		var last string
		if c.client.check(func() bool {
			if c.Modern() || len(x.eventIDs) == 0 || x.status != http.StatusOK {
				return true
			}
			last = x.eventIDs[len(x.eventIDs)-1]
			r, _ := x.current()
			return r.Message.Exists()
		}) {
			break
		}
		select {
		case <-ctx.Done():
			return ErrStopped
		case <-time.After(2 * c.client.Quiet):
		}
		err = c.fetch(ctx, x, http.MethodGet, credential.Clone(), nil, last)
	}
	return err
}

func (c *Conn) fetch(ctx context.Context, x *Exchange, method string, header http.Header, body []byte, lastEventID string) error {
	address := c.url
	c.client.check(func() bool {
		if c.endpoint != "" && method == http.MethodPost {
			address = c.endpoint
		}
		if c.session != "" {
			header.Set("Mcp-Session-Id", c.session)
		}
		c.describe(x.Request, header)
		return true
	})
	header.Set("Accept", "application/json, text/event-stream")
	switch method {
	case http.MethodPost:
		header.Set("Content-Type", "application/json")
	case http.MethodGet:
		header.Set("Accept", "text/event-stream")
	}
	if lastEventID != "" {
		header.Set("Last-Event-ID", lastEventID)
	}
	header.Set("User-Agent", clientName)
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the server's address is not a URL")
	}
	req.Header = header
	via := c.client.http
	if method == http.MethodGet {
		via = c.client.streams
	} else if x.Lag > 0 {
		req.Body, req.GetBody = io.NopCloser(io.MultiReader(delay(x.Lag), req.Body)), nil
	}
	resp, err := via.Do(req)
	if err != nil {
		// The URL is left out: a 2024-11-05 endpoint is as good as a password.
		return fmt.Errorf("the request failed: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	c.client.update(func() { x.status, x.header = resp.StatusCode, resp.Header })

	if sse.IsStream(resp.Header.Get("Content-Type")) {
		return c.readStream(x, resp.Body)
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, wire.MaxMessage))
	if err != nil {
		return fmt.Errorf("the reply broke off: %w", err)
	}
	c.deliver(data, x)
	return nil
}

// retryAfter reads the header of that name, which holds seconds or a date.
func retryAfter(header http.Header) time.Duration {
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	wait, _ := time.ParseDuration(header.Get("Retry-After") + "s")
	return wait
}

// delay is an empty reader that takes its time.
type delay time.Duration

func (d delay) Read([]byte) (int, error) {
	time.Sleep(time.Duration(d))
	return 0, io.EOF
}

func (c *Conn) readStream(x *Exchange, body io.Reader) error {
	for events := sse.NewReader(body); ; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("the stream broke off: %w", err)
		}
		if event.ID != "" {
			c.client.update(func() { x.eventIDs = append(x.eventIDs, event.ID) })
		}
		if event.Type != "endpoint" {
			c.deliver(event.Data, x)
		} else if endpoint, ok := viaProxy(c.url, string(event.Data)); ok && c.Transport == traffic.SSE {
			c.client.update(func() { c.endpoint = endpoint })
		}
	}
}

// describe adds the headers that repeat parts of the message. The board's lock
// must be held.
func (c *Conn) describe(q Request, header http.Header) {
	if q.Method != "initialize" && c.Transport == traffic.StreamableHTTP {
		header.Set("MCP-Protocol-Version", c.Revision)
	}
	if !c.Modern() || q.Method == "" || q.bodiless() {
		return
	}
	header.Set("Mcp-Method", q.Method)
	for _, key := range []string{"name", "uri", "taskId"} {
		if name, ok := q.Params[key].(string); ok {
			header.Set("Mcp-Name", headerValue(name))
		}
	}
	if name, ok := q.Params["name"].(string); ok && q.Method == "tools/call" {
		mirror(c.client.tools[name].Get("inputSchema"), q.Params["arguments"], header)
	}
}

// mirror copies each argument that its schema marks with x-mcp-header.
func mirror(schema gjson.Result, arguments any, header http.Header) {
	given, _ := arguments.(Object)
	for name, property := range schema.Get("properties").Map() {
		value := given[name]
		if suffix := property.Get("x-mcp-header").Str; suffix != "" && value != nil {
			header.Set("Mcp-Param-"+suffix, headerValue(fmt.Sprint(value)))
		}
		mirror(property, value, header)
	}
}

// headerValue puts text that a header cannot carry into the base64 form.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	unsafe := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if unsafe || text != strings.TrimSpace(text) || strings.HasPrefix(text, prefix) && strings.HasSuffix(text, suffix) {
		return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
	}
	return text
}
