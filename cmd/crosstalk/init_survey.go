package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/draft"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/proxy/probe"
)

// existingConfig returns the config that is there already, if init should build on it.
func (f *flags) existingConfig(start draft.Start) (*config.Config, error) {
	if f.noConfig || len(start.Command) > 0 || !exists(cmp.Or(f.config, config.DefaultFile)) {
		return nil, nil
	}
	cfg, err := f.readConfig()
	switch {
	case err != nil && (f.overwrite || start.HasToken()):
		return nil, nil // a file that is about to be replaced may well be broken
	case err != nil:
		return nil, err
	case start.HasToken() && f.target != "" && cfg.Target != "" && config.Origin(cfg.Target) != config.Origin(f.target):
		return nil, nil
	}
	return cfg, f.override(cfg)
}

// surveyFor reads the server's lists, and adds to the draft what it took to read them.
func (a *app) surveyFor(start *draft.Start, existing *config.Config, output string) (*probe.Server, error) {
	a.onSignals()
	cfg, err := config.Parse(output, start.Head())
	if err == nil {
		err = a.flags.override(cfg)
	}
	if err != nil {
		return nil, err
	}
	if !start.HasToken() && len(start.Command) == 0 {
		cfg.Identities = nil
	}
	if existing != nil {
		a.keep(start, existing, output)
		if start.HasToken() {
			existing.Identities, existing.Login = cfg.Identities, cmp.Or(existing.Login, cfg.Login)
		}
		// A token flag needs none of the config's ports, which a proxy listen may hold.
		if !start.HasToken() || existing.Serve != nil || start.Login {
			cfg = existing
		}
	}
	server, err := a.survey(cfg)
	switch {
	case !errors.Is(err, probe.ErrRefused):
	case len(cfg.Identities) == 0:
		err = fmt.Errorf("%s\nhint: export a test user's token, and add --token-env ALICE_TOKEN; or add --login if the server trusts the test login server; for a server with its own OAuth flow, start from a config with identities: {alice: {sign_in: true}, bob: {sign_in: true}}", firstLine(err))
	case cfg != existing && existing != nil && len(existing.Upstreams) > 0:
		return a.survey(existing)
	case len(cfg.Upstreams) == 0 && len(cfg.Command) == 0 && cfg.Serve == nil && !start.Login:
		// The server may check each key with its API, for which nothing stands in yet.
		cfg.Upstreams = []config.Upstream{{Name: "api", Listen: config.DefaultUpstreamListen}}
		if server, again := a.survey(cfg); again == nil {
			start.Kept += "\n# The server checks each user's key with this API.\nupstreams:\n  api: {listen: " + config.DefaultUpstreamListen + ", credential: forwarded}\n"
			return server, nil
		}
	}
	return server, err
}

// keep carries over to the draft whatever of the config the flags do not replace.
func (a *app) keep(start *draft.Start, existing *config.Config, output string) {
	replaced := []string{"version", "target", "command", "probes"}
	for key, given := range map[string]bool{
		"identities": start.HasToken(), "target_ca": a.flags.targetCA != "", "serve": existing.Serve == nil,
		"authorized": start.AuthorizedBy != "" || existing.Authorized.By == "",
	} {
		if given {
			replaced = append(replaced, key)
		}
	}
	start.Kept = existing.Without(replaced...)
	if _, err := config.Parse(output, start.Head()); err != nil || existing.Without() == "" && existing.Line("identities")+existing.Line("upstreams") > 0 {
		start.Kept = ""
		a.Log.Warn().Str("hint", "copy its keys over by hand").Msg("the draft leaves out what is in " + existing.Path)
	} else if start.Kept != "" && output != "-" && filepath.Dir(output) != existing.Dir() {
		a.Log.Warn().Str("hint", "check the relative paths in it").Msg("the draft has keys from " + existing.Path + ", which is in another folder")
	}
}

func (a *app) survey(cfg *config.Config) (*probe.Server, error) {
	cfg.Identities = cfg.Identities[:min(1, len(cfg.Identities))]
	cfg.Probes.Config = probe.Config{Revision: cfg.Probes.Revision, Timeout: cfg.Probes.Timeout}
	if len(cfg.Command) > 0 {
		if err := checkProgram(cfg.Command[0]); err != nil {
			return nil, err
		}
	}
	r, err := a.newRig(cfg)
	if err != nil {
		return nil, err
	}
	defer r.Stop(a.stop)
	o, err := a.startLooking(a.stop, r)
	if err != nil {
		return nil, err
	}
	if err := rig.CheckTokens(a.stop, probe.Options{Identities: o.Identities}); err != nil {
		return nil, err
	}
	return probe.Survey(a.stop, o)
}
