package proxy

import "syscall"

// An idle socket cannot be checked without blocking here, so every request takes the Transport.
const canPool = false

func isQuiet(syscall.RawConn) bool { return false }
