package login

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
)

const keyBits = 2048

var b64 = base64.RawURLEncoding.Strict()

// key is one issuer's signing key. Issuers never share one: a token that one
// signed must fail against the JWKS of every other.
type key struct {
	private *rsa.PrivateKey
	// id is the RFC 7638 thumbprint, so it changes only with the key.
	id string
	// n and e are the public key as a JWK spells it.
	n, e string
}

func newKey(private *rsa.PrivateKey) *key {
	k := &key{
		private: private,
		n:       b64.EncodeToString(private.N.Bytes()),
		e:       b64.EncodeToString(big.NewInt(int64(private.E)).Bytes()),
	}
	thumbprint := sha256.Sum256(fmt.Appendf(nil, `{"e":%q,"kty":"RSA","n":%q}`, k.e, k.n))
	k.id = b64.EncodeToString(thumbprint[:])
	return k
}

func (k *key) jwk() object {
	return object{"kty": "RSA", "use": "sig", "alg": "RS256", "kid": k.id, "n": k.n, "e": k.e}
}

func generateKey() (*key, error) {
	private, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, fmt.Errorf("make a signing key: %w", err)
	}
	return newKey(private), nil
}

// loadKey reads the key at path, and makes it on first use.
func loadKey(path string) (*key, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createKey(path); err != nil {
			return nil, fmt.Errorf("store the login server's key: %w\nhint: make %s a folder that you can write to", err, filepath.Dir(path))
		}
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("read the login server's key: %w\nhint: check who owns the file and its folder", err)
	}
	private, err := parseKey(data)
	if err != nil {
		return nil, fmt.Errorf("read the login server's key %s: %w\n"+
			"hint: restore the file, or delete it to get a new key; tokens signed with the old one then stop working", path, err)
	}
	return newKey(private), nil
}

func parseKey(data []byte) (*rsa.PrivateKey, error) {
	block, _ := pem.Decode(data)
	if block == nil {
		return nil, errors.New("it is not PEM")
	}
	parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
	private, ok := parsed.(*rsa.PrivateKey)
	if !ok || private.N.BitLen() < keyBits {
		return nil, fmt.Errorf("it is not a PKCS #8 RSA key of %d bits or more", keyBits)
	}
	return private, nil
}

// createKey writes a whole file and then links it into place. Of two processes
// that race, one wins and both go on to read the winner's key.
func createKey(path string) error {
	k, err := generateKey()
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(k.private)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".key-*") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	err = os.Link(file.Name(), path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	// Some file systems have no hard links.
	return os.Rename(file.Name(), path)
}
