//go:build unix

package proxy

import (
	"errors"
	"net"
	"syscall"
)

// isQuiet reports whether the server has neither closed an idle connection nor
// written to it. A watch would notice too, but maybe only after the next request has left.
func isQuiet(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return true
	}
	quiet := false
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		var one [1]byte
		_, _, err := syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	}) == nil && quiet
}
