// Package probe drives an MCP server as two users, A and B, so that every leak
// class gets a chance to show.
//
// A probe is one more client. It sends requests through the proxy, or through
// the stdio tap, and records notes on what it is about to do. It never computes
// a verdict: the analyzers read that from the recorded events, so the audit of a
// probe's capture gives the same report as the run.
//
// Probes call only the tools that [Config] names, and change only what they can
// show that they made. They delete that where the config says how, cancel their tasks and end their sessions
// and processes, also after an interrupt. Every wait has a limit. They present
// only credentials that the caller supplied or had minted, and copies of those
// with a broken signature.
package probe
