package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/console"
	"github.com/crosstalk/crosstalk/internal/spelling"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

func (a *app) loginCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "login NAME",
		Short: "Sign an identity in through the server's own OAuth flow",
		Long: `Sign in an identity that has sign_in: true, in your browser, and keep the grant
for later runs against this target, which refresh it as needed. Use a test account,
and a private window for each user. BROWSER names the program to open.

A server whose login provider is the test login server needs none of this.`,
		Example: "  crosstalk login alice\n  crosstalk login bob --no-browser",
		Args:    between(1, 1, "crosstalk login alice"),
		RunE:    func(_ *cobra.Command, args []string) error { return a.login(args[0], noBrowser) },
	}
	a.flags.addTarget(cmd)
	a.flags.addConfig(cmd)
	a.flags.addDialling(cmd)
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the page's address")
	return cmd
}

func (a *app) login(name string, noBrowser bool) error {
	stop, _ := a.onSignals()
	cfg, err := a.flags.loadServer()
	if err != nil {
		return err
	}
	id, err := signingIn(cfg, name)
	if err != nil {
		return err
	}
	r, err := a.newRig(cfg)
	if err != nil {
		return err
	}
	defer r.Stop(stop)
	if err := r.Record(traffic.Run{}); err != nil {
		return err
	}
	if err := r.StartBackstage(); err != nil {
		return err
	}
	if err := r.StartServer(stop); err != nil {
		return err
	}
	if err := r.Reach(stop); err != nil {
		return err
	}
	user, err := r.SignIn(id)
	if err != nil {
		return err
	}
	file, err := user.Login(stop, func(page string) {
		a.Err.Printf("Sign in as %s on this page. If it takes you for another user, open it in a private window.\n\n  %s\n\n", name, console.Line(page))
		if !noBrowser {
			openBrowser(page)
		}
	})
	if err != nil {
		return err
	}
	a.Out.Printf("%s is signed in. The grant is in %s; delete that file to sign out.\n", name, file)
	return nil
}

func signingIn(cfg *config.Config, name string) (config.Identity, error) {
	var names []string
	for _, id := range cfg.Identities {
		switch names = append(names, id.Name); {
		case id.Name != name:
		case !id.SignIn:
			return id, cfg.Errorf("identities."+name, "does not sign in\nhint: give it sign_in: true, in place of any token source")
		default:
			return id, nil
		}
	}
	wayOut := "add it under identities, as in alice: {sign_in: true}"
	if nearest, likely := spelling.Nearest(name, names); likely {
		wayOut = fmt.Sprintf("did you mean %q?", nearest)
	}
	return config.Identity{}, fmt.Errorf("%s has no identity %.40q\nhint: %s", cfg.Path, name, wayOut)
}

// openBrowser may fail in silence, since the page's address has been printed.
func openBrowser(page string) {
	command := strings.Fields(os.Getenv("BROWSER"))
	switch {
	case len(command) > 0:
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	default:
		command = []string{"xdg-open"}
	}
	go exec.Command(command[0], slices.Concat(command[1:], []string{page})...).Run() //nolint:errcheck // as said above
}
