// Package capture writes the events of a run to a file and reads them back. It
// also reads HAR files, and merges any number of both into one timeline.
//
// A capture gives back exactly the events that were written, so judging it gives
// the report of the run itself. Every later version reads the format
// crosstalk/capture/1, which docs/captures.md specifies.
//
// Nothing is passed over in silence. A line that is torn, damaged or missing, a
// run that has no end, and whatever a HAR file left out all become gap events,
// which keep the rules that they could affect from being ok.
package capture
