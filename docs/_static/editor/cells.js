// One piece of code on the page: its text, its editor, and whether its output still holds.
import { button, codeBlock, element } from "./dom.js";
import { digest } from "./edits.js";
import { libraries } from "./files.js";
import { errorsIn, Outputs } from "./outputs.js";

// A cell tells the page of "edit", "run" and "open" by events, whose target is the cell.
class Cell extends EventTarget {
  kind = "cell"; // how Python runs it
  action = "Run";
  invitation = ""; // the button that opens the editor at this cell, if it has one
  passesOn = false; // whether later cells see its variables
  activity = ""; // "waiting" or "running"

  // `above` has the cells that run before it.
  constructor(root, name, original, above) {
    super();
    Object.assign(this, { root, name, original, above, code: original, identity: original });
    const area = root.querySelector(":scope > .cell_output") ?? new Outputs().area;
    this.built = { program: this.program, state: "", area };
    this.result = this.built;
    this.state = element("span", { className: "editor-state" });
    this.button = button("", () => this.emit(this.offersRun ? "run" : "open"));
    const label = element("strong", {}, name);
    this.head = element("div", { className: "editor-head" }, label, this.state, this.button);
    this.warning = element("p", { className: "editor-stale" }, "Out of date. Run it again.");
  }

  emit(type) {
    this.dispatchEvent(new Event(type));
  }

  // All the text on which its output depends.
  get program() {
    return JSON.stringify([...this.above, this].map((cell) => cell.code));
  }

  get stale() {
    return this.result.program != this.program || Boolean(this.result.superseded);
  }

  get edited() {
    return this.code != this.original;
  }

  // Code from a link or from an earlier visit can be run before the editor is open.
  get offersRun() {
    return Boolean(this.editor) || this.edited;
  }

  get pre() {
    return this.root.querySelector(".cell_input pre");
  }

  // Gives the built markup a head, the first time that there is something to say in it.
  decorate() {
    if (this.head.isConnected) return;
    this.root.querySelector(".cell_input").prepend(this.head);
    this.root.append(this.warning, this.result.area);
  }

  open() {
    if (this.editor) return;
    this.decorate();
    // The built text stays, hidden and up to date, as it is what the copy button copies.
    this.pre.hidden = true;
    this.editor = libraries.makeEditor(this.pre.parentElement, this.code, {
      label: this.name,
      onRun: () => this.emit("run"),
      onChange: (code) => {
        if (code == this.code) return;
        this.setCode(code);
        this.emit("edit");
      },
    });
    this.refresh();
  }

  focus() {
    // A phone would answer focus in an editor by covering the page with its keyboard.
    if (matchMedia("(pointer: coarse)").matches) this.button.focus({ preventScroll: true });
    else this.editor.focus();
  }

  unfold() {
    this.root.closest("details")?.setAttribute("open", "");
  }

  reveal() {
    this.unfold();
    this.root.scrollIntoView({ behavior: "instant" });
  }

  setCode(code) {
    if (code == this.code) return;
    this.code = code;
    this.decorate();
    this.pre.textContent = code;
    this.editor?.setText(code);
  }

  setActivity(activity) {
    this.activity = activity;
    this.refresh();
  }

  show(result) {
    this.decorate();
    this.result.area.replaceWith(result.area);
    this.result = result;
  }

  refresh() {
    const backToBuilt = this.result.program != this.program && this.built.program == this.program;
    if (backToBuilt && !this.activity) {
      this.show(this.built);
      // The theme may have changed while the diagram was off the page.
      if (this.built.area.querySelector(".mermaid")) runMermaid(true);
    }
    const { area, state } = this.result;
    const stale = this.stale && (this.hasResult || this.passesOn);
    if (stale) this.decorate();
    this.state.textContent = this.activity || (stale ? "out of date" : state);
    this.root.dataset.state = this.state.textContent;
    this.root.classList.toggle("stale", stale);
    this.warning.hidden = !stale || !area.hasChildNodes();
    this.button.hidden = !this.offersRun && !this.invitation;
    this.button.textContent = this.offersRun ? this.action : this.invitation;
    this.button.ariaLabel = `${this.button.textContent} ${this.spokenName}`;
  }

  get hasResult() {
    return this.result != this.built || this.built.area.hasChildNodes();
  }

  get spokenName() {
    return this.name[0].toLowerCase() + this.name.slice(1);
  }

  get builtErrors() {
    return errorsIn(this.built.area);
  }
}

class NotebookCell extends Cell {
  passesOn = true;
}

class Answer extends Cell {
  kind = "answer";
  action = "Check";
  invitation = "Write";

  constructor(solution, number) {
    const input = element("div", { className: "cell_input docutils container" }, codeBlock(""));
    const root = element("div", { className: "cell answer docutils container" }, input);
    solution.root.closest("details").before(root);
    super(root, `Your answer ${number}`, "", solution.above);
    this.solution = solution.original;
    this.identity = `answer to ${solution.original}`;
    this.pre.onclick = () => this.emit("open"); // it looks like a place to type
    this.addCopyButton(`answer-${number}-code`);
    this.decorate();
  }

  // sphinx-copybutton handles clicks on any such button, but makes them only once.
  addCopyButton(id) {
    const copier = document.querySelector("button.copybtn")?.cloneNode(true);
    if (!copier) return;
    this.pre.id = id;
    copier.dataset.clipboardTarget = `#${id}`;
    this.pre.after(copier);
  }
}

// A docstring's example. It keeps its prompts until it is opened or edited.
class Example extends Cell {
  kind = "example";
  invitation = "Edit and run";

  constructor(root) {
    const { name, code, outputs } = JSON.parse(root.dataset.example);
    super(root, name, code, []);
    this.identity = `${name}\n${code}`;
    this.built.area = new Outputs(outputs).area;
    root.append(this.button);
  }

  decorate() {
    if (this.head.isConnected) return;
    const block = this.root.querySelector(".doctest");
    this.root.replaceChildren(element("div", { className: "cell_input docutils container" }, block));
    this.root.classList.add("cell", "docutils", "container");
    this.pre.textContent = this.code;
    this.head.append(this.button);
    super.decorate();
  }
}

// Everything on the page that can run, in order. The build marks it: see docs/_ext/editor.
export function findCells() {
  const cells = [];
  let exercises = 0;
  for (const root of document.querySelectorAll("div.cell.runnable")) {
    const code = root.querySelector(".cell_input pre").textContent.trimEnd();
    const above = cells.filter((cell) => cell.passesOn);
    if (root.matches(".tag_solution")) {
      const solution = new Cell(root, `Solution ${++exercises}`, code, above);
      cells.push(new Answer(solution, exercises), solution);
    } else {
      cells.push(new NotebookCell(root, `Cell ${above.length + 1}`, code, above));
    }
  }
  for (const root of document.querySelectorAll("[data-example]")) cells.push(new Example(root));
  // An edit is kept under its cell's built text, so it finds its cell after others come or go.
  for (const [index, cell] of cells.entries()) {
    const twins = cells.slice(0, index).filter((other) => other.identity == cell.identity);
    cell.key = digest(`${twins.length} ${cell.identity}`);
  }
  return cells;
}
