// An official TypeScript client that starts with no token, signs in by the
// authorization-code flow, and keeps a note.
//
// Usage: node sign-in.mjs URL USER
import { randomUUID } from "node:crypto";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [address, user] = process.argv.slice(2);
// Never dialled: the redirect is only read.
const callback = "http://127.0.0.1/callback";
const kept = {};

/** @type {import("@modelcontextprotocol/client").OAuthClientProvider} */
const authProvider = {
  redirectUrl: callback,
  clientMetadata: { client_name: "sign-in", redirect_uris: [callback], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  // What a person does in the browser.
  async redirectToAuthorization(page) {
    const picked = await fetch(page, { method: "POST", body: new URLSearchParams({ user }), redirect: "manual" });
    kept.redirect = new URL(picked.headers.get("location")).searchParams;
  },
};

/** @returns {Promise<Client>} */
async function connect() {
  const client = new Client({ name: "sign-in", version: "1.0.0" }, { versionNegotiation: { mode: "auto" } });
  const transport = new StreamableHTTPClientTransport(new URL(address), { authProvider });
  try {
    await client.connect(transport);
    return client;
  } catch (error) {
    if (!(error instanceof UnauthorizedError) || kept.tokens) throw error;
    await transport.finishAuth(kept.redirect);
    return connect();
  }
}

const client = await connect();
const saved = await client.callTool({ name: "save_note", arguments: { text: randomUUID() } });
const read = await client.callTool({ name: "get_note", arguments: { id: saved.structuredContent.id } });
if (read.isError) throw new Error(JSON.stringify(read.content));
await client.close();
