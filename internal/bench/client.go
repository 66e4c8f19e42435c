//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	saveTool = "save_note"
	slowTool = "summarize_notes"
	meta     = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"},"io.modelcontextprotocol/clientCapabilities":{}`
)

// A client is one connection. It writes HTTP by hand for the reason that the server does little.
type client struct {
	conn    net.Conn
	in      *bufio.Reader
	host    string
	buf     []byte
	unwatch func() bool
}

func dial(ctx context.Context, addr string) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return &client{conn: conn, in: bufio.NewReader(conn), host: addr, unwatch: context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

func (c *client) close() {
	c.unwatch()
	c.conn.Close()
}

// post returns the body of a 200. It has to be read to its end before the next.
func (c *client) post(token, method, tool string, id int, params string) (io.Reader, error) {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"%s","params":{%s}}`, id, method, params)
	c.buf = fmt.Appendf(c.buf[:0], "POST /mcp HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nAccept: application/json, text/event-stream\r\n"+
		"Content-Type: application/json\r\nContent-Length: %d\r\nMCP-Protocol-Version: 2026-07-28\r\nMcp-Method: %s\r\n", c.host, token, len(body), method)
	if tool != "" {
		c.buf = fmt.Appendf(c.buf, "Mcp-Name: %s\r\n", tool)
	}
	c.buf = append(append(c.buf, "\r\n"...), body...)
	if _, err := c.conn.Write(c.buf); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // closing the connection does
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s was answered with %s", method, resp.Status)
	}
	return resp.Body, nil
}

// save makes one call, and checks that the whole reply is its own.
func (c *client) save(token string, id int, reply *bytes.Buffer) error {
	value := freshValue()
	body, err := c.post(token, "tools/call", saveTool, id, `"name":"`+saveTool+`","arguments":{"text":"`+value+`"},"_meta":{`+meta+`}`)
	if err != nil {
		return err
	}
	reply.Reset()
	if _, err := reply.ReadFrom(body); err != nil {
		return err
	}
	if reply.Len() != replySize || !bytes.Contains(reply.Bytes(), []byte(value)) {
		return fmt.Errorf("a call got the wrong reply: %.200s", reply)
	}
	return nil
}

// call makes one call, and reads its reply to the end.
func (c *client) call(token, tool string, id int, arguments string) error {
	body, err := c.post(token, "tools/call", tool, id, `"name":"`+tool+`","arguments":{`+arguments+`},"_meta":{`+meta+`}`)
	if err == nil {
		_, err = io.Copy(io.Discard, body)
	}
	return err
}

// A pace is how fast calls went through a rival.
type pace struct {
	perSecond float64
	cpuMicros float64 // of the rival's process, for each call
}

// load makes so many calls, as fast as the connections allow, as each user in turn.
func (b *bench) load(r *rival, users, calls int) (pace, error) {
	cpu := func() time.Duration {
		if r.process == nil {
			return 0
		}
		return r.cpu()
	}
	before, began := cpu(), time.Now()
	err := b.inParallel(calls, func(ctx context.Context, next func() (int, bool)) error {
		c, err := dial(ctx, r.addr)
		if err != nil {
			return err
		}
		defer c.close()
		var reply bytes.Buffer
		for n, more := next(); more && err == nil; n, more = next() {
			// Each user counts from 1, so ids collide as they do in real traffic.
			err = c.save(b.tokens[n%users], (r.sent.requests+n)/users+1, &reply)
		}
		return err
	})
	r.sent.requests += calls
	if err != nil {
		return pace{}, fmt.Errorf("%s: %w", r.name, err)
	}
	return pace{float64(calls) / time.Since(began).Seconds(), float64((cpu() - before).Microseconds()) / float64(calls)}, nil
}

// inParallel shares the numbers below count among one worker for each connection.
func (b *bench) inParallel(count int, work func(ctx context.Context, next func() (int, bool)) error) error {
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(b.ctx)
	for range connections {
		group.Go(func() error {
			return work(ctx, func() (int, bool) {
				n := int(taken.Add(1)) - 1
				return n, n < count
			})
		})
	}
	return group.Wait()
}
