// Two users of a practice server, on revision 2025-11-25. It runs in Node and in a browser.

/** @typedef {{id: string, uri: string}} Note */

class User {
  #id = 0;
  #heard = "";
  /** @type {ReadableStreamDefaultReader<string>} */
  #stream;

  /**
   * @param {string} url
   * @param {string} token
   */
  constructor(url, token) {
    this.url = url;
    /** @type {Record<string, string>} */
    this.headers = {
      Authorization: `Bearer ${token}`,
      Accept: "application/json, text/event-stream",
      "Content-Type": "application/json",
    };
  }

  /**
   * @param {string} method
   * @param {object} [params] A notification has none.
   * @returns {Promise<any>} The result, if there is one.
   */
  async send(method, params) {
    const body = JSON.stringify({ jsonrpc: "2.0", id: params && ++this.#id, method, params });
    const response = await fetch(this.url, { method: "POST", headers: this.headers, body });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method}: ${response.status} ${text}`);
    this.headers["Mcp-Session-Id"] ??= response.headers.get("Mcp-Session-Id");
    return params && JSON.parse(text.match(/^(?:data: )?(\{.*\})$/gm).at(-1).replace("data: ", "")).result;
  }

  /** @returns {Promise<void>} */
  async connect() {
    const protocolVersion = "2025-11-25";
    await this.send("initialize", { protocolVersion, capabilities: {}, clientInfo: { name: "users", version: "1" } });
    this.headers["MCP-Protocol-Version"] = protocolVersion;
    await this.send("notifications/initialized");
    const response = await fetch(this.url, { headers: this.headers, cache: "no-store" });
    this.#stream = response.body.pipeThrough(new TextDecoderStream()).getReader();
  }

  /**
   * @param {string} name
   * @param {object} args
   * @returns {Promise<Note>}
   */
  async call(name, args) {
    return (await this.send("tools/call", { name, arguments: args })).structuredContent;
  }

  /**
   * Reads the stream until it has held text, or else to its end.
   * @param {string} [text]
   * @returns {Promise<void>}
   */
  async hear(text) {
    while (!text || !this.#heard.includes(text)) {
      const { value, done } = await this.#stream.read();
      if (done && text) throw new Error(`the stream ended without ${text}`);
      if (done) return;
      this.#heard += value;
    }
  }

  /** @returns {Promise<void>} */
  async leave() {
    await (await fetch(this.url, { method: "DELETE", headers: this.headers })).text();
    await this.hear();
  }
}

/**
 * Each user saves a note, reads it, changes it and hears of the change. Then the
 * second asks for the note of the first.
 * @param {{url: string, tokens: string[], stay: boolean}} plan With stay, the streams are left open.
 * @returns {Promise<void>}
 */
export async function converse({ url, tokens, stay }) {
  const users = tokens.map((token) => new User(url, token));
  /** @type {Note[]} */
  const notes = [];
  for (const user of users) await user.connect();
  for (const user of users) {
    const note = await user.call("save_note", { text: crypto.randomUUID() });
    await user.call("get_note", { id: note.id });
    await user.send("resources/subscribe", { uri: note.uri });
    await user.call("edit_note", { id: note.id, text: crypto.randomUUID() });
    await user.hear(note.id);
    notes.push(note);
  }
  await users[1].call("get_note", { id: notes[0].id });
  if (!stay) for (const user of users) await user.leave();
}

if (globalThis.process?.env.PLAN) {
  await converse(JSON.parse(process.env.PLAN));
  console.log("done");
}
