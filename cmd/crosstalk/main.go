// Crosstalk tells whether one user's data, events or authority can reach another
// user through an MCP server. This package holds the commands and their wiring;
// docs/commands.md is the reference.
//
// Results go to standard output and logs to standard error. The exit code is 0
// for ok, 1 for a leak, 2 for a usage or tool error and 3 for inconclusive.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/internal/spelling"
)

const (
	exitOK           = 0
	exitLeak         = 1
	exitError        = 2
	exitInconclusive = 3
)

// app is what the commands share.
type app struct {
	*console.Console
	flags     flags
	serverLog tail
	// stop ends at the first signal and hurry at the second, for a command that handles signals.
	stop, hurry context.Context
	// code is the exit code that the verdict calls for.
	code int
}

func main() {
	// A reader that goes away must not end the run before its reports are written.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The analyzers keep a processor for milliseconds at a time. With one more, traffic does not wait for them.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1)
	}

	a := &app{Console: console.New(os.Stdout, os.Stderr, console.Options{}), stop: context.Background()}
	err := profiled(os.Getenv("CROSSTALK_PROFILE"), a.rootCommand().Execute)
	a.Flush()
	if failed := a.Out.Failed(); failed != nil && !errors.Is(err, failed) {
		err = errors.Join(err, failed)
	}
	if err != nil || a.code == exitError {
		a.serverLog.show(a.Err)
	}
	if err != nil {
		a.showError(err)
		// A leak that was seen stands, whatever else went wrong.
		if a.code != exitLeak {
			a.code = exitError
		}
	}
	os.Exit(a.code)
}

func (a *app) showError(err error) {
	joined, ok := err.(interface{ Unwrap() []error })
	switch {
	case ok && strings.HasPrefix(err.Error()+"\n", joined.Unwrap()[0].Error()+"\n"):
		for _, each := range joined.Unwrap() {
			a.showError(each)
		}
	case errors.Is(err, a.Out.Failed()):
		a.Error(fmt.Errorf("cannot write the results: %w\nhint: send standard output somewhere that takes it all", a.Out.Failed()))
	default:
		a.Error(err)
	}
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group("crosstalk", "Find out whether one user's data, events or authority can reach another user through an MCP server",
		a.demoCommand(), a.sweepCommand(), a.initCommand(), a.doctorCommand(), a.probeCommand(),
		group("proxy", "Watch a server's traffic, over HTTP or stdio", a.listenCommand(), a.stdioCommand()),
		a.runCommand(), a.auditCommand(), a.reproCommand(), a.rulesCommand(), a.loginCommand(), a.tokenCommand(), a.caCommand(), a.versionCommand())
	root.Long = root.Short + `.

Start with "crosstalk demo". For your own server: sweep; then init, doctor and probe.

Exit codes: 0 ok, 1 leak, 2 usage or tool error, 3 inconclusive.`
	root.Version = version()
	root.SetVersionTemplate("crosstalk {{.Version}}\n")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)

	output := &a.flags.output
	root.PersistentFlags().BoolVarP(&output.Verbose, "verbose", "v", false, "log each step, and list every rule in the summary")
	root.PersistentFlags().StringVar(&output.Color, "color", "auto", "`WHEN` to use colour: auto, always or never")
	root.PersistentFlags().BoolVar(&output.JSONLog, "log-json", false, "write logs as JSON lines")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkNoneEmpty(cmd.Flags()); err != nil {
			return err
		}
		if known := []string{"auto", "always", "never"}; !slices.Contains(known, output.Color) {
			return fmt.Errorf("--color cannot be %q\nhint: %s", output.Color, spelling.Hint(output.Color, known))
		}
		a.Console = console.New(os.Stdout, os.Stderr, *output)
		return nil
	}
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args, completion.RunE = cobra.ArbitraryArgs, missingCommand
	}
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = knownTopic
	}
	return root
}

// knownTopic fails for help on a command that does not exist.
func knownTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err == nil && len(rest) > 0 && topic.HasSubCommands() {
		return missingCommand(topic, rest)
	}
	return err
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.ArbitraryArgs, RunE: missingCommand, DisableFlagsInUseLine: true}
	cmd.AddCommand(commands...)
	return cmd
}

// missingCommand fails, so that a mistyped CI step cannot pass by printing help.
func missingCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(os.Stderr)
		if err := cmd.Help(); err != nil {
			return err
		}
		return fmt.Errorf("no command was given\nhint: add one of those above, as in \"%s\"", cmd.Commands()[0].CommandPath())
	}
	var known []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			known = append(known, sub.Name())
		}
		for _, inner := range sub.Commands() {
			if inner.Name() == args[0] {
				return fmt.Errorf("unknown command %q\nhint: did you mean %q?", args[0], inner.CommandPath())
			}
		}
	}
	return fmt.Errorf("unknown command %.40q\nhint: %s", args[0], spelling.Hint(args[0], known))
}

func flagError(cmd *cobra.Command, err error) error {
	help := fmt.Sprintf("\"%s --help\" lists the flags", cmd.CommandPath())
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return fmt.Errorf("%w\nhint: %s", err, help)
	}
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
		return missingCommand(cmd, args)
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
	typed, dashes := unknown.GetSpecifiedName(), "--"
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed, _, _ = strings.Cut(letters, "=")
		dashes = "-"
	}
	if nearest, likely := spelling.Nearest(typed, known); likely && len(typed) > 1 {
		help = "did you mean --" + nearest + "?"
	} else if typed == "token" || typed == "bearer" {
		help = "a flag would show the token to every process; use token_env, token_file or token_command in the config"
	}
	return fmt.Errorf("%s has no flag %s%.40s\nhint: %s", cmd.CommandPath(), dashes, typed, help)
}

// checkNoneEmpty keeps an unset variable in a script from quietly meaning the default.
func checkNoneEmpty(given *pflag.FlagSet) (err error) {
	given.Visit(func(f *pflag.Flag) {
		if f.Value.String() == "" {
			err = fmt.Errorf("--%s is empty\nhint: give it a value, or leave it out", f.Name)
		}
	})
	return err
}

// between checks the number of arguments; most is -1 for no limit.
func between(least, most int, example string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("%s needs an argument\nhint: write it as in: %s", cmd.CommandPath(), example)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("%s was given too many arguments\nhint: write it as in: %s", cmd.CommandPath(), example)
		}
		return nil
	}
}

// firstLine returns an error without its hint.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return console.Line(line)
}
