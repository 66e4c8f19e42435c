package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/draft"
)

var errOneServer = errors.New("crosstalk init needs one server\nhint: write it as in: crosstalk init http://127.0.0.1:8000/mcp; or, for stdio: crosstalk init -- node server.js")

func (a *app) initCommand() *cobra.Command {
	var start draft.Start
	var output string
	cmd := &cobra.Command{
		Use:   "init URL",
		Short: "Draft a crosstalk.yaml from the server's own lists",
		Long: `Draft a crosstalk.yaml from the server's tool schemas, annotations and resource
templates. It calls no tool, and every guess is commented out for you to check.

If the server wants a login, say where the first user's token is with --token-env
or --token-file, or use --login. For a stdio server, give its command after --.`,
		Example: "  crosstalk init http://127.0.0.1:8000/mcp --token-env ALICE_TOKEN\n  crosstalk init -- node server.js",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case cmd.ArgsLenAtDash() == 0 && len(args) > 0:
				start.Command = args
			case len(args) == 1 && a.flags.target == "":
				if err := config.CheckURL(args[0]); err != nil {
					return fmt.Errorf("the server's address %w", err)
				}
				a.flags.target = args[0]
			case len(args) > 0:
				return errOneServer
			}
			return a.draftConfig(start, output)
		},
	}
	a.flags.addTarget(cmd)
	a.flags.addProbing(cmd)
	cmd.Flags().StringVar(&start.TokenEnv, "token-env", "", "the environment variable, by `NAME`, that holds the first user's token")
	cmd.Flags().StringVar(&start.TokenFile, "token-file", "", "the `FILE` that holds the first user's token")
	cmd.Flags().StringVar(&start.Header, "header", "", "send the token as an API key, in the header with this `NAME`")
	cmd.Flags().BoolVar(&start.Login, "login", false, "have the test login server sign the tokens; the server must trust it")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`, or - for standard output (default the config)")
	cmd.Flags().BoolVar(&a.flags.overwrite, "overwrite", false, "replace the file if it exists")
	return cmd
}

func (a *app) draftConfig(start draft.Start, output string) error {
	f := &a.flags
	switch {
	case start.TokenEnv != "" && start.TokenFile != "", start.Login && start.TokenEnv+start.TokenFile != "":
		return errors.New("the first user has more than one token source\nhint: keep one of --token-env, --token-file and --login")
	case start.TokenEnv != "" && !config.IsVariableName(start.TokenEnv):
		return errors.New("--token-env is not the name of an environment variable\nhint: give the name alone, as in ALICE_TOKEN: no $, and not the token itself")
	}
	existing, err := f.existingConfig(start)
	if err != nil {
		return err
	}
	start.Target, start.AuthorizedBy, start.Revision = f.target, f.authorizedBy, f.revision
	if existing != nil {
		start.Target = existing.Target
	}
	if start.Target == "" && len(start.Command) == 0 {
		return errOneServer
	}
	output = cmp.Or(output, f.config, config.DefaultFile)
	if output != "-" && !f.overwrite && exists(output) {
		return fmt.Errorf("%s already exists\nhint: add --output - to print a new draft, or --overwrite to replace the file", output)
	}
	if err := start.Locate(output, f.targetCA); err != nil {
		return err
	}
	server, err := a.surveyFor(&start, existing, output)
	if err != nil {
		return err
	}
	text, guesses := draft.Write(start, server)
	if output == "-" {
		a.Out.Printf("%s", text)
		return nil
	}
	if err := writeNew(output, text, f.overwrite); err != nil {
		return fmt.Errorf("cannot write %s: %w\nhint: run it in a folder that you can write to, or add --output FILE", output, cause(err))
	}
	a.Out.Printf("The server is %s.\nWrote %s, with %s commented out under probes.\n\n", describeServer(server), output, count(guesses, "guessed call"))
	a.Out.Printf("Next:\n  1. Give it two test users, under identities.\n  2. Check the guesses, and remove the # before the right ones.\n  3. Run \"crosstalk doctor\", then \"crosstalk probe\".\n")
	return nil
}

// writeNew leaves either the whole file or what was there before.
func writeNew(path, text string, overwrite bool) error {
	to := path
	if overwrite {
		to = fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	}
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o644))
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = cmp.Or(err, file.Close()); err == nil && overwrite {
		err = os.Rename(to, path)
	}
	if err != nil {
		_ = os.Remove(to) // the first error is the one to tell
	}
	return err
}
