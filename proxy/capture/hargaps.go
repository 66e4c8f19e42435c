package capture

import "github.com/crosstalk/crosstalk/proxy/traffic"

// What a HAR file can lack. Each Cause follows the words "the HAR file NAME".
var (
	noMCP = &traffic.Gap{
		Cause: "holds no MCP traffic",
		Fix: "start recording before the client connects; in Chrome, turn on \"Preserve log\" and clear the filter before you export; " +
			"for mitmproxy, check that the client sends its loopback requests through the proxy",
	}
	noCredentials = &traffic.Gap{
		Cause: "has no credential in any MCP request, so its callers cannot be told apart",
		Fix: "exporters strip Authorization and cookies: in Chrome or Edge, turn on \"Allow to generate HAR with sensitive data\" in the DevTools settings " +
			"and choose \"Export HAR (with sensitive data)\"; if callers use an API key or a cookie, name its header under identities in the config",
	}
	blankedHeaders = &traffic.Gap{
		Cause: "has MCP requests whose credential or session id was redacted",
		Fix:   "export it with sensitive data (in Dev Proxy, set includeSensitiveInformation to true), and audit it before any sanitizer has run",
	}
	noBody = &traffic.Gap{
		Cause: "lacks the bodies of some MCP messages",
		Fix:   "export it with content: in Playwright, set recordHar's content to \"embed\"; in Dev Proxy, includeResponse to true; in Chrome, export before you leave the page",
	}
	noStream = &traffic.Gap{
		Cause: "has a stream whose events were not recorded",
		Fix:   "mitmproxy and Playwright store a stream only once the server has ended it, and mitmproxy only with store_streamed_bodies; record with crosstalk proxy listen --capture instead",
	}
	absentStream = &traffic.Gap{
		Cause: "lacks the stream on which a client was to get its updates or replies",
		Fix:   "mitmproxy leaves out the streams that are still open when it stops; record with crosstalk proxy listen --capture instead",
	}
	noAnswer = &traffic.Gap{
		Cause: "has MCP requests whose answers were not recorded",
		Fix:   "export it once every request and stream has ended, or record with crosstalk proxy listen --capture instead",
	}
	noSideFile = &traffic.Gap{
		Cause: "keeps bodies in side files that are not in its folder",
		Fix:   "audit it by its path, in the folder where it was saved, or set Playwright's recordHar content to \"embed\"",
	}
	cutBody = &traffic.Gap{
		Cause: "has MCP messages that are cut short",
		Fix:   "raise the exporter's limit on bodies (in Firefox, devtools.netmonitor.responseBodyLimit), and export once every stream has ended",
	}
	undecodableBody = &traffic.Gap{
		Cause: "has MCP messages that cannot be decoded",
		Fix:   "export it with decoded bodies, or record with crosstalk proxy listen --capture instead",
	}
	notJSON = &traffic.Gap{
		Cause: "has MCP messages that are not JSON",
		Fix:   "check that the exporter neither shortens nor rewrites bodies, and that the server sends only JSON-RPC",
	}
	largeMessage = &traffic.Gap{
		Cause: "has a message that is too large or too deeply nested",
		Fix:   "test with smaller data; see docs/limits.md",
	}
)
