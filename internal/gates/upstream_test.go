//go:build gates

package gates

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/crosstalk/crosstalk/analyzers"
)

// upstreamRecipe loads a recipe, with the servers and clients of testdata/upstream beside it.
func upstreamRecipe(t *testing.T, name string) recipe {
	t.Helper()
	r := servedRecipe(t, name, "fastmcp-4.2.10")
	if err := os.CopyFS(r.dir, os.DirFS(filepath.Join("testdata", "upstream"))); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestFromOpenAPI(t *testing.T) {
	r := upstreamRecipe(t, "from_openapi")
	judge(t, r.dir, "probe").wantClean(append(forwardedRules, "data/read", "admission/missing")...)

	r.edit(`env: \{`, "env: {RESPONSE_CACHE: 1, ")
	judge(t, r.dir, "probe", "delegation").wantRules(analyzers.Leak, "cache/shared", "data/read")

	r.edit(`openapi: api.yaml`, `replies: [{match: /v1/me, json: {name: a, email: a@b.invalid}, headers: {Set-Cookie: "sid={{marker}}"}}]`)
	judge(t, r.dir, "probe", "delegation").wantLeaks("delegation/bleed")
}

func TestHardCodedHost(t *testing.T) {
	node := need(t, cached("node", "bin", "node"), sdksScript)
	python := need(t, cached("gateways", "mcp-atlassian-0.23.1", "bin", "python"), gatewaysScript) // it has httpx and requests
	jdk := need(t, cached("gateways", "openjdk", "bin"), gatewaysScript)
	get := filepath.Join(t.TempDir(), "get")
	start(t, exec.Command("go", "build", "-o", get, "testdata/upstream/get.go")).succeed()

	r := upstreamRecipe(t, "a hard-coded host").edit(`\[node,`, "["+strconv.Quote(node)+",")
	judge(t, r.dir, "probe", "delegation").wantClean(forwardedRules...)
	r.edit(`env: \{`, "env: {CACHED_CLIENT: 1, ")
	judge(t, r.dir, "probe", "delegation").wantRules(analyzers.Leak, "delegation/bleed", "delegation/reuse")

	r.write("ca.pem", crosstalk(t, r.dir, "ca"))
	keytool := "-importcert -noprompt -file ca.pem -keystore ca.p12 -storepass changeit"
	start(t, r.targetCommand(nil, filepath.Join(jdk, "keytool"), strings.Fields(keytool)...)).succeed()
	start(t, r.targetCommand(nil, filepath.Join(jdk, "javac"), "Get.java")).succeed()
	t.Setenv("JAVA_TOOL_OPTIONS", "-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort="+portOf(r.addr(recipeUpstream))+
		" -Djavax.net.ssl.trustStore=ca.p12 -Djavax.net.ssl.trustStorePassword=changeit")

	// A few calls are enough to show that a client goes through the proxy and trusts the CA.
	for name, words := range map[string][]string{
		"node:https": {node, "-e", `https.get(process.argv[1], {headers: {authorization: process.argv[2]}}, (r) => r.pipe(process.stdout))`},
		"httpx":      {python, "get.py", "httpx"},
		"requests":   {python, "get.py", "requests"},
		"urllib":     {python, "get.py", "urllib"},
		"Go":         {get},
		"curl":       {"sh", "-c", `curl -sS "$0" -H "Authorization: $1"`},
		"Java":       {filepath.Join(jdk, "java"), "-cp", ".", "Get"},
	} {
		t.Run(name, func(t *testing.T) {
			command := "server.mjs"
			for _, word := range words {
				command += ", " + strconv.Quote(word)
			}
			r.in(t).edit(`server\.mjs`, command)
			judge(t, r.dir, "probe", "credential").wantClean(forwardedRules...)
		})
	}
}
