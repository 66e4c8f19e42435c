// Package outcome is the one answer to "was that call accepted, refused or
// failed?", for probes and analyzers alike.
//
// It goes by HTTP statuses, JSON-RPC error codes and isError, never by what a
// reply says. Many tools say no in an ordinary result, and many report a passing
// fault the way they refuse, so most outcomes prove nothing alone: compare the
// reply with a control, by [Holds] or [Shape.Like].
package outcome

import (
	"net/http"

	"github.com/tidwall/gjson"
)

// Outcome is what the protocol says became of a call.
type Outcome uint8

const (
	// Unknown means that no answer has come yet.
	Unknown Outcome = iota
	// Accepted is a 2xx status with no error and no isError.
	Accepted
	// Refused is a no in any form: HTTP 4xx, a JSON-RPC error or isError.
	Refused
	// Failed proves nothing: a 5xx, a throttle, or a fault in the request's form.
	Failed
	// Unanswered means that the stream ended first, or the client gave up.
	Unanswered
)

// The JSON-RPC error codes that have a meaning of their own.
const (
	CodeParse              = -32700
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeNoResource         = -32002
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Answer holds all of a reply that decides its outcome.
type Answer struct {
	// Status is the HTTP status, or 0 if there was none.
	Status int
	// Error says that the reply is a JSON-RPC error or has isError set.
	Error bool
	// Code is the JSON-RPC error's code, or 0.
	Code int64
}

// Read returns the answer in a JSON-RPC response, which may be empty.
func Read(status int, response string) Answer {
	fault := gjson.Get(response, "error")
	return Answer{Status: status, Error: fault.Type != gjson.Null || gjson.Get(response, "result.isError").Bool(), Code: fault.Get("code").Int()}
}

// Outcome judges the answer. With no status it goes by the JSON-RPC response alone.
func (a Answer) Outcome() Outcome {
	byStatus := Accepted
	if a.Status != 0 {
		byStatus = OfStatus(a.Status)
	}
	if byStatus == Failed || a.TurnsAway() || byStatus == Accepted && !a.Error {
		return byStatus
	}
	switch a.Code {
	case CodeParse, CodeMethodNotFound, CodeHeaderMismatch, CodeMissingCapability, CodeUnsupportedVersion:
		return Failed
	}
	return Refused
}

// TurnsAway reports whether the status is 401 or 403.
func (a Answer) TurnsAway() bool {
	return a.Status == http.StatusUnauthorized || a.Status == http.StatusForbidden
}

// Deliberate reports whether a refusal's code says that it is about this very
// request. Any other may be a passing fault, until a control shows otherwise.
func (a Answer) Deliberate() bool {
	return a.Outcome() == Refused && (a.TurnsAway() || a.Status == http.StatusNotFound || a.Code == CodeInvalidParams || a.Code == CodeNoResource)
}

// OfStatus judges an HTTP status alone.
func OfStatus(status int) Outcome {
	switch status {
	case http.StatusNotAcceptable, http.StatusRequestTimeout, http.StatusLengthRequired, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity, http.StatusTooManyRequests:
		return Failed
	}
	switch status / 100 {
	case 2:
		return Accepted
	case 4:
		return Refused
	}
	return Failed
}
