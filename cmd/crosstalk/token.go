package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
	"github.com/crosstalk/crosstalk/upstream/login"
)

func (a *app) tokenCommand() *cobra.Command {
	var asked login.Token
	var claims []string
	cmd := &cobra.Command{
		Use:   "token NAME",
		Short: "Print a token from the test login server",
		Long: `Print a token that the test login server has signed for NAME: an identity or a
login user in the config, or else any subject. The login server need not be
running. Only a server that trusts it accepts the token.`,
		Example: "  crosstalk token alice\n  crosstalk token alice --scope notes:read --lifetime 8h",
		Args:    between(1, 1, "crosstalk token alice"),
		RunE:    func(_ *cobra.Command, args []string) error { return a.token(args[0], asked, claims) },
	}
	a.flags.addConfig(cmd)
	a.flags.addTarget(cmd)
	cmd.Flags().StringVar(&asked.Issuer, "issuer", "", "sign as the issuer with this `NAME` in login.issuers")
	cmd.Flags().StringArrayVar(&asked.Audience, "audience", nil, "the token's `AUD` (default the config's audience, or else the target); repeats")
	cmd.Flags().StringSliceVar(&asked.Scope, "scope", nil, "a `SCOPE` in place of the user's own; repeats")
	cmd.Flags().StringArrayVar(&claims, "claim", nil, "a further claim as `NAME=VALUE`, in JSON or plain text; repeats")
	cmd.Flags().DurationVar(&asked.Lifetime, "lifetime", time.Hour, "how long it lasts; negative for one that has expired")
	cmd.Flags().BoolVar(&asked.Opaque, "opaque", false, "mint an opaque token instead of a JWT")
	return cmd
}

func (a *app) token(name string, asked login.Token, claims []string) error {
	cfg, err := a.flags.load()
	if err != nil {
		return err
	}
	hasLogin := cfg.Login != nil
	if !hasLogin {
		cfg.Login = &config.Login{Listen: config.DefaultLoginListen}
	}
	token, err := describeToken(cfg, name, asked, claims)
	if err != nil {
		return err
	}
	dir, err := keyDir()
	if err != nil {
		return err
	}
	server, err := login.Offline(rig.LoginOptions(cfg, dir))
	if err != nil {
		return err
	}
	secret, err := server.Mint(token)
	if err != nil {
		return err
	}
	if !hasLogin && a.Err.Style.Width > 0 {
		a.Log.Warn().Msg("the config has no login key, so no run will publish the key that checks this token; add the line \"login: {}\"")
	}
	a.Out.Printf("%s\n", secret.Reveal())
	return nil
}

// describeToken lays what the flags ask for over what the config says of a user.
func describeToken(cfg *config.Config, name string, asked login.Token, claims []string) (login.Token, error) {
	token := login.Token{Subject: name}
	users := rig.Users(cfg)
	if i := slices.IndexFunc(users, func(u login.User) bool { return u.Name == name }); i >= 0 {
		token = rig.TokenFor(users[i])
	} else if i := slices.IndexFunc(cfg.Identities, func(id config.Identity) bool { return id.Name == name }); i >= 0 && cfg.Identities[i].Subject != "" {
		token.Subject = cfg.Identities[i].Subject
	}
	if asked.Lifetime == 0 {
		return token, errors.New("--lifetime is zero\nhint: give a time such as 8h, or --lifetime=-1h for a token that has expired")
	}
	token.Audience, token.Lifetime, token.Opaque = asked.Audience, asked.Lifetime, asked.Opaque
	if asked.Issuer != "" {
		token.Issuer = asked.Issuer
	}
	if asked.Scope != nil {
		token.Scope = asked.Scope
	}
	all := map[string]any{}
	maps.Copy(all, token.Claims)
	for _, claim := range claims {
		key, text, ok := strings.Cut(claim, "=")
		if !ok || key == "" {
			return token, fmt.Errorf("--claim %.40q has no name and value\nhint: write it as in --claim email=alice@example.com", claim)
		}
		all[key] = text
		if json.Valid([]byte(text)) {
			all[key] = json.RawMessage(text)
		}
	}
	token.Claims = all
	return token, nil
}
