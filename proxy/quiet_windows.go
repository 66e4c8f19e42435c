package proxy

import "net"

// isQuiet leaves it to a link's watch to notice that the server has closed it.
func isQuiet(net.Conn) bool { return true }
