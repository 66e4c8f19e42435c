package tokens

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"

	"github.com/crosstalk/crosstalk/cmd/crosstalk/internal/config"
)

const token = "s3cret.Token-1="

// beside returns a source whose config lies beside a file named "token".
func beside(t *testing.T, content string, from config.Source) *Source {
	t.Helper()
	s := Bearer(&config.Config{Path: filepath.Join(t.TempDir(), "crosstalk.yaml")}, "identities.alice", from)
	save(t, s, content)
	return s
}

func save(t *testing.T, s *Source, content string) {
	t.Helper()
	if err := os.WriteFile(s.cfg.Resolve("token"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, s *Source, want string) {
	t.Helper()
	if got, err := s.Get(t.Context()); err != nil || got.Reveal() != want {
		t.Errorf("got %q, %v; want %q", got.Reveal(), err, want)
	}
}

func expectError(t *testing.T, s *Source, want string) {
	t.Helper()
	_, err := s.Get(t.Context())
	if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "\nhint: ") || strings.Contains(text, "s3cret") {
		t.Errorf("got %v, want %q with a hint and no token", err, want)
	}
}

func needShell(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the commands are written for sh")
	}
}

func TestHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	for _, saved := range []string{
		token, token + "\n", token + "\r\n", "\n\n  " + token + " \n\n", "\ufeff" + token, utf16, `"` + token + `"`,
		"Bearer " + token, "bearer  " + token, "Authorization: Bearer " + token, `{"access_token": "` + token + `"}`,
	} {
		expect(t, beside(t, saved, config.Source{TokenFile: "token"}), token)
	}
	t.Setenv("ALICE_TOKEN", "Bearer "+token+"\r")
	expect(t, beside(t, "", config.Source{TokenEnv: "ALICE_TOKEN"}), token)
}

func TestAHeaderValueKeepsItsScheme(t *testing.T) {
	t.Setenv("ALICE_TOKEN", "Basic YTpi\n")
	expect(t, HeaderValue(&config.Config{}, "k", config.Source{TokenEnv: "ALICE_TOKEN"}), "Basic YTpi")
}

func TestWhatIsNoToken(t *testing.T) {
	for saved, want := range map[string]string{
		"\n":                           "is empty",
		"Bearer \n":                    "is empty",
		"null\n":                       "only the word null",
		token + "\n" + token:           "more than one line",
		"Basic " + token:               "has a space",
		"ALICE_TOKEN=" + token:         "NAME=value",
		token + "…":                    "no HTTP header can carry",
		`{"error": "invalid_grant"}`:   `refusal, "invalid_grant"`,
		`{"id_token": "s3cret"}`:       "no access_token",
		"s\x003\x00":                   "not UTF-8",
		strings.Repeat("a", maxSize+1): "limit of 64 KiB",
	} {
		expectError(t, beside(t, saved, config.Source{TokenFile: "token"}), want)
	}
	expectError(t, beside(t, "", config.Source{TokenFile: "missing"}), "cannot read the token file")
	expectError(t, beside(t, "", config.Source{TokenFile: "eyJ.s3cret.x"}), "the file that token_file names")
	expectError(t, beside(t, "", config.Source{TokenEnv: "CROSSTALK_UNSET"}), "identities.alice: the environment variable CROSSTALK_UNSET is not set")
	expectError(t, beside(t, "", config.Source{TokenEnv: "key_s3cret_0123456789abcdef"}), "is not set")
}

func TestCommands(t *testing.T) {
	needShell(t)
	line := func(text string) *Source {
		return beside(t, token, config.Source{TokenCommand: config.Program{Line: text}})
	}
	expect(t, line("cat token | cat"), token)
	expect(t, beside(t, token, config.Source{TokenCommand: config.Program{Args: []string{"cat", "token"}}}), token)
	expectError(t, line("cat token >&2; exit 7"), "exit status 7")
	expectError(t, line("yes | cat"), "more than the limit")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := line("cat token").Get(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after a cancel", err)
	}
}

func TestACommandIsRerunOnlyNearExpiry(t *testing.T) {
	needShell(t)
	start := time.Unix(2_000_000_000, 0)
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": start.Unix() + 300}).SignedString([]byte("key"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ output, first, last string }{
		{signed, signed, "next"},
		{`{"access_token": "opaque", "expires_in": 300}`, "opaque", "next"},
		{"opaque", "opaque", "opaque"},
	} {
		now := start
		s := beside(t, c.output, config.Source{TokenCommand: config.Program{Line: "cat token"}})
		s.now = func() time.Time { return now }
		expect(t, s, c.first)
		save(t, s, "next")
		now = start.Add(269 * time.Second)
		expect(t, s, c.first)
		now = start.Add(271 * time.Second)
		expect(t, s, c.last)
	}
}
