// Filters and keyboard shortcuts. The page is complete without them. Handlers sit
// on the document, so that they outlast the live page's updates.
"use strict";

(() => {
  /** @type {{owner: string, recipient: string} | null} the matrix cell that was chosen */
  let pair = null;

  /** @type {(selector: string) => HTMLElement[]} */
  const all = (selector) => [...document.querySelectorAll(selector)];
  /** @type {(id: string) => HTMLElement} */
  const byId = (id) => document.getElementById(id);
  /** @type {() => HTMLDetailsElement[]} */
  const shownFindings = () => all(".finding:not([hidden])");

  /** Hides the findings that the chosen cell or the search leaves out. */
  function filter() {
    if (!byId("filters")) return;
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const findings = all(".finding");
    for (const finding of findings) {
      const { owner, recipient } = finding.dataset;
      const text = `${owner} ${recipient} ${finding.firstElementChild.textContent}`.toLowerCase();
      const inPair = !pair || (pair.owner === owner && pair.recipient === recipient);
      finding.hidden = !inPair || !words.every((word) => text.includes(word));
    }
    byId("filtered").hidden = !pair && words.length === 0;
    const route = pair ? `: ${pair.owner || "no user"} → ${pair.recipient || "no user"}` : "";
    const status = `Showing ${shownFindings().length} of ${findings.length}${route}`;
    if (byId("shown").textContent !== status) byId("shown").textContent = status;
  }

  function showAll() {
    pair = null;
    if (byId("search")) byId("search").value = "";
    filter();
  }

  /** @param {HTMLAnchorElement} cell */
  function showPair(cell) {
    pair = { owner: cell.dataset.owner, recipient: cell.dataset.recipient };
    byId("search").value = "";
    filter();
    const [first] = shownFindings();
    first.open = true;
    first.firstElementChild.focus({ preventScroll: true });
    byId("findings").scrollIntoView();
  }

  /** Opens the finding that the address names. */
  function reveal() {
    const finding = byId(location.hash.slice(1));
    if (!finding?.matches(".finding")) return;
    if (finding.hidden) showAll();
    finding.open = true;
    finding.scrollIntoView();
  }

  /** @param {1 | -1} by */
  function stepFinding(by) {
    const findings = shownFindings();
    const at = findings.indexOf(document.activeElement.closest(".finding"));
    findings[at < 0 ? 0 : at + by]?.firstElementChild.focus();
  }

  /**
   * Makes the matrix one stop for the Tab key, however many cells it has.
   * @param {HTMLElement} [current]
   */
  function setMatrixStop(current) {
    const cells = all(".matrix a");
    current ??= cells.find((cell) => cell.getAttribute("tabindex") === "0") ?? cells[0];
    for (const cell of cells) cell.tabIndex = cell === current ? 0 : -1;
  }

  /**
   * Moves to the next cell that has findings, by rows or by columns.
   * @param {HTMLElement} from
   * @param {string} key
   */
  function stepCell(from, key) {
    const cells = all(".matrix a");
    if (key === "ArrowUp" || key === "ArrowDown") {
      cells.sort((a, b) => a.parentElement.cellIndex - b.parentElement.cellIndex);
    }
    const next = cells[cells.indexOf(from) + (key === "ArrowUp" || key === "ArrowLeft" ? -1 : 1)];
    if (!next) return;
    setMatrixStop(next);
    next.focus();
  }

  function switchTheme() {
    const root = document.documentElement.dataset;
    const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.theme = dark ? "light" : "dark";
  }

  function foldAll() {
    const findings = shownFindings();
    const open = findings.some((finding) => !finding.open);
    for (const finding of findings) finding.open = open;
  }

  document.addEventListener("click", (event) => {
    const cell = event.target.closest(".matrix a");
    const tally = event.target.closest("#tallies button");
    if (cell) {
      event.preventDefault();
      showPair(cell);
    } else if (tally) {
      pair = null;
      byId("search").value = tally.dataset.rule;
      filter();
    } else if (event.target.id === "theme") switchTheme();
    else if (event.target.id === "fold") foldAll();
    else if (event.target.id === "reset") {
      showAll();
      byId("search").focus();
    }
  });

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape") showAll();
    else if (target.id === "search" && key === "Enter") stepFinding(1);
    else if (target.id === "search") return;
    else if (key === "/") byId("search")?.focus();
    else if (key === "j") stepFinding(1);
    else if (key === "k") stepFinding(-1);
    else if (key.startsWith("Arrow") && target.matches(".matrix a")) stepCell(target, key);
    else return;
    event.preventDefault();
  });

  document.addEventListener("input", filter);
  document.addEventListener("updated", () => {
    filter();
    setMatrixStop();
  });
  addEventListener("hashchange", reveal);

  document.documentElement.classList.add("js");
  setMatrixStop();
  reveal();
})();
