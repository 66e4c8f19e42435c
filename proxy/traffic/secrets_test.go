package traffic

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/crosstalk/crosstalk/internal/distinct"
)

// generated returns n letters and digits that look random. Keys are put together
// at run time, so that no scanner takes this file for a leak.
func generated(seed string, n int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	var out []byte
	for sum := sha256.Sum256([]byte(seed)); len(out) < n; sum = sha256.Sum256(sum[:]) {
		out = append(out, alphabet[int(sum[0])%len(alphabet)])
	}
	return string(out)
}

type everydaySecret struct {
	text   string // with § where the secret stands
	secret string
}

func everydaySecrets() (all []everydaySecret) {
	add := func(secret string, texts ...string) {
		for _, text := range texts {
			all = append(all, everydaySecret{text, strings.ReplaceAll(secret, "*", generated(text, 28))})
		}
	}
	for name := range strings.FieldsSeq(`password passwd pwd pass passphrase db_password newPassword token secret private_key privateKey github_token
		SecretAccessKey aws_secret_access_key SessionToken api_token apiKey x-api-key x-goog-api-key APIKey clientSecret webhook_secret
		signing_key encryption_key master_key secret_key_base license_key slack_bot_token personalAccessToken auth credentials
		Authorization Proxy-Authorization PRIVATE-TOKEN Ocp-Apim-Subscription-Key jwt SecretString csrftoken db.password`) {
		add("*", `{"`+name+`":"§"}`)
	}
	add("*",
		"OPENAI_API_KEY=§", "A=1\nexport STRIPE_KEY=§\nB=2", `AWS_SECRET_ACCESS_KEY="§"`, "PGPASSWORD=§ psql", "GITHUB_TOKEN='§'", "DB_PASS=§",
		"db:\n  password: §\n  host: x", "token = \"§\"", "aws_secret_access_key = §", "//registry.example/:_authToken=§", "Your API key: §.",
		"{'password': '§'}", "'secret' => '§'", "<password>§</password>", "Server=db;User Id=sa;Password=§;Encrypt=true", "AccountName=a;AccountKey=§;Suffix=b",
		"deploy --token § --force", "deploy --api-key=§", `{"args":["--password","§"]}`,
		`{"headers":{"Authorization":"Bearer §"}}`, `{"headers":{"authorization":"token §"}}`, `{"headers":{"Authorization":"SSWS §"}}`,
		`{"headers":{"Authorization":["Basic §"]}}`, `curl -H 'Authorization: Basic §'`, `curl -H "X-Api-Key: §"`, "sent bearer §",
		`{"headers":{"Cookie":"theme=dark; sid=§"}}`, `{"set-cookie":["sid=§; Path=/; Max-Age=31536000000000"]}`, "Cookie: a=b; sid=§\nHost: x",
		`[{"name":"X-Api-Key","value":"§"}]`, "{\n \"name\": \"DB_PASSWORD\",\n \"value\": \"§\"\n}", `{"secret":{"value":"§"}}`,
		"postgres://u:§@db:5432/app", "redis://:§@cache", "mongodb+srv://u:§@c.example/db?w=1", "https://§@sentry.example/1", "https://x-access-token:§@git.example/r.git",
		"https://a.example/?token=§", "https://a.example/cb?code=§&state=1", "https://a.example/v1?q=1&key=§", "https://a.example/#access_token=§&x=1",
		"https://b.example/o?X-Amz-Expires=60&X-Amz-Signature=§", "https://b.example/o?X-Amz-Security-Token=§&a=1", "https://b.example/o?sv=2024&sig=§",
		"https://b.example/o?Expires=1&Signature=§&Key-Pair-Id=K1", "https://b.example/o?X-Goog-Signature=§")
	add("*",
		"password: |\n  §\nhost: x", "private_key: >-\n  §", "password:\n  §", "password: &pw §", "password: !!str §", "{\n \"password\":\n    \"§\"\n}",
		"<password><![CDATA[§]]></password>", `<wsse:Password Type="PasswordText">§</wsse:Password>`, "<password>\n  §\n</password>",
		`<add key="ApiKey" value="§"/>`, `<property name="password" value="§"/>`, "Password={§};", "DB_PASSWORD=[§", "map[X-Api-Key:[§]]",
		`api_key: str = "§"`, `os.environ["API_KEY"] = "§"`, "user[password]=§&x=1", `password = """§"""`, "{'password': b'§'}", `password: Some("§")`,
		"deploy --token \\\n  §", "https://b.example/o?a=1&amp;sig=§", "could not use the token: §: it has expired")
	add("{*}", `{"password":"§"}`)
	add("aB3'*", "DB_PASSWORD=§")
	add("wJa/*", "postgres://app:§@db:5432/x")
	add("hunter2", `{"password":"§"}`, "DB_PASSWORD=§", "password: §", "mysql://root:§@db/app")
	add("p.w/0rd", "password: §")
	add("swordfish", "db:\n  password: §\n  host: x", "[db]\npassword = §")
	add("*", "- **Password:** §", "**API key**: `§`")
	add("p&ss#w0rd;x", `{"password":"§"}`, "DB_PASSWORD=§")
	add("correct horse battery staple", `{"passphrase":"§"}`, `{"secret":"§"}`, `{"seed_phrase":"§"}`, "A=1\nDB_PASSWORD=§\nB=2")
	add("Schlüssel-für-2026", `{"password":"§"}`)
	for prefix := range strings.FieldsSeq(`ghp_ gho_ github_pat_ glpat- sk- sk-proj- sk-ant-api03- sk_live_ rk_test_ whsec_ xoxb-1234- xapp-1- hf_ gsk_
		ya29. GOCSPX- npm_ pypi- lin_api_ ntn_ shpat_ dop_v1_ hvs. glsa_ SG.abcdefghij. hooks.slack.com/services/T0/B0/`) {
		add(prefix+"*"+generated(prefix, 8), "found § in "+prefix[:2])
	}
	add("AK"+"IA"+strings.ToUpper(generated("aws", 16)), "the id is §.", "https://b.example/o?X-Amz-Credential=§")
	add("AI"+"za"+generated("google", 35), "maps uses §")
	const label = "RSA PRIVATE" + " KEY-----"
	add("-----BEGIN "+label+"\n"+generated("a", 64)+"\n"+generated("b", 30)+"==\n-----END "+label, "the key:\n§\nkeep it")
	return all
}

