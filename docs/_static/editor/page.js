// "Edit and run": joins the page's cells, the reader's edits, the toolbar and Python.
import { findCells } from "./cells.js";
import { element } from "./dom.js";
import { download } from "./files.js";
import { downloadWithEdits } from "./notebook.js";
import { Runner } from "./runner.js";
import { Toolbar } from "./toolbar.js";
import { Versions } from "./versions.js";

const cells = findCells();
const notebookCells = cells.filter((cell) => cell.kind != "example");
const wholePageRuns = notebookCells.length && !document.querySelector("div.cell:not(.runnable, .answer)");
const toolbar = new Toolbar({
  open: wholePageRuns && (() => open(cellInView())),
  runAll: notebookCells.length && runAll,
  stop,
  restart,
  share,
  reset: () => versions.reset(),
});
let runner, downloading;
const versions = new Versions(cells, toolbar, abandonRun);

function cellInView() {
  const { bottom } = toolbar.root.getBoundingClientRect();
  const shown = cells.filter(({ root }) => root.checkVisibility());
  return shown.find(({ root }) => root.getBoundingClientRect().bottom > bottom) ?? cells[0];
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

async function share() {
  const link = versions.current.toLink();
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

for (const cell of cells) {
  cell.addEventListener("open", () => (cell.kind == "example" ? run(cell) : open(cell)));
  cell.addEventListener("run", () => run(cell));
  cell.addEventListener("edit", () => versions.keepTyping(cell));
}

document.querySelector(".notebook-download a[download]")?.addEventListener("click", (event) => {
  if (!versions.editedCells.length) return;
  event.preventDefault();
  downloadWithEdits(event.currentTarget, notebookCells).catch(() => {
    toolbar.say("The notebook did not download. Check your connection, and reload the page.");
  });
});

addEventListener("keydown", (event) => {
  if (event.key == "Escape" && !event.isComposing && runner?.hasCells) stop();
});
