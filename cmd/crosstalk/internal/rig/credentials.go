package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/tokens"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/upstream/login"
)

// sources holds the token source of each identity that has one, by name.
type sources map[string]*tokens.Source

func newSources(cfg *config.Config) sources {
	all := sources{}
	for _, id := range cfg.Identities {
		if !id.Given() {
			continue
		}
		source := tokens.Bearer
		if id.Header != "" || id.Argument != "" {
			source = tokens.HeaderValue
		}
		all[id.Name] = source(cfg, "identities."+id.Name, id.Source)
	}
	return all
}

// Label fetches the identities' tokens and tells the recorder whose they are.
// It goes on past one that cannot be had, and returns every such error.
func (r *Rig) Label(ctx context.Context) error { return r.sources.label(ctx, r.Config, r.Recorder) }

// LabelStored is Label for the tokens that are in a variable or a file. The others
// must wait: a command may ask the test login server, or the server itself.
func (r *Rig) LabelStored(ctx context.Context) error {
	stored := maps.Clone(r.sources)
	maps.DeleteFunc(stored, func(_ string, s *tokens.Source) bool { return !s.Stored() })
	return stored.label(ctx, r.Config, r.Recorder)
}

// Label is [Rig.Label] for a recorder that belongs to no rig.
func Label(ctx context.Context, cfg *config.Config, rec *traffic.Recorder) error {
	return newSources(cfg).label(ctx, cfg, rec)
}

func (s sources) label(ctx context.Context, cfg *config.Config, rec *traffic.Recorder) error {
	var failures []error
	for _, id := range cfg.Identities {
		// Whoever signs in does so later, and only if she is needed.
		if source := s[id.Name]; source != nil && !id.SignIn {
			token, err := source.Get(ctx)
			if err != nil {
				failures = append(failures, err)
				continue
			}
			rec.Label(token, id.Name, traffic.Identity{Issuer: id.Issuer, Subject: id.Subject})
		}
	}
	return errors.Join(failures...)
}

var (
	variable   = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)
	reference  = regexp.MustCompile(variable.String() + `|\{\{token\}\}`)
	secretName = regexp.MustCompile(`(?i)token|key|secret|passw|credential`)
)

// Env returns what the config adds to the environment of an identity's stdio
// process, with each ${NAME} and {{token}} filled in and hidden from the recording.
func (r *Rig) Env(ctx context.Context, id config.Identity) (env []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(id.Env)) {
		value := reference.ReplaceAllStringFunc(id.Env[name], func(ref string) string {
			secret, failed := r.resolve(ctx, id, ref)
			if failed != nil && err == nil {
				err = fmt.Errorf("identities.%s.env.%s: %w", id.Name, name, failed)
			}
			if r.Recorder != nil {
				r.hideKey(id, name, secret)
			}
			return secret.Reveal()
		})
		if r.Recorder != nil && secretName.MatchString(name) {
			r.hideKey(id, name, traffic.NewSecret(value))
		}
		env = append(env, name+"="+value)
	}
	return env, err
}

// lookUp returns the value of a ${NAME}.
func lookUp(ref string) (traffic.Secret, error) {
	name := strings.Trim(ref, "${}")
	value, ok := os.LookupEnv(name)
	if !ok {
		return traffic.Secret{}, fmt.Errorf("the environment variable %s is not set\nhint: export it before you run crosstalk", name)
	}
	return traffic.NewSecret(value), nil
}

func (r *Rig) resolve(ctx context.Context, id config.Identity, ref string) (traffic.Secret, error) {
	if variable.MatchString(ref) {
		return lookUp(ref)
	}
	if source := r.sources[id.Name]; source != nil {
		return source.Get(ctx)
	}
	for _, user := range Users(r.Config) {
		if user.Name != id.Name {
			continue
		}
		server := r.Login
		if server == nil {
			var err error
			if server, err = login.Offline(LoginOptions(r.Config, r.KeyDir)); err != nil {
				return traffic.Secret{}, err
			}
		}
		return server.Mint(TokenFor(user))
	}
	return traffic.Secret{}, errors.New("there is no token to put in place of {{token}}\nhint: give the identity token_env, token_file or token_command, or add the key login")
}
