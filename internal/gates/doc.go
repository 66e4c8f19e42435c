// Package gates holds Crosstalk's end-to-end tests, and nothing to import.
//
// Tests that need only Go run with the rest. Those against other people's
// software have the build tag gates: .ci/gates installs their targets and runs
// them. Every target runs on loopback and is stopped when its test ends.
package gates
