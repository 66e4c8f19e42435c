package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/rig"
)

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

func variablePart(name string) string {
	return notInVariable.ReplaceAllString(strings.ToUpper(name), "_")
}

// addresses returns the variables through which a test command finds the run.
func (s *session) addresses() ([]string, error) {
	env := []string{"CROSSTALK_URL=" + s.Proxy.URL()}
	for i, u := range s.Upstreams {
		env = append(env, "CROSSTALK_UPSTREAM_"+variablePart(s.Config.Upstreams[i].Name)+"="+u.URL())
	}
	if s.Login != nil {
		env = append(env, "CROSSTALK_LOGIN_URL="+s.Login.URL())
	}
	for _, user := range rig.Users(s.Config) {
		token, err := s.Login.Mint(rig.TokenFor(user))
		if err != nil {
			return nil, err
		}
		env = append(env, "CROSSTALK_TOKEN_"+variablePart(user.Name)+"="+token.Reveal())
	}
	return env, nil
}

// forwarding returns the variables that send a command's requests through the
// proxy, and a function that removes the files which they name.
func (s *session) forwarding() (env []string, remove func(), err error) {
	ca, err := loadCA()
	if err != nil {
		return nil, nil, err
	}
	// Node adds its file to the roots that it knows. The others replace theirs,
	// so they get the system's too, or a --pass host could not be verified.
	extra, err := bundle(ca.PEM(), os.Getenv("NODE_EXTRA_CA_CERTS"))
	if err != nil {
		return nil, nil, err
	}
	all, err := bundle(ca.PEM(), os.Getenv("SSL_CERT_FILE"), os.Getenv("REQUESTS_CA_BUNDLE"), os.Getenv("CURL_CA_BUNDLE"),
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem")
	if err != nil {
		return nil, nil, errors.Join(err, os.Remove(extra))
	}
	// These need not go through the proxy, which lets them pass for a program that
	// ignores a port here. Any other exception could hide the target.
	direct := []string{s.Proxy.Addr()}
	for _, u := range s.Upstreams {
		direct = append(direct, strings.TrimPrefix(u.URL(), "http://"))
	}
	if s.Login != nil {
		_, host, _ := strings.Cut(s.Login.URL(), "://")
		direct = append(direct, host)
	}
	through := "http://" + s.Proxy.Addr()
	for name, value := range map[string]string{"HTTP_PROXY": through, "HTTPS_PROXY": through, "NO_PROXY": strings.Join(direct, ",")} {
		env = append(env, name+"="+value, strings.ToLower(name)+"="+value)
	}
	env = append(env, "NODE_USE_ENV_PROXY=1", "NODE_EXTRA_CA_CERTS="+extra, "SSL_CERT_FILE="+all, "REQUESTS_CA_BUNDLE="+all, "CURL_CA_BUNDLE="+all)
	return env, func() { _, _ = os.Remove(extra), os.Remove(all) }, nil
}

// bundle writes a temporary file with ca after the first of others that can be read.
func bundle(ca []byte, others ...string) (string, error) {
	var content []byte
	for _, path := range others {
		if roots, err := os.ReadFile(path); err == nil {
			content = fmt.Appendln(roots)
			break
		}
	}
	file, err := os.CreateTemp("", "crosstalk-ca-*.pem")
	if err == nil {
		_, err = file.Write(append(content, ca...))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "", fmt.Errorf("cannot write the CA bundle for --forward: %w\nhint: set TMPDIR to a folder that has room", err)
	}
	return file.Name(), nil
}
