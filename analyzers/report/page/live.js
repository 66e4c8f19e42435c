// Keeps the live page current. The server sends <main> again whenever it changes,
// and only what differs is patched, so the reader keeps their place: the scroll
// position, the focus, the selection, the filter and what is unfolded.
"use strict";

(() => {
  /** Attributes that are set in the browser, which an update must leave alone. */
  const local = new Set(["open", "hidden", "tabindex", "data-fresh"]);

  /**
   * Makes a node look like its new version.
   * @param {Node} node
   * @param {Node} next
   */
  function patch(node, next) {
    if (node.isEqualNode(next)) return;
    if (!(node instanceof Element)) {
      node.nodeValue = next.nodeValue;
      return;
    }
    if (node.hasAttribute("data-keep")) return;
    for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
      if (local.has(name) || node.getAttribute(name) === next.getAttribute(name)) continue;
      if (next.hasAttribute(name)) node.setAttribute(name, next.getAttribute(name));
      else node.removeAttribute(name);
    }
    patchChildren(node, next);
  }

  /**
   * Keys each child by its id, or else by its place among those of its kind.
   * @param {Element} parent
   * @returns {Map<string, ChildNode>}
   */
  function keyed(parent) {
    const children = new Map();
    const counts = new Map();
    for (const child of parent.childNodes) {
      const kind = `${child.nodeName}#${child.id ?? ""}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      children.set(`${counts.get(kind)} ${kind}`, child);
    }
    return children;
  }

  /**
   * @param {Element} parent
   * @param {Element} next
   */
  function patchChildren(parent, next) {
    const present = keyed(parent);
    const wanted = keyed(next);
    for (const [key, child] of present) {
      if (!wanted.has(key)) child.remove();
    }
    // Where an element and the space around it swap places, the space moves: a
    // moved element would lose its focus and its own scroll position.
    let cursor = parent.firstChild;
    for (const [key, version] of wanted) {
      const child = present.get(key) ?? version;
      if (child !== version) patch(child, version);
      else if (child.classList?.contains("finding")) child.toggleAttribute("data-fresh", true);
      while (child !== version && child instanceof Element && cursor instanceof Text) cursor = cursor.nextSibling;
      if (child === cursor) cursor = cursor.nextSibling;
      else parent.insertBefore(child, cursor);
    }
  }

  /** @returns {Element | undefined} what the reader is looking at, unless that is the top */
  function landmark() {
    if (scrollY === 0) return undefined;
    const top = document.querySelector(".bar").offsetHeight;
    const candidates = document.querySelectorAll("#overview, .finding, #doubts, #coverage, #run");
    const inView = [...candidates].filter((element) => {
      const box = element.getBoundingClientRect();
      return box.bottom > top && box.top < innerHeight;
    });
    return inView.find((element) => element.contains(document.activeElement)) ?? inView[0];
  }

  /** @param {string} html the new <main>, escaped by the server's templates */
  function update(html) {
    const next = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    const focused = document.activeElement;
    const mark = landmark();
    const before = mark?.getBoundingClientRect().top;
    document.title = next.dataset.title;
    patch(document.querySelector("main"), next);
    document.dispatchEvent(new Event("updated"));
    if (document.activeElement !== focused) focused.focus({ preventScroll: true });
    if (mark?.isConnected) scrollBy(0, mark.getBoundingClientRect().top - before);
  }

  /**
   * @param {string} text
   * @param {string} tone
   */
  function setConnection(text, tone) {
    const status = document.getElementById("connection");
    status.textContent = text;
    status.className = tone;
  }

  document.addEventListener("animationend", (event) => event.target.removeAttribute("data-fresh"));

  const source = new EventSource("events");
  source.addEventListener("open", () => setConnection("Live", ""));
  source.addEventListener("error", () => setConnection("Disconnected", "inconclusive"));
  source.addEventListener("message", (event) => update(event.data));
  source.addEventListener("end", () => {
    source.close();
    setConnection("Run ended", "");
  });
})();