// wrappings are the ways in which a text reaches the recorder.
var wrappings = map[string]func(string) string{
	"as it is":          func(text string) string { return text },
	"in a tool's reply": inText,
	"nested twice":      func(text string) string { return inText(inText(text)) },
}

func inText(text string) string { return asJSON(map[string]string{"text": text}) }

func TestTabsAndWindowsLineEndsHideNoSecret(t *testing.T) {
	for spacing, respace := range map[string]*strings.Replacer{
		"tabs": strings.NewReplacer(": ", ":\t", " = ", "\t=\t", "\n  ", "\n\t", "\n ", "\n\t"),
		"CRLF": strings.NewReplacer("\n", "\r\n"),
	} {
		for _, c := range everydaySecrets() {
			for how, wrap := range wrappings {
				body, _, _ := newRecorder(t, Options{}).Body([]byte(wrap(strings.Replace(respace.Replace(c.text), "§", c.secret, 1))))
				if !strings.Contains(string(body), placeholder(c.secret)) {
					t.Errorf("%q with %s, %s: got %s", c.text, spacing, how, body)
				}
			}
		}
	}
}

func TestEverydaySecretsAreHiddenAndCanBeFollowed(t *testing.T) {
	secrets := everydaySecrets()
	if len(secrets) < 72 {
		t.Fatalf("only %d secrets", len(secrets))
	}
	for _, c := range secrets {
		for how, wrap := range wrappings {
			r := newRecorder(t, Options{})
			body, found, err := r.Body([]byte(wrap(strings.Replace(c.text, "§", c.secret, 1))))
			want, _, _ := newRecorder(t, Options{}).Body([]byte(wrap(strings.Replace(c.text, "§", placeholder(c.secret), 1))))
			if err != nil || string(body) != string(want) || !strings.Contains(string(body), placeholder(c.secret)) || len(found) != 1 {
				t.Errorf("%q, %s:\n got %s, %d found, %v\nwant %s", c.text, how, body, len(found), err, want)
				continue
			}
			// What the analyzers follow in the clear, they can follow here.
			distinct.Values(c.secret, func(value string) {
				if !slices.Contains(found[0].Parts, distinct.KeyOf(value).String()) {
					t.Errorf("%q, %s: %s is not among its parts", c.text, how, value)
				}
			})
			if later, _, _ := r.Body([]byte(inText("(" + c.secret + ")"))); !isWord(c.secret) && len(c.secret) >= minSecret && string(later) != inText("("+placeholder(c.secret)+")") {
				t.Errorf("%q, %s: later it is %s", c.text, how, later)
			}
		}
	}
}

