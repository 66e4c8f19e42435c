package signin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/oauth2"

	"github.com/crosstalk/crosstalk/proxy/traffic"
)

// grant is a user's tokens, and all that a refresh needs.
type grant struct {
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	TokenURL     string           `json:"token_url"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	Token        *oauth2.Token    `json:"token"`

	// kept says that it came from its file.
	kept bool
}

// file is named after the server too, so that no other server is ever shown the token.
func (u *User) file() (string, error) {
	dir, err := u.Dir()
	return filepath.Join(dir, traffic.Fingerprint(u.resource()+"\x00"+u.Name)+".json"), err
}

// load returns nil if no grant is kept.
func (u *User) load() (*grant, error) {
	path, err := u.file()
	if err != nil {
		return nil, err
	}
	g := &grant{kept: true}
	switch text, err := os.ReadFile(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read %s's grant: %w\nhint: %s", u.Name, err, u.runLogin())
	case json.Unmarshal(text, g) != nil || g.Token == nil:
		return nil, fmt.Errorf("%s's grant in %s is damaged\nhint: %s", u.Name, path, u.runLogin())
	}
	return g, nil
}

func (u *User) makeRoom() (string, error) {
	path, err := u.file()
	if err != nil {
		return "", err
	}
	return path, u.notKept(os.MkdirAll(filepath.Dir(path), 0o700))
}

// save leaves either the whole grant, which only its user can read, or the one before.
func (u *User) save() error {
	path, err := u.makeRoom()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new-*")
	if err != nil {
		return u.notKept(err)
	}
	defer os.Remove(file.Name())
	if err = cmp.Or(json.NewEncoder(file).Encode(u.grant), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	return u.notKept(err)
}

func (u *User) notKept(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot keep %s's grant: %w\nhint: set CROSSTALK_HOME to a folder that you can write to", u.Name, err)
}
