package login

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"strings"
)

// A purpose is the prefix of a sealed value, and selects its cipher key, so a
// value of one kind never opens as another.
//
// Opaque tokens, codes and client ids carry their own content, sealed under the
// issuer's key. So the server keeps no table that could grow, and they hold
// across restarts and between processes for as long as the key does.
type purpose string

const (
	accessPurpose  purpose = "cta_"
	refreshPurpose purpose = "ctr_"
	codePurpose    purpose = "ctc_"
	clientPurpose  purpose = "cti_"
)

func (k *key) cipher(p purpose) (cipher.AEAD, error) {
	secret, err := hkdf.Key(sha256.New, k.private.D.Bytes(), nil, "crosstalk/login/1 "+string(p), 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (i *issuer) seal(p purpose, content any) (string, error) {
	k, err := i.key()
	if err != nil {
		return "", err
	}
	aead, err := k.cipher(p)
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(content)
	if err != nil {
		return "", err
	}
	return string(p) + b64.EncodeToString(aead.Seal(nil, nil, plain, nil)), nil
}

// open reports whether this issuer sealed text for p, and if so fills content.
func (i *issuer) open(p purpose, text string, content any) bool {
	encoded, ok := strings.CutPrefix(text, string(p))
	if !ok {
		return false
	}
	sealed, err := b64.DecodeString(encoded)
	// The decoder skips line breaks, which would give one value many spellings.
	if err != nil || strings.ContainsAny(encoded, "\r\n") {
		return false
	}
	k, err := i.key()
	if err != nil {
		return false
	}
	aead, err := k.cipher(p)
	if err != nil {
		return false
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	return err == nil && json.Unmarshal(plain, content) == nil
}