func TestPasswordThatIsANumber(t *testing.T) {
	body, _, _ := newRecorder(t, Options{}).Body([]byte(`{"password":84736251,"passcode":8,"token":84736250}`))
	equal(t, string(body), `{"password":"`+placeholder("84736251")+`","passcode":8,"token":84736250}`)
}

func TestSecretUnderColoursOrEntities(t *testing.T) {
	key := generated("key", 24)
	for _, text := range []string{"\x1b[32mpassword\x1b[0m=\x1b[1;33m§\x1b[0m", "{ password: \x1b[32m'§'\x1b[39m }", "{&quot;password&quot;:&quot;§&quot;}"} {
		for how, wrap := range wrappings {
			body, found, _ := newRecorder(t, Options{}).Body([]byte(wrap(strings.Replace(text, "§", key, 1))))
			if strings.Contains(string(body), key) || !slices.Contains(fingerprints(found), Fingerprint(key)) {
				t.Errorf("%q, %s: got %s", text, how, body)
			}
		}
	}
	r := newRecorder(t, Options{})
	r.Redact(`{"password":"<&` + key + `"}`)
	equal(t, r.Redact("<p>no login for &lt;&amp;"+key+"</p>"), "<p>no login for "+placeholder("<&"+key)+"</p>")
}

func TestSecretAcrossTheLinesOfALog(t *testing.T) {
	for _, c := range everydaySecrets() {
		redact, out := newRecorder(t, Options{}).LogRedactor(), ""
		log := strings.Repeat("all is well\n", 3) + strings.Replace(c.text, "§", c.secret, 1) + "\nlistening!\n"
		for line := range strings.Lines(log) {
			out += redact(line)
		}
		for part := range strings.Lines(c.secret) {
			if !strings.HasPrefix(part, "-----") && strings.Contains(out, strings.TrimSpace(part)) {
				t.Errorf("%q: got %q", c.text, out)
			}
		}
		if strings.Count(out, "\n") != strings.Count(log, "\n") || !strings.HasSuffix(out, "\nlistening!\n") || strings.Count(out, "all is well") != 3 {
			t.Errorf("%q: the other lines are now %q", c.text, out)
		}
	}
}

func TestSecretBesideAnImage(t *testing.T) {
	key := generated("key", 24)
	for size := 96<<10 - 40; size < 96<<10+8; size += 3 {
		image := strings.Repeat("QUJD", size)[:size]
		equal(t, newRecorder(t, Options{}).Redact(image+" password="+key+" "+image), image+" password="+placeholder(key)+" "+image)
	}
}

