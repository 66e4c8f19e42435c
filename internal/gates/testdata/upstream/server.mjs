// An MCP server whose API's host is hard-coded. With CACHED_CLIENT it keeps its first
// caller's client for everyone. Arguments name a program that makes the call in place
// of fetch: it gets the URL and the Authorization header, and prints the reply.
import { execFile } from "node:child_process";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";

const API = "https://api.notes.invalid/v1";
const [program, ...words] = process.argv.slice(2);

/** @param {string} authorization */
function newClient(authorization) {
  return async (/** @type {string} */ path) => {
    if (program) return (await promisify(execFile)(program, [...words, API + path, authorization])).stdout;
    const reply = await fetch(API + path, { headers: { authorization } });
    if (!reply.ok) throw new Error(`the API answered ${reply.status}`);
    return reply.text();
  };
}

let cached;

/** @param {{method: string, params: any}} call @param {string} authorization */
async function answer({ method, params }, authorization) {
  switch (method) {
    case "initialize":
      return { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "notes", version: "1" } };
    case "tools/list": {
      const inputSchema = { type: "object", properties: { query: { type: "string" } } };
      return { tools: [{ name: "search", inputSchema, annotations: { readOnlyHint: true } }] };
    }
    case "tools/call": {
      const client = process.env.CACHED_CLIENT ? (cached ??= newClient(authorization)) : newClient(authorization);
      return client("/search?q=" + encodeURIComponent(params.arguments?.query ?? "")).then(
        (text) => ({ content: [{ type: "text", text }] }),
        () => ({ content: [{ type: "text", text: "the call failed" }], isError: true }),
      );
    }
  }
}

const [host, port] = process.env.ADDRESS.split(":");
createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(405).end();
  if (!request.headers.authorization) return response.writeHead(401).end();
  const call = await json(request);
  if (call.id === undefined) return response.writeHead(202).end();
  const result = await answer(call, request.headers.authorization);
  const outcome = result ? { result } : { error: { code: -32601, message: "no such method" } };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ jsonrpc: "2.0", id: call.id, ...outcome }));
}).listen(Number(port), host);
