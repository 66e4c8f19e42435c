package rig

import (
	"cmp"
	"context"
	"crypto/x509"
	"time"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/signin"
	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/tokens"
	"github.com/crosstalk/crosstalk/proxy/traffic"
)

const defaultSignInTimeout = 30 * time.Second

// addSignIns gives a source to each identity that signs in, which it does when
// its token is first needed.
func (r *Rig) addSignIns() {
	for _, id := range r.Config.Identities {
		if !id.SignIn {
			continue
		}
		var user *signin.User
		r.sources[id.Name] = tokens.Fetched("identities."+id.Name, func(ctx context.Context) (_ string, _ time.Duration, err error) {
			if user == nil {
				if user, err = r.SignIn(id); err != nil {
					return "", 0, err
				}
			}
			return user.Token(ctx)
		})
	}
}

// SignIn prepares an identity to sign in to the target. It comes after StartBackstage.
func (r *Rig) SignIn(id config.Identity) (*signin.User, error) {
	cfg := r.Config
	o := signin.Options{
		Name: id.Name, Scope: id.Scope, Target: cfg.Target, Guard: r.guard, LoginHosts: cfg.LoginHosts, Roots: r.roots,
		Dir: r.GrantDir, Recorder: r.Recorder, Timeout: cmp.Or(cfg.Probes.Timeout, defaultSignInTimeout),
	}
	if r.Login != nil {
		o.TestLogin = r.Login.Issuer("")
	}
	if r.Login != nil && cfg.Login.TLS {
		ca, err := r.LoadCA()
		if err != nil {
			return nil, err
		}
		if r.roots != nil {
			o.Roots = r.roots.Clone()
		} else if o.Roots, err = x509.SystemCertPool(); err != nil {
			o.Roots = x509.NewCertPool()
		}
		o.Roots.AppendCertsFromPEM(ca.PEM())
	}
	return signin.New(o), nil
}

// labelOf says whom an identity's token stands for, if it names nobody. One who signs
// in at the test login server is that server's user, so that a token which the
// server under test got there for her is known to be hers.
func (r *Rig) labelOf(id config.Identity) traffic.Identity {
	if id.SignIn && r.Login != nil && r.Config.KnowsAtLogin(id) {
		return traffic.Identity{Issuer: r.Login.Issuer(id.Issuer), Subject: id.Subject}
	}
	return traffic.Identity{Issuer: id.Issuer, Subject: id.Subject}
}
