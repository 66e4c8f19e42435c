//go:build linux

// Command bench measures the crosstalk binary, with every analyzer and the capture
// on, beside a plain relay and mitmdump. docs/performance.md gives the method.
//
//	go run ./internal/bench
//
// It talks only to servers that it starts on loopback. It fails unless every run
// of crosstalk counted every call and had no gap. A figure that misses its goal is
// marked and fails nothing, since figures depend on the machine. It needs Linux,
// where it reads CPU time and memory from /proc.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The load that the goals are stated for.
const (
	identities  = 20
	connections = 16
	replySize   = 1024
)

type options struct {
	rows               []string
	rounds             int
	scale              float64
	binary, mitmdump   string
	profiles, captures string
	limit              time.Duration
}

// scaled returns the count n at the run's scale.
func (o options) scaled(n int) int { return max(min(n/10, 2*identities), int(float64(n)*o.scale)) }

// A row is a group of figures that are measured together.
type row struct {
	name    string
	measure func(*bench) error
}

var rows = []row{
	{"relay", againstRelay}, {"mitmdump", againstMitmdump}, {"uuids", manyUUIDs}, {"text", manyUUIDsInText}, {"images", images},
	{"patch", patches}, {"down", serverDown}, {"sse", eventDelay}, {"streams", idleStreams}, {"audit", audits}, {"limits", limits},
}

func main() {
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = play(role, os.Args[1:])
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, os.Args[1:], os.Stdout)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.limit, fmt.Errorf("the run took more than %s\nhint: raise -limit or lower -scale", o.limit))
	defer cancel()
	b, err := newBench(ctx, o, out)
	if err != nil {
		return err
	}
	defer b.close()
	for _, r := range rows {
		if !slices.Contains(o.rows, r.name) {
			continue
		}
		b.row = r.name
		if err := r.measure(b); err != nil {
			return fmt.Errorf("%s: %w", r.name, errors.Join(context.Cause(ctx), err))
		}
	}
	b.printFigures()
	return nil
}

func parse(args []string) (o options, err error) {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	chosen := flags.String("rows", strings.Join(names[:len(names)-1], ","), "the rows to measure; limits is a check, and runs only if named")
	flags.IntVar(&o.rounds, "rounds", 3, "alternating rounds for each figure")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every count; the goals hold for 1")
	flags.StringVar(&o.binary, "crosstalk", "", "the `binary` to measure (default: built from this checkout)")
	flags.StringVar(&o.mitmdump, "mitmdump", "", "mitmdump's `path` (default: that of internal/gates/har-install.sh, or on PATH)")
	flags.StringVar(&o.profiles, "profiles", "", "write crosstalk's CPU and memory profiles to this `folder`")
	flags.StringVar(&o.captures, "captures", "", "keep the captures in this `folder`")
	flags.DurationVar(&o.limit, "limit", 20*time.Minute, "give up after this long")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.rows = strings.Split(*chosen, ",")
	for _, name := range o.rows {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("there is no row %q\nhint: choose from %s", name, strings.Join(names, ", "))
		}
	}
	if inRange := o.rounds >= 1 && o.rounds <= 100 && o.scale > 0 && o.scale <= 10; !inRange || flags.NArg() > 0 {
		return o, errors.New("the options are out of range\nhint: -rounds is 1 to 100, -scale is above 0 and at most 10, and there are no other arguments")
	}
	return o, nil
}