func TestLookAlikesStayReadable(t *testing.T) {
	random := generated("public", 32)
	for _, text := range []string{
		`{"next_page_token":"§","nextPageToken":"§","pageToken":"§","NextToken":"§","continuation_token":"§","nextSyncToken":"§"}`,
		`{"nextCursor":"§","cursor":"§","progressToken":"§","requestState":"§","idempotency_key":"§","public_key":"§","key":"§","code":"§"}`,
		`{"token_address":"0x§","token_id":"§","secret_name":"§","password_hint":"§","api_key_id":"§","signature":"§","author":"§","bypass":"§"}`,
		`{"max_tokens":4096,"maxTokens":"100000000","tokens":["§"],"cost_per_token":0.0000015,"token_type":"Bearer","token":"ETH","is_secret":true}`,
		`{"error":{"token":"Token has expired","password":"must be at least 8 characters","api_key":"required","secret":null}}`,
		`{"errors":{"password":["is too short"]},"auth":"client_credentials","authorization":"Bearer token required","cookie":"chocolate chip"}`,
		`{"properties":{"password":{"type":"string","description":"The password: keep it safe"}},"required":["password","token"]}`,
		`{"prompt":"Enter your password:","hint":"Your token: ","next":"§"}`,
		`{"api_key":"${API_KEY}","token":"<your-token>","password":"********","secret":"{{secret}}","url":"https://a.example/?token={token}"}`,
		`{"name":"page_token","value":"§"}`,
		"Invalid token: expired. Wrong password: try again. Missing API key: see the docs",
		"token = get_token()\npassword = os.environ['DB_PASSWORD']\nif token == other: pass\nsecret: string\npassword = self.password",
		"failed to fetch token: https://login.test/oauth2/token returned 503\nfailed to load private_key: certs/server-2024.pem: no such file",
		"could not read secret: projects/123/secrets/db-main not found\nFailed to get token: E700016: no such application",
		"auth:\n  id: §\ntoken:\n  §: 1\nsecret: {§: 1}\ntoken = getenv(\"TOKEN_2\")\n<token><id>§</id></token> http://localhost:${PORT}/@scope/§",
		"{\"auth\":\n {\"id\": \"§\"}, \"password\": \"\", \"next\": \"§\"}",
		"API_KEY=$OTHER_KEY PWD=/home/alice/work PUBLIC_KEY=§ MAX_TOKENS=100000000 PASSWORD_FILE=/run/secrets/db",
		"https://a.example/list?page_token=§&$skiptoken=§&key=PROJ-123&code=US&sort_key=§ https://alice@git.example:8443/r",
		"secret://vault/item-1234 scope token:read arn:aws:secretsmanager:eu-west-1:1:secret:prod/db",
		"sk-learn-pipeline-tutorial-for-beginners task-§ ASIAPACIFIC npm_config_user_agent_string_value hf_hub_download",
		"Bearer error=\"invalid_token\", the bearer of this note --token --force",
		"-----BEGIN PUBLIC KEY-----\n§\n-----END PUBLIC KEY-----",
		base64.StdEncoding.EncodeToString([]byte(generated("image", 30000))),
	} {
		text = strings.ReplaceAll(text, "§", random)
		for how, wrap := range wrappings {
			if body, found, err := newRecorder(t, Options{}).Body([]byte(wrap(text))); err != nil || len(found) > 0 {
				t.Errorf("%s: %.900s, %v", how, body, err)
			}
		}
	}
}

func TestHiddenValueMatchesItsClearCopy(t *testing.T) {
	marker := generated("marker", 20)
	for _, hidden := range []string{`{"apiKey":"` + marker + `"}`, `{"a":"Bearer ` + marker + `"}`, `{"secret":"my note says ` + marker + ` today"}`, `{"token":"note-` + marker + `"}`} {
		r := newRecorder(t, Options{})
		_, found, _ := r.Body([]byte(`{"value":"` + marker + `"}`))
		equal(t, found, nil)
		body, found, _ := r.Body([]byte(hidden))
		absent(t, string(body), marker)
		equal(t, slices.Contains(found[0].Parts, distinct.KeyOf(marker).String()), true)
	}
	_, found, _ := newRecorder(t, Options{}).Body([]byte(`{"password":"hunter22"}`))
	equal(t, found[0].Parts, nil)
}

