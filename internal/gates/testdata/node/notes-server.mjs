// A notes server on a chosen release of @modelcontextprotocol/sdk. Its own code
// keeps users apart; only the wiring of the SDK's objects differs.
//
// Usage: node notes-server.mjs VERSION WIRING PORT JWKS_URL
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createRemoteJWKSet, jwtVerify } from "jose";
import { z } from "zod";

/** @typedef {import("node:http").IncomingMessage} Request */

const [version, wiring, port, jwks] = process.argv.slice(2);
const { McpServer } = await import(`sdk-${version}/server/mcp.js`);
const { StreamableHTTPServerTransport: Transport } = await import(`sdk-${version}/server/streamableHttp.js`);

const keys = createRemoteJWKSet(new URL(jwks));
/** @type {Map<string, {owner: string, text: string}>} */
const notes = new Map();
/** @type {Map<string, {owner: string, transport: Transport}>} */
const sessions = new Map();

/**
 * @param {string} text
 * @returns {{content: object[]}}
 */
const say = (text) => ({ content: [{ type: "text", text }] });

/** @returns {McpServer} */
function notesServer() {
  const server = new McpServer({ name: "notes", version: "1.0.0" });
  server.registerTool("save_note", { inputSchema: { text: z.string() } }, ({ text }, { authInfo }) => {
    const id = randomUUID();
    notes.set(id, { owner: authInfo.extra.user, text });
    return { ...say(id), structuredContent: { id } };
  });
  server.registerTool("get_note", { inputSchema: { id: z.string() } }, ({ id }, { authInfo }) => {
    const note = notes.get(id);
    return note?.owner === authInfo.extra.user ? say(note.text) : { ...say("no such note"), isError: true };
  });
  server.registerTool("summarize_notes", { inputSchema: { topic: z.string() } }, async ({ topic }, extra) => {
    const progressToken = extra._meta?.progressToken;
    for (let progress = 0; progress < 6; progress++) {
      if (progressToken !== undefined) {
        const params = { progressToken, progress, message: `summarizing ${topic}` };
        await extra.sendNotification({ method: "notifications/progress", params }).catch(console.error);
      }
      await sleep(100);
    }
    return say(`Your notes say little about ${topic}`);
  });
  return server;
}

/**
 * @param {Request} request
 * @param {() => McpServer} serverForSession
 * @returns {Promise<Transport | undefined>}
 */
async function session(request, serverForSession) {
  const owner = request.auth.extra.user;
  const id = request.headers["mcp-session-id"];
  if (id) return sessions.get(id)?.owner === owner ? sessions.get(id).transport : undefined;
  const transport = new Transport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (issued) => sessions.set(issued, { owner, transport }),
  });
  await serverForSession().connect(transport);
  return transport;
}

const sharedServer = notesServer();
const sharedTransport = new Transport({ sessionIdGenerator: undefined });
if (wiring === "shared-transport") await sharedServer.connect(sharedTransport);

/** @type {Record<string, (request: Request) => Promise<Transport | undefined>>} */
const wirings = {
  "shared-transport": async () => sharedTransport,
  "shared-server": (request) => session(request, () => sharedServer),
  "per-client": (request) => session(request, notesServer),
};

createServer(async (request, response) => {
  const token = request.headers.authorization?.replace(/^Bearer /, "") ?? "";
  const verified = await jwtVerify(token, keys, { audience: "https://notes.test" }).catch(() => undefined);
  if (!verified) return response.writeHead(401).end();
  const user = JSON.stringify([verified.payload.iss, verified.payload.sub]);
  request.auth = { token, clientId: "notes-app", scopes: [], extra: { user } };
  try {
    const transport = await wirings[wiring](request);
    if (!transport) return response.writeHead(404).end();
    await transport.handleRequest(request, response);
  } catch (error) {
    console.error(error.message);
    response.writeHead(500).end();
  }
}).listen(Number(port), "127.0.0.1");
