package login_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/crosstalk/crosstalk/upstream/login"
)

func TestOfflineTokensHoldWhileAndAfterAnotherServerHasThePort(t *testing.T) {
	b := start(t, login.Options{})
	offline, err := login.Offline(login.Options{Listen: strings.TrimPrefix(b.URL(), "http://"), KeyDir: keyDir, Issuers: []string{"home", "partner"}})
	if err != nil {
		t.Fatal(err)
	}
	defer offline.Close()
	for _, opaque := range []bool{false, true} {
		if got := b.exchange(mint(t, offline, login.Token{Issuer: "partner", Subject: "alice", Opaque: opaque})); got.status != 200 {
			t.Errorf("opaque %v: %+v", opaque, got)
		}
	}
	keys := send("GET", b.JWKSURL(""), "").body
	b.Close()
	if again := send("GET", start(t, login.Options{}).JWKSURL(""), "").body; again != keys {
		t.Errorf("the keys changed from %s to %s", keys, again)
	}
}

func TestOfflineRefusesTokensThatNoServerWouldAccept(t *testing.T) {
	_, err := login.Offline(login.Options{Listen: "127.0.0.1:8644"})
	wantError(t, err, "KeyDir")
	for _, listen := range []string{"", "127.0.0.1:0", "8644"} {
		_, err = login.Offline(login.Options{Listen: listen, KeyDir: keyDir})
		wantError(t, err, "no fixed port")
	}
}

func TestRacingStartsAgreeOnOnePrivateKeyFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	servers := make([]*login.Server, 3)
	var wg sync.WaitGroup
	for i := range servers {
		wg.Go(func() {
			var err error
			if servers[i], err = login.Offline(login.Options{URL: "http://login.test", KeyDir: dir}); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		return
	}
	for _, s := range servers {
		if _, err := jwt.Parse(mint(t, s, login.Token{Subject: "alice"}), servers[0].Keyfunc("")); err != nil {
			t.Error(err)
		}
	}
	files, _ := os.ReadDir(dir)
	if len(files) != 1 {
		t.Fatalf("files: %v", files)
	}
	if info, _ := files[0].Info(); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v", info.Mode())
	}
}

// The name and format of a key file are a promise to every later version.
func TestOpensAPKCS8File(t *testing.T) {
	private, _ := rsa.GenerateKey(rand.Reader, 2048)
	der, _ := x509.MarshalPKCS8PrivateKey(private)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "issuer-default.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := login.Offline(login.Options{URL: "http://login.test", KeyDir: dir})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := jwt.Parse(mint(t, s, login.Token{Subject: "alice"}), func(*jwt.Token) (any, error) { return &private.PublicKey, nil }); err != nil {
		t.Error(err)
	}
}

func TestDamagedKeyIsReportedAndKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "issuer-default.pem")
	for _, content := range []string{"", "text", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("short")}))} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := login.Start(login.Options{KeyDir: filepath.Dir(path)})
		wantError(t, err, path)
		if kept, _ := os.ReadFile(path); string(kept) != content {
			t.Error("the file was replaced")
		}
	}
}
