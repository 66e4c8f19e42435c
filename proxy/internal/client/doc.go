// Package client is the MCP client that probes and the sweep drive a server with.
// It speaks every revision and transport, acts as several users, and sends what it
// is given, whether or not that obeys the protocol. It judges nothing.
//
// [Client.Do] is the usual way to send a [Request]: it connects, reopens a session
// that has expired, answers the server's questions and waits for a task.
// [Client.Begin] and [Conn.Send] send without waiting, for requests that must
// overlap. [Client.Pages] follows a list. A request's note, set with
// [Request.Noted], is recorded just before it leaves.
//
// Every request goes to the proxy or to a tapped process, whatever address the
// server names. Every wait has a limit. What is registered with [Client.Later] is
// undone by [Client.Tidy] and [Client.Close], also after an interrupt.
package client
