package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// stopSignals lists the signals that end a run in good order.
func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// onSignals returns a context that the first stop signal ends, and one that the
// second ends, for the user who will not wait for open requests. No signal kills
// the process from here on, so the reports are always written.
func onSignals() (stop, hurry context.Context) {
	arrived := make(chan os.Signal, 2)
	signal.Notify(arrived, stopSignals()...)
	stop, first := context.WithCancel(context.Background())
	hurry, second := context.WithCancel(context.Background())
	go func() {
		<-arrived
		first()
		<-arrived
		second()
	}()
	return stop, hurry
}
