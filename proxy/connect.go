package proxy

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/elazarl/goproxy"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

// connect takes over a CONNECT that passed the guard. It hands the connection
// back to the proxy's own server, after a TLS handshake if the client starts one,
// so that requests inside get the same cancellation and recovery as any other.
func (p *Proxy) connect(r *http.Request, client net.Conn, ctx *goproxy.ProxyCtx) {
	defer context.AfterFunc(p.closing, func() { client.Close() })()
	if p.passes(r.URL) {
		p.splice(r.URL.Host, client)
		return
	}
	to := &url.URL{Scheme: "http", Host: r.URL.Host}
	conn, err := p.intercept(to, client, ctx)
	if err != nil {
		client.Close()
	} else if inner := p.newClient(conn, to); !p.tunnels.offer(inner) {
		inner.Close()
	}
}

// intercept returns the connection inside a tunnel, and makes to's scheme https if that is TLS.
func (p *Proxy) intercept(to *url.URL, client net.Conn, ctx *goproxy.ProxyCtx) (net.Conn, error) {
	host := to.Host
	// An error here shows in the reads and writes below.
	_ = client.SetDeadline(time.Now().Add(p.server.ReadHeaderTimeout))
	defer func() { _ = client.SetDeadline(time.Time{}) }()
	if _, err := io.WriteString(client, established); err != nil {
		return nil, err
	}
	conn := &tunnel{Conn: client, ahead: bufio.NewReaderSize(client, 16)}
	const tlsHandshake = 22
	if head, err := conn.ahead.Peek(1); err != nil || head[0] != tlsHandshake {
		return conn, err
	}
	if p.opts.CA == nil {
		p.warnOnce("cannot intercept TLS to "+host+" without a CA", "set Options.CA to one from LoadCA")
		return nil, http.ErrNotSupported
	}
	signed, err := goproxy.TLSConfigFromCA(&p.opts.CA.cert)(host, ctx)
	if err != nil {
		return nil, err
	}
	to.Scheme = "https"
	secure := tls.Server(conn, &tls.Config{Certificates: signed.Certificates, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12})
	if err := secure.Handshake(); err != nil {
		if p.closing.Err() == nil {
			p.warnOnce("a client broke off the TLS handshake for "+host, "have it trust "+p.opts.CA.CertFile()+", with NODE_EXTRA_CA_CERTS or SSL_CERT_FILE")
		}
		return nil, err
	}
	return secure, nil
}

// splice joins a client to a host in Options.Pass or Options.Own, unread.
func (p *Proxy) splice(host string, client net.Conn) {
	defer client.Close()
	remote, err := p.dialUnread(p.closing, "tcp", host)
	if err != nil {
		text := fmt.Sprintf("crosstalk: cannot reach %s: %v\n", host, err)
		fmt.Fprintf(client, "HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", len(text), text)
		return
	}
	defer remote.Close()
	defer context.AfterFunc(p.closing, func() { remote.Close() })()
	if _, err := io.WriteString(client, established); err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		// A client that has only finished sending still gets its answer.
		if _, err := io.Copy(remote, client); err != nil || closeWrite(remote) != nil {
			remote.Close()
		}
	})
	_, _ = io.Copy(client, remote) // however it ends, both ends are closed
	client.Close()
	remote.Close()
	sending.Wait()
}

// replaying keeps the bytes that arrived with a CONNECT, which goproxy's hijack drops.
type replaying struct{ http.ResponseWriter }

func (w replaying) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil || buffered.Reader.Buffered() == 0 {
		return conn, buffered, err
	}
	early := make([]byte, buffered.Reader.Buffered())
	_, err = io.ReadFull(buffered, early)
	return &tunnel{Conn: conn, ahead: bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), conn), 16)}, buffered, err
}

// tunnel is a client's connection after CONNECT, with what has been read ahead of it.
type tunnel struct {
	net.Conn
	ahead *bufio.Reader
}

func (t *tunnel) Read(b []byte) (int, error) { return t.ahead.Read(b) }
func (t *tunnel) CloseWrite() error          { return closeWrite(t.Conn) }

// tunnels is the listener from which the server accepts tunnels.
type tunnels struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newTunnels(addr net.Addr) *tunnels {
	return &tunnels{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (t *tunnels) offer(conn net.Conn) bool {
	select {
	case t.conns <- conn:
		return true
	case <-t.closed:
		return false
	}
}

func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.conns:
		return conn, nil
	case <-t.closed:
		return nil, net.ErrClosed
	}
}

func (t *tunnels) Close() error {
	t.once.Do(func() { close(t.closed) })
	return nil
}

func (t *tunnels) Addr() net.Addr { return t.addr }
