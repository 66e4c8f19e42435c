//go:build linux

package main

import "fmt"

func againstRelay(b *bench) error {
	relay, err := b.startRelay()
	if err != nil {
		return err
	}
	return throughput(b, relay, b.scaled(12_000), b.scaled(12_000), goal{"Throughput against the relay", "x", 0.8, 1})
}

func againstMitmdump(b *bench) error {
	mitmdump, err := b.startMitmdump()
	if err != nil {
		return err
	}
	// With fewer calls its rounds last about as long as the others'.
	return throughput(b, mitmdump, b.scaled(6_000), b.scaled(600), goal{"Throughput against mitmdump", "x", 10, 15})
}

func throughput(b *bench, baseline *rival, ownCalls, baselineCalls int, g goal) error {
	crosstalk, err := b.startCrosstalk(b.row)
	if err != nil {
		return err
	}
	rivals := []*rival{crosstalk, baseline, b.direct()}
	calls := []int{ownCalls, baselineCalls, ownCalls}
	for i, r := range rivals {
		// The first calls open connections, fetch keys and grow the heap.
		if _, err := b.load(r, identities, calls[i]/10); err != nil {
			return err
		}
	}
	paces, err := alternate(b, len(rivals), func(i int) (pace, error) { return b.load(rivals[i], identities, calls[i]) })
	if err != nil {
		return err
	}
	if err := stop(rivals...); err != nil {
		return err
	}
	lines := []string{"\tcalls a round\tcalls/s\tproxy's CPU µs a call"}
	for i, r := range rivals {
		lines = append(lines, fmt.Sprintf("%s\t%d\t%.0f\t%.0f", r.name, calls[i], median(each(paces[i], pace.rate)), median(each(paces[i], pace.cost))))
	}
	b.table(lines...)
	b.report(g, ratios(each(paces[0], pace.rate), each(paces[1], pace.rate)))
	return nil
}

func (p pace) rate() float64 { return p.perSecond }
func (p pace) cost() float64 { return p.cpuMicros }
