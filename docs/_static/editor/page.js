// "Edit and run": joins the page's cells, the reader's edits, the toolbar and Python.
import { findCells } from "./cells.js";
import { button, codeBlock, element } from "./dom.js";
import { EarlierCode } from "./earlier.js";
import { digest, Edits, LINK, storedLinks } from "./edits.js";
import { download } from "./files.js";
import { downloadWithEdits } from "./notebook.js";
import { Runner } from "./runner.js";
import { Toolbar } from "./toolbar.js";

const cells = findCells();
const notebookCells = cells.filter((cell) => cell.kind != "example");
const page = digest(cells.map((cell) => cell.key).join());
const wholePageRuns = notebookCells.length && !document.querySelector("div.cell:not(.runnable, .answer)");
const toolbar = new Toolbar({
  open: wholePageRuns && (() => open(cellInView())),
  runAll: notebookCells.length && runAll,
  stop,
  restart,
  share,
  reset,
});
const earlierCode = new EarlierCode(cells);
toolbar.notices.after(earlierCode.root);
const paragraph = (text) => element("p", {}, text);
const versions = new Map(); // by link. They stay here too, in case the browser does not store them
let edits, runner, downloading;

function versionOf(link) {
  if (!versions.has(link)) versions.set(link, new Edits(page, link));
  const version = versions.get(link);
  version.load();
  return version;
}

function cellInView() {
  const { bottom } = toolbar.root.getBoundingClientRect();
  const isBelowBar = ({ root }) => root.checkVisibility() && root.getBoundingClientRect().bottom > bottom;
  return cells.find(isBelowBar) ?? cells[0];
}

// Opens the editor at a cell, which for a notebook means at all of them.
async function open(cell) {
  if (!runner) {
    toolbar.pin();
    toolbar.say("Loading the editor…");
    try {
      downloading ??= download();
      const contents = await downloading;
      runner ??= new Runner(cells, contents, toolbar);
    } catch (error) {
      downloading = null;
      return toolbar.say(error.message);
    }
  }
  if (cell.editor) return; // a double click
  const top = cell.root.getBoundingClientRect().top;
  toolbar.showTools();
  for (const other of cell.kind == "example" ? [cell] : notebookCells) other.open();
  // The cells above it have grown.
  if (cell != cells[0] || cell.invitation) {
    scrollBy({ top: cell.root.getBoundingClientRect().top - top, behavior: "instant" });
  }
  cell.focus();
  runner.request([]);
}

async function run(cell) {
  const { program } = cell;
  if (!cell.editor) await open(cell);
  // A link may have brought other code while the editor was loading.
  if (cell.editor && cell.program == program) runner.request([cell]);
}

function runAll() {
  const wanted = (cell) => (cell.kind == "answer" ? cell.code.trim() : cell.stale);
  const apart = notebookCells.filter((cell) => !cell.passesOn && wanted(cell));
  runner.request([...notebookCells.filter((cell) => cell.passesOn), ...apart]);
}

function stop() {
  if (runner.jobs.length) runner.stop("Stopped. Your code is kept.");
}

function restart() {
  runner.stop("");
  runner.request([]);
}

// What is under way may never end, and what is queued would run code that nobody asked to run.
function abandonRun() {
  if (runner?.hasCells) runner.stop("");
}

function reset() {
  abandonRun();
  if (!edits.changed) return toolbar.say("There are no edits to reset.");
  edits.replace(edits.start.codes);
  showEdits();
  toolbar.say("Reset. Your code is under “Earlier code”, at the top of the page.");
}

function putBack(codes) {
  abandonRun();
  edits.replace(codes);
  showEdits();
  for (const cell of editedCells()) cell.unfold();
  toolbar.say("That code is back in its cells.");
}

function editedCells() {
  return cells.filter((cell) => cell.edited);
}

async function share() {
  const link = edits.toLink();
  try {
    await navigator.clipboard.writeText(link);
    toolbar.say("The link is copied. It holds the code as it is now.");
  } catch {
    const box = element("input", { readOnly: true, value: link, ariaLabel: "Link to share" });
    toolbar.say("Copy this link: ");
    toolbar.status.append(box);
    box.select();
  }
}

function goTo(link) {
  history.pushState(link ? null : { link }, "", location.pathname + location.search + link);
  followAddress();
}

function sharedNotice() {
  const text =
    "This code came from a link, so read it before you run it. Your own edits are untouched. " +
    (edits.changed ? "Your changes to it are kept with the link, and Reset undoes them." : "");
  return [paragraph(text), button("Back to my own version", () => goTo(""))];
}

