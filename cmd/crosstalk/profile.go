package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
)

// profiled calls run and, given a prefix, writes PREFIX.cpu.prof and
// PREFIX.mem.prof for it, so that the benchmark can profile the real binary.
func profiled(prefix string, run func() error) error {
	if prefix == "" {
		runtime.MemProfileRate = 0 // linking pprof turns the sampling on
		return run()
	}
	failed := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("cannot write a profile: %w\nhint: unset CROSSTALK_PROFILE, or start it with a folder that you can write to", err)
	}
	cpu, err := os.Create(prefix + ".cpu.prof")
	if err != nil {
		return failed(err)
	}
	defer cpu.Close()
	memory, err := os.Create(prefix + ".mem.prof")
	if err != nil {
		return failed(err)
	}
	defer memory.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return failed(err)
	}
	err = run()
	pprof.StopCPUProfile()
	return errors.Join(err, failed(pprof.Lookup("allocs").WriteTo(memory, 0)))
}
