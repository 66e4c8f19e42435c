package rig

import (
	"fmt"
	"slices"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
	"github.com/crosstalk/crosstalk/proxy/traffic"
	"github.com/crosstalk/crosstalk/rules"
	"github.com/crosstalk/crosstalk/upstream"
)

// loadAPIs reads the upstreams' OpenAPI files, by upstream.
func loadAPIs(cfg *config.Config) (map[string]*upstream.OpenAPI, error) {
	apis := map[string]*upstream.OpenAPI{}
	for _, u := range cfg.Upstreams {
		if u.OpenAPI == "" {
			continue
		}
		api, err := upstream.LoadOpenAPI(cfg.Resolve(u.OpenAPI))
		if key := "upstreams." + u.Name + ".openapi"; err != nil {
			return nil, fmt.Errorf("%s:%d: %s: %w", cfg.Path, cfg.Line(key), key, err)
		}
		apis[u.Name] = api
	}
	return apis, nil
}

func (r *Rig) startUpstreams() error {
	apis, err := loadAPIs(r.Config)
	if err != nil {
		return err
	}
	var network *upstream.Network
	if slices.ContainsFunc(r.Config.Upstreams, func(u config.Upstream) bool { return len(u.Hosts) > 0 }) {
		ca, err := r.LoadCA()
		if err != nil {
			return err
		}
		network = upstream.NewNetwork(ca)
	}
	for _, u := range r.Config.Upstreams {
		server, err := upstream.Start(upstream.Options{
			Name: u.Name, Listen: u.Listen, Forward: u.Forward, AuthorizedBy: r.Config.Authorized.By,
			Forwarded: u.Credential == rules.Forwarded, Shared: u.Credential == rules.Shared, UserHeader: u.UserHeader,
			Replies: u.Replies, OpenAPI: apis[u.Name], Hosts: u.Hosts, Network: network,
			AllowRemote: r.AllowRemote, RootCAs: r.roots, Recorder: r.Recorder, Log: r.Log,
		})
		if err != nil {
			return explainListen(err, "the upstream "+u.Name, u.Listen, "upstreams."+u.Name+".listen")
		}
		r.Upstreams = append(r.Upstreams, server)
	}
	if network != nil {
		r.Outgoing = r.Upstreams[0].URL()
	}
	return nil
}

// hideKey redacts a secret in a variable of a stdio user's. If no other user's
// variable is written the same, an upstream that checks keys takes it for hers.
func (r *Rig) hideKey(id config.Identity, variable string, secret traffic.Secret) {
	checksKeys := slices.ContainsFunc(r.Config.Upstreams, func(u config.Upstream) bool { return u.Credential == rules.Forwarded })
	common := slices.ContainsFunc(r.Config.Identities, func(other config.Identity) bool {
		return other.Name != id.Name && other.Env[variable] == id.Env[variable]
	})
	if checksKeys && !common {
		r.Recorder.Label(secret, id.Name, traffic.Identity{Issuer: id.Issuer, Subject: id.Subject})
	} else {
		r.Recorder.Hide(secret)
	}
}