function changedNotice(lostKeys) {
  const accept = () => {
    edits.acceptPage(lostKeys);
    showEdits();
  };
  const text = "This page has changed since the edits were made.";
  if (!lostKeys.length) return [paragraph(`${text} They are all in place.`), button("OK", accept)];
  return [
    paragraph(`${text} These were for cells that are no longer the same, so copy what you need:`),
    ...lostKeys.map((key) => codeBlock(edits.codes[key])),
    button("Discard them", accept),
  ];
}

function resetEntry(codes) {
  const discard = () => {
    edits.discardEarlier(codes);
    showEdits();
  };
  const actions = { "Put back": () => putBack(codes), Discard: discard };
  return { title: "Before a reset", codes, link: edits.link, actions };
}

function linkEntry(link) {
  const version = versionOf(link);
  const discard = () => {
    version.discardAll();
    showEdits();
  };
  const actions = { Open: () => goTo(link), Discard: discard };
  return { title: "From a link", codes: version.codes, link, actions };
}

function showEdits() {
  for (const cell of cells) cell.setCode(edits.codes[cell.key] ?? cell.original);
  for (const cell of cells) cell.refresh();
  const lostKeys = Object.keys(edits.codes).filter((key) => !cells.some((cell) => cell.key == key));
  const unsaved = "This browser is not keeping your edits. Use Share before you leave the page.";
  toolbar.setNotice("shared", edits.link && sharedNotice());
  toolbar.setNotice("changed", (edits.pageHasChanged || lostKeys.length) && changedNotice(lostKeys));
  toolbar.setNotice("unsaved", edits.unsaved && [paragraph(unsaved)]);
  fitRegions(toolbar.notices);
  const otherLinks = storedLinks().filter((link) => link != edits.link);
  earlierCode.show([...edits.earlier.map(resetEntry).reverse(), ...otherLinks.map(linkEntry)]);
}

// Shows a link's code or the reader's own. Neither is run.
function showVersion(version) {
  abandonRun();
  edits = version;
  if (edits.link) edits.save(); // so that it can be found again without the link
  showEdits();
  // Ctrl+Z must not bring one version's text into another.
  for (const cell of cells) cell.editor?.clearHistory();
  for (const cell of editedCells()) cell.unfold();
  if (edits.link) {
    toolbar.pin();
    toolbar.say("This code came from a link. Read it before you run it.");
  } else {
    toolbar.say(edits.changed ? "The page shows your edits." : "");
  }
}

// Any anchor takes a link's place in the address. So each entry of the browser's history remembers
// its version, and a new anchor's entry takes the one on show.
function followAddress() {
  const remembered = history.state?.link;
  const hasLink = location.hash.startsWith(LINK);
  let version;
  try {
    version = versionOf(hasLink ? location.hash : (remembered ?? edits?.link ?? ""));
  } catch {
    // The link is damaged.
  }
  const text = "The code in this link cannot be read. The link may have been cut short.";
  toolbar.setNotice("damaged", !version && [paragraph(text)]);
  version ??= versionOf("");
  history.replaceState({ link: version.link }, "");
  if (version != edits) showVersion(version);
  // On a return, the browser puts the reader where they were.
  if (hasLink && version.link && remembered === undefined) editedCells()[0]?.reveal();
}

for (const cell of cells) {
  cell.addEventListener("open", () => (cell.kind == "example" ? run(cell) : open(cell)));
  cell.addEventListener("run", () => run(cell));
  cell.addEventListener("edit", () => {
    edits.set(cell);
    showEdits();
  });
}

document.querySelector(".notebook-download a[download]")?.addEventListener("click", (event) => {
  if (!editedCells().length) return;
  event.preventDefault();
  downloadWithEdits(event.currentTarget, notebookCells).catch(() => {
    toolbar.say("The notebook did not download. Check your connection, and reload the page.");
  });
});

addEventListener("keydown", (event) => {
  if (event.key == "Escape" && !event.isComposing && runner?.hasCells) stop();
});
addEventListener("popstate", followAddress);
// Another tab has edited this page, now or while this one lay in the history.
for (const type of ["storage", "pageshow"]) {
  addEventListener(type, () => {
    edits.load();
    showEdits();
  });
}
addEventListener("beforeunload", (event) => {
  if ([...versions.values()].some((version) => version.atRisk)) event.preventDefault();
});
followAddress();