func TestOnlyAGeneratedPasswordIsFollowedWhole(t *testing.T) {
	for password, followed := range map[string]bool{
		"xK9#mP2$vL7@qR4!": true, "g^T7*q)Lw2!z": true,
		"p@ssw0rd!": false, "change.me.please": false, "correct-horse-battery": false, "a.b1@x2.example.com": false, "!!!!!!!!!!!!!!!!": false,
	} {
		_, found, _ := newRecorder(t, Options{}).Body([]byte(`{"password":"` + password + `"}`))
		if got := slices.Equal(found[0].Parts, []string{distinct.KeyOf(password).String()}); got != followed {
			t.Errorf("%s has the parts %q", password, found[0].Parts)
		}
	}
}

func TestCommonPasswordIsNotHuntedInOtherText(t *testing.T) {
	r := newRecorder(t, Options{Headers: []string{"X-User"}})
	for _, password := range []string{"description", "12345678", "test1234", "alice@example.com"} {
		equal(t, r.Redact(`"password":"`+password+`"`), `"password":"`+placeholder(password)+`"`)
	}
	const text = `{"description":"12345678-aaaa mytest12345 alice@example.com"}`
	equal(t, r.Redact(text), text)
	equal(t, r.Identify(headers("X-User", "alice@example.com")).Identity.Subject, "alice@example.com")
}

func TestSecretIsHiddenBeforeTheFieldThatNamesIt(t *testing.T) {
	key := generated("key", 24)
	e := describe(newRecorder(t, Options{}), KindUpstream, "/v1/"+key, `{"password":"`+key+`"}`, "X-Note", key)
	absent(t, asJSON(e), key)
}

func TestMirroredArgumentIsData(t *testing.T) {
	key, phrase := generated("key", 24), "grüne Äpfel im Garten"
	e := describe(newRecorder(t, Options{}), KindRequest, "/", "", "Mcp-Param-Token", key, "Mcp-Param-Page-Token", "p-123456789", "Mcp-Param-Region", "eu-west-1",
		"Mcp-Param-Password", "=?base64?"+base64.StdEncoding.EncodeToString([]byte(phrase))+"?=")
	equal(t, e.Headers, map[string]string{
		"mcp-param-token": placeholder(key), "mcp-param-password": placeholder(phrase), "mcp-param-page-token": "p-123456789", "mcp-param-region": "eu-west-1",
	})
	equal(t, []any{e.Caller == nil, len(e.Presented), len(e.Found)}, []any{true, 0, 2})
}

func TestFurtherCredentialOfARequest(t *testing.T) {
	actor, key := unsigned(`{"sub":"agent"}`), generated("key", 24)
	for _, c := range [][3]string{
		{"X-Actor-Token", key, key}, {"Actor-Authorization", "Bearer " + key, key}, {"X-Agent", "Bearer " + key, key}, {"X-On-Behalf-Of", actor, actor},
	} {
		r := newRecorder(t, Options{})
		e := describe(r, KindRequest, "/", "", "Authorization", "Bearer "+aliceJWT, c[0], c[1], "X-Token", aliceJWT,
			"X-Tenant-Key", "acme-corp", "X-Request-Id", generated("id", 24), "Dpop", unsigned(`{"htm":"POST"}`), "Cookie", "lb="+generated("lb", 24))
		equal(t, e.Caller.Identity.Subject, "alice")
		equal(t, fingerprints(e.Presented), []string{Fingerprint(c[2])})
		equal(t, strings.HasSuffix(e.Headers[strings.ToLower(c[0])], placeholder(c[2])), true)
		passedOn := describe(r, KindUpstream, "/", "", "Authorization", "Bearer service-key", "X-Anything", c[2])
		equal(t, fingerprints(passedOn.Found), []string{Fingerprint(c[2])})
	}
}

