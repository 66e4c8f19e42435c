//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// A goal is a figure's floor or ceiling, and the value to aim for. Both are 0 for a figure that has none.
type goal struct {
	what, unit string
	must, aim  float64
}

// A figure is what each round gave for a goal.
type figure struct {
	goal
	rounds []float64
}

func (b *bench) report(g goal, rounds []float64) { b.figures = append(b.figures, figure{g, rounds}) }

func (f figure) outcome() string {
	value, sign := median(f.rounds), 1.0
	if f.aim < f.must {
		sign = -1 // less is better
	}
	switch {
	case sign*value >= sign*f.aim:
		return "aim reached"
	case sign*value >= sign*f.must:
		return "reached"
	}
	return "MISSED"
}

func (b *bench) printFigures() {
	if len(b.figures) == 0 {
		return
	}
	lines := []string{"Figure\tMedian\tRange\tMust reach\tAim for\t"}
	for _, f := range b.figures {
		against := "\t\t"
		if f.must != 0 {
			against = fmt.Sprintf("%g%s\t%g%[2]s\t%[4]s", f.must, f.unit, f.aim, f.outcome())
		}
		lines = append(lines, fmt.Sprintf("%s\t%.2f%s\t%.2f-%.2f\t%s", f.what, median(f.rounds), f.unit, slices.Min(f.rounds), slices.Max(f.rounds), against))
	}
	b.table(lines...)
}

func (b *bench) table(lines ...string) {
	w := tabwriter.NewWriter(b.out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n%s\n", strings.Join(lines, "\n"))
	w.Flush()
}

func (b *bench) printMachine() {
	load, _ := os.ReadFile("/proc/loadavg") // it only qualifies the figures
	average, _, _ := strings.Cut(string(load), " ")
	fmt.Fprintf(b.out, "%d cores of %s, load %s, %s\n", runtime.NumCPU(), procField("/proc/cpuinfo", "model name"), average, runtime.Version())
	fmt.Fprintf(b.out, "%d identities, %d connections, %d B tokens, %d B replies; medians of %d rounds at scale %g\n",
		identities, connections, len(b.tokens[0]), replySize, b.rounds, b.scale)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func each[T any](results []T, value func(T) float64) []float64 {
	values := make([]float64, len(results))
	for i, r := range results {
		values[i] = value(r)
	}
	return values
}

// ratios divides round by round, so that each compares neighbours in time.
func ratios(a, b []float64) []float64 {
	out := make([]float64, len(a))
	for i := range a {
		out[i] = a[i] / b[i]
	}
	return out
}
