package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// lastChance is how long the program outlives a second signal. As a rule that is
// enough for the reports, and the capture never needs more than a fifth of it.
const lastChance = time.Second

// stopSignals lists the signals that end a run in good order.
func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// onSignals returns a context that the first stop signal ends, and one that the
// second ends, for the user who will not wait. The program then exits, whatever
// it is still doing.
func (a *app) onSignals() (stop, hurry context.Context) {
	arrived := make(chan os.Signal, 2)
	signal.Notify(arrived, stopSignals()...)
	stop, first := context.WithCancel(context.Background())
	hurry, second := context.WithCancel(context.Background())
	a.stop, a.hurry = stop, hurry
	a.StopWaitingAfter(stop.Done())
	go func() {
		<-arrived
		first()
		<-arrived
		second()
		time.Sleep(lastChance)
		time.AfterFunc(lastChance/10, func() { os.Exit(exitError) }) // standard error may be stuck too
		a.Error(errors.New("a second signal ended the run before it had finished\nhint: \"crosstalk audit\" gives the reports from its capture, if it had one"))
		os.Exit(exitError)
	}()
	return stop, hurry
}

// after returns a channel that is closed some time after ctx has ended.
func after(ctx context.Context, wait time.Duration) <-chan struct{} {
	over := make(chan struct{})
	context.AfterFunc(ctx, func() { time.AfterFunc(wait, func() { close(over) }) })
	return over
}
