// The page's notebook, with the reader's edits and answers in it.
import { element } from "./dom.js";

const sourceOf = (cell) => [cell.source].flat().join("").trimEnd();

function answerCell(answer) {
  const blank = { cell_type: "code", metadata: {}, outputs: [], execution_count: null };
  return { ...blank, id: `answer-${answer.key}`, source: `# ${answer.name}\n${answer.code}` };
}

// The build may put a comment before a cell's text, and cells of its own between the page's.
function applyEdits(book, cells) {
  let index = 0;
  for (const cell of cells) {
    const built = cell.solution ?? cell.original;
    const matches = (stored) =>
      stored.cell_type == "code" && `\n${sourceOf(stored)}`.endsWith(`\n${built}`);
    index = book.cells.findIndex((stored, place) => place >= index && matches(stored));
    if (index < 0) throw new Error("The notebook is of another version of the page.");
    if (cell.kind == "answer") {
      if (cell.code.trim()) book.cells.splice(index++, 0, answerCell(cell));
      continue;
    }
    const stored = book.cells[index++];
    stored.source = sourceOf(stored).slice(0, -built.length) + cell.code;
    if (cell.program != cell.built.program) {
      Object.assign(stored, { outputs: [], execution_count: null });
    }
  }
}

export async function downloadWithEdits(link, cells) {
  const reply = await fetch(link.href, { cache: "no-cache" });
  const book = await reply.json();
  applyEdits(book, cells);
  const file = new Blob([JSON.stringify(book, null, 1)], { type: "application/x-ipynb+json" });
  const name = link.pathname.split("/").at(-1);
  element("a", { href: URL.createObjectURL(file), download: name }).click();
}