func TestUpstreamKeyInTheQuery(t *testing.T) {
	key := generated("key", 24)
	for query, want := range map[string]string{
		"q=1&key=" + key: key, "token=" + key: key, "appid=" + key: key, "subscription-key=" + key: key, "key=upstream-key-1": "upstream-key-1",
		"key=" + generated("row", 24) + "&api_key=" + key: key, "key=PROJ-123": "", "page_token=" + key: "", "id=" + key: "",
	} {
		e := describe(newRecorder(t, Options{}), KindUpstream, "/v1?"+query, "")
		if want == "" {
			equal(t, []any{e.Caller == nil, e.Path}, []any{true, "/v1?" + query})
			continue
		}
		equal(t, e.Caller.Fingerprint, Fingerprint(want))
		absent(t, asJSON(e), want)
	}
}

func TestKeyInTheServersAddress(t *testing.T) {
	key := generated("key", 24)
	for _, rest := range []string{"/s/§/mcp", "/mcp?code=§", "/mcp?profile=p&config=§%3D%3D", "/mcp?anything=§", `/mcp?config=%7B%22a%22:%22§%22%7D`} {
		rest = strings.ReplaceAll(rest, "§", key)
		var events collected
		r := newRecorder(t, Options{Run: Run{Target: "http://localhost" + rest, Command: "crosstalk probe --target=http://localhost" + rest}}, &events)
		r.Record(describe(r, KindOther, "/.well-known/oauth-protected-resource"+rest, ""))
		r.Close()
		watched := describe(newRecorder(t, Options{}), KindRequest, rest, "")
		absent(t, asJSON(events)+asJSON(watched)+ShowAddress("http://u:"+key+"@localhost"+rest), key)
	}
	const plain = "http://127.0.0.1:8000/api/v1/customer-support-tools/mcp"
	equal(t, ShowAddress(plain), plain)
}

func TestResponseHeadersCanBeFollowed(t *testing.T) {
	r := newRecorder(t, Options{})
	r.Identify(headers("Authorization", "Bearer "+opaque))
	const note = "the note that alice wrote"
	e := r.DescribeResponse(http.StatusAccepted, headers("Set-Cookie", "t="+url.QueryEscape(opaque)+"; Path=/", "Set-Cookie", "last="+url.PathEscape(note), "X-Last", "her other note"), nil)
	equal(t, e.Headers, map[string]string{"set-cookie": "t=" + placeholder(opaque) + ", last=" + placeholder(note), "x-last": "her other note"})
	equal(t, e.Found[1].Parts, []string{distinct.KeyOf(note).String()})
}

func TestNamedValuesCannotPushOutACredential(t *testing.T) {
	r := newRecorder(t, Options{})
	r.Inspect(NewSecret(opaque))
	for i := range maxKnownBytes / 60000 {
		r.Redact(fmt.Sprint("password=", i, strings.Repeat("ab", 30000)))
	}
	equal(t, r.known.noticed.bytes <= r.known.noticed.size && r.known.noticed.Len() > 0, true)
	equal(t, r.Redact(opaque), placeholder(opaque))
	r.Close()
	equal(t, r.Count(KindGap), 0)
}

func TestAnyMixOfPiecesStaysValidAndKeepsNoKnownSecret(t *testing.T) {
	pieces := append(strings.Fields(`password token cookie Authorization value name key api Bearer Basic : = => := " ' \ \" \\\" \n \u00e9 \ud83d %41 %2 é
		{ } [ ] , ; & ? # @ :// -- - . < > </ ** $ sk- AKIA AIz eyJ e30 12345678901234 [credential: PRIVATE | &amp; &quot; ]]> <![CDATA[ b' """`), "\x1b[0m", " ", "\n", "`", pemBegin, "PRIVATE KEY-----", generated("x", 24), opaque, aliceJWT)
	rapid.Check(t, func(t *rapid.T) {
		r, _ := NewRecorder(Options{})
		defer r.Close()
		r.Hide(NewSecret(opaque))
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12).Draw(t, "pieces"), "")
		for _, in := range []string{text, inText(text), inText(inText(text)), asJSON(map[string]any{text: []any{12345678901234, text}})} {
			body, _, err := r.Body([]byte(in))
			if err != nil || len(body) > 0 && !json.Valid(body) || strings.Contains(string(body), opaque) {
				t.Fatalf("%q gives %q, %v", in, body, err)
			}
		}
	})
}
