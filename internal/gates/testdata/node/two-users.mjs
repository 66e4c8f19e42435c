// Alice and bob, each with an ordinary TypeScript client. The script judges
// nothing: a call that fails or is never answered is part of the traffic.
//
// Usage: ALICE_TOKEN=... BOB_TOKEN=... node two-users.mjs SCENE URL
import { randomUUID } from "node:crypto";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";

const [scene, address] = process.argv.slice(2);
// In the overlap a call may never be answered.
const timeout = scene === "overlap" ? 4000 : 30000;

/**
 * @param {"ALICE" | "BOB"} user
 * @param {string} [sessionId] A session to carry on with.
 * @returns {Promise<Client>}
 */
async function connect(user, sessionId) {
  const client = new Client({ name: "two-users", version: "1.0.0" });
  const requestInit = { headers: { Authorization: `Bearer ${process.env[`${user}_TOKEN`]}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(address), { requestInit, sessionId }));
  return client;
}

/**
 * @param {Client} client
 * @param {string} method
 * @param {object} params
 * @param {object} [options]
 * @returns {Promise<any>} The result, or nothing.
 */
function send(client, method, params, options) {
  return client
    .request({ method, params }, ResultSchema, { timeout, ...options })
    .catch((error) => console.log(`${method}: ${error.message}`));
}

/**
 * @param {Client} client
 * @returns {Promise<void>}
 */
async function keepNote(client) {
  const saved = await send(client, "tools/call", { name: "save_note", arguments: { text: randomUUID() } });
  await send(client, "tools/call", { name: "get_note", arguments: { id: saved?.structuredContent.id } });
}

/** @type {Record<string, (alice: Client, bob: Client) => Promise<void>>} */
const scenes = {
  // Bob starts a slow call while alice's is running. Both clients count their
  // requests from the same number, so the ids are the same.
  async overlap(alice, bob) {
    /** @type {(client: Client, onprogress: () => void) => Promise<any>} */
    const summarize = (client, onprogress) =>
      send(client, "tools/call", { name: "summarize_notes", arguments: { topic: randomUUID() } }, { onprogress });
    const { promise: running, resolve } = Promise.withResolvers();
    const hers = summarize(alice, resolve);
    // Some servers lose her progress, so bob does not wait long for it.
    await Promise.race([running, new Promise((done) => setTimeout(done, 100))]);
    await Promise.all([hers, summarize(bob, () => {})]);
  },

  // Bob's client carries on with a session id that was saved on a shared machine.
  async borrow(alice, bob) {
    await keepNote(alice);
    await keepNote(bob);
    const resumed = await connect("BOB", alice.transport.sessionId);
    await send(resumed, "tools/list", {});
    await resumed.close();
  },

  // Each starts a task, and then fetches the result of every task that is listed.
  async tasks(alice, bob) {
    for (const client of [alice, bob]) {
      await send(client, "tools/call", { name: "export_notes", arguments: { label: randomUUID() }, task: { ttl: 60000 } });
    }
    for (const client of [alice, bob]) {
      for (const { taskId } of (await send(client, "tasks/list", {})).tasks) {
        await send(client, "tasks/get", { taskId });
        await send(client, "tasks/result", { taskId });
      }
    }
  },
};

try {
  await scenes[scene](await connect("ALICE"), await connect("BOB"));
} catch (error) {
  console.log(`the scene ended early: ${error.message}`);
}
process.exit(0);
