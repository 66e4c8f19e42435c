package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/crosstalk/crosstalk/proxy"
)

// homeDir returns the folder for one part of the state that lasts between runs.
func homeDir(part string) (string, error) {
	if home := os.Getenv("CROSSTALK_HOME"); home != "" {
		return filepath.Abs(filepath.Join(home, part))
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for Crosstalk's keys: %w\nhint: set CROSSTALK_HOME to a folder that you can write to", err)
	}
	return filepath.Join(dir, "crosstalk", part), nil
}

func keyDir() (string, error) { return homeDir("login") }

func grantDir() (string, error) { return homeDir("grants") }

func loadCA() (*proxy.CA, error) {
	dir, err := homeDir("ca")
	if err != nil {
		return nil, err
	}
	return proxy.LoadCA(dir)
}
