// "Edit and run": joins the page's cells, the reader's edits, the toolbar and Python.
import { findCells } from "./cells.js";
import { button, codeBlock, element } from "./dom.js";
import { digest, Edits, hasLink } from "./edits.js";
import { download } from "./files.js";
import { downloadWithEdits } from "./notebook.js";
import { Runner } from "./runner.js";
import { Toolbar } from "./toolbar.js";

const cells = findCells();
const notebookCells = cells.filter((cell) => cell.kind != "example");
const page = digest(cells.map((cell) => cell.key).join());
const wholePageRuns = notebookCells.length && !document.querySelector("div.cell:not(.runnable, .answer)");
const toolbar = new Toolbar({
  open: wholePageRuns && (() => open(cells[0])),
  runAll: notebookCells.length && runAll,
  stop,
  restart,
  share,
  reset,
  undoReset,
});
const paragraph = (text) => element("p", {}, text);
const ownEdits = new Edits(page);
let edits = ownEdits;
let runner, downloading;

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
  if (cell.invitation) {
    scrollBy({ top: cell.root.getBoundingClientRect().top - top, behavior: "instant" });
  }
  cell.focus();
  runner.request(cell.kind == "example" ? [cell] : []);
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

function reset() {
  if (!edits.changed) return toolbar.say("There are no edits to reset.");
  edits.reset();
  showEdits();
  toolbar.say(`The code is as the ${edits.shared ? "link" : "page"} has it.`);
}

function undoReset() {
  edits.undoReset();
  showEdits();
  toolbar.say("Your edits are back.");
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

function leaveLink() {
  history.pushState(null, "", location.pathname + location.search);
  chooseEdits();
}

function sharedNotice() {
  const text =
    "This code came from a link, so read it before you run it. Your own edits are untouched. " +
    (edits.changed ? "Your changes to it are kept with the link, and Reset undoes them." : "");
  return [paragraph(text), button("Back to my own version", leaveLink)];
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

function showEdits() {
  for (const cell of cells) cell.setCode(edits.codes[cell.key] ?? cell.original);
  for (const cell of cells) cell.refresh();
  const lostKeys = Object.keys(edits.codes).filter((key) => !cells.some((cell) => cell.key == key));
  const unsaved = "This browser is not keeping your edits. Use Share before you leave the page.";
  toolbar.setCanUndo(edits.undos.length > 0);
  toolbar.setNotice("shared", edits.shared && sharedNotice());
  toolbar.setNotice("changed", (edits.pageHasChanged || lostKeys.length) && changedNotice(lostKeys));
  toolbar.setNotice("unsaved", edits.unsaved && [paragraph(unsaved)]);
  fitRegions(toolbar.notices);
}

// Shows the code of the link in the address, or else the reader's own. Neither is run.
function chooseEdits() {
  if (runner) stop(); // what is queued would run the new code
  let damaged = false;
  edits = ownEdits;
  try {
    if (hasLink()) edits = Edits.fromLink(page);
  } catch {
    damaged = true;
  }
  edits.load();
  const text = "The code in this link cannot be read. The link may have been cut short.";
  toolbar.setNotice("damaged", damaged && [paragraph(text)]);
  showEdits();
  for (const cell of cells) {
    if (cell.code != cell.original) cell.unfold();
  }
  toolbar.say(!edits.shared && edits.changed ? "The page shows your edits." : "");
}

for (const cell of cells) {
  cell.addEventListener("open", () => open(cell));
  cell.addEventListener("run", () => runner.request([cell]));
  cell.addEventListener("edit", () => {
    edits.set(cell);
    showEdits();
  });
}

document.querySelector(".notebook-download a[download]")?.addEventListener("click", (event) => {
  if (cells.every((cell) => cell.code == cell.original)) return;
  event.preventDefault();
  downloadWithEdits(event.currentTarget, notebookCells).catch(() => {
    toolbar.say("The notebook did not download. Check your connection, and reload the page.");
  });
});

addEventListener("keydown", (event) => {
  if (event.key == "Escape" && !event.isComposing && runner?.hasCells) stop();
});
// Any other anchor is a place on the page, and leaves the code as it is.
addEventListener("hashchange", () => {
  if (hasLink() || (edits.shared && !location.hash)) chooseEdits();
});
// Another tab has edited this page, now or while this one lay in the history.
for (const type of ["storage", "pageshow"]) {
  addEventListener(type, () => {
    edits.load();
    showEdits();
  });
}
addEventListener("beforeunload", (event) => {
  if (edits.unsaved && edits.changed) event.preventDefault();
});
chooseEdits();
