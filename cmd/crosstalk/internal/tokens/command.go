package tokens

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/textfile"
)

const commandTimeout = time.Minute

// run returns what a token command prints. Its standard error is not shown: a
// command that logs in tends to print the password or the token there.
func run(ctx context.Context, program config.Program, dir string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := shell(limited, program.Line)
	if len(program.Args) > 0 {
		cmd = exec.CommandContext(limited, program.Args[0], program.Args[1:]...)
	}
	out := &cappedOutput{full: cancel}
	cmd.Dir, cmd.Stdout, cmd.WaitDelay = dir, out, time.Second
	endTreeOnCancel(cmd)

	const byHand = "\nhint: run it by hand in the config's folder; it must print the token and exit 0 without asking for input"
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		return "", fmt.Errorf("token_command was stopped: %w", ctx.Err())
	case len(out.text) > maxSize:
		return "", fmt.Errorf("token_command printed more than the limit of %d KiB"+byHand, maxSize>>10)
	case limited.Err() != nil:
		return "", fmt.Errorf("token_command did not finish within %v"+byHand, commandTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("token_command failed: %w"+byHand, err)
	}
	text, err := textfile.Decode(out.text)
	if err != nil {
		return "", fmt.Errorf("in the output of token_command, %w"+byHand, err)
	}
	return text, nil
}

// cappedOutput collects output, and calls full once it passes maxSize.
type cappedOutput struct {
	text []byte
	full func()
}

func (c *cappedOutput) Write(p []byte) (int, error) {
	if len(c.text) <= maxSize {
		c.text = append(c.text, p...)
	}
	if len(c.text) > maxSize {
		c.full()
	}
	return len(p), nil
}
