//go:build unix

package proxy

import (
	"errors"
	"syscall"
)

const canPool = true

// isQuiet reports whether the server has neither closed an idle connection nor written to it.
func isQuiet(conn syscall.RawConn) (quiet bool) {
	return conn != nil && conn.Control(func(fd uintptr) {
		var one [1]byte
		_, err := syscall.Read(int(fd), one[:]) // Go's sockets do not block
		quiet = errors.Is(err, syscall.EAGAIN)
	}) == nil && quiet
}
