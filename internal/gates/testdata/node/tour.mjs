// One ordinary session of an official TypeScript client. It prints what it got,
// so that a session through the proxy can be compared with a direct one.
//
// Usage: TOKEN=... node tour.mjs v1|v2 URL TOUR_AS_JSON

/**
 * @typedef {object} Tour
 * @property {boolean} sse Use the 2024-11-05 transport.
 * @property {{name: string, arguments?: object}[]} calls
 * @property {string} resource
 */

const [major, address, plan] = process.argv.slice(2);
/** @type {Tour} */
const tour = JSON.parse(plan);
const v1 = major === "v1";

const sdk = v1
  ? {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/sse.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/types.js")),
    }
  : await import("@modelcontextprotocol/client");

const client = new sdk.Client(
  { name: "tour", version: "1.0.0" },
  { capabilities: { sampling: {} }, ...(tour.sse ? {} : { versionNegotiation: { mode: "auto" } }) },
);
client.setRequestHandler(v1 ? sdk.CreateMessageRequestSchema : "sampling/createMessage", async () => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: "sampled" },
}));

const Transport = tour.sse ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
const transport = new Transport(new URL(address), {
  requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } },
});
await client.connect(transport);

const seen = { tools: (await client.listTools()).tools.map((tool) => tool.name), results: [], progress: false };
for (const call of tour.calls) {
  const options = { onprogress: () => (seen.progress = true) };
  const result = await (v1 ? client.callTool(call, undefined, options) : client.callTool(call, options));
  if (result.isError) throw new Error(`${call.name}: ${JSON.stringify(result.content)}`);
  seen.results.push(result.content);
}
seen.results.push((await client.readResource({ uri: tour.resource })).contents);
console.log(JSON.stringify(seen));

await transport.terminateSession?.();
await client.close();
