// The fold at the top of the page, which lists the reader's code that is in no cell just now.
import { button, codeBlock, element } from "./dom.js";

export class EarlierCode {
  constructor(cells) {
    this.names = new Map(cells.map((cell) => [cell.key, cell.name]));
    this.summary = element("summary");
    this.list = element("ul");
    this.root = element("details", { className: "fold editor-earlier" }, this.summary, this.list);
  }

  // Each entry has a `title`, its `codes`, the `link` that they belong to, and `actions`, with a
  // function for each button's text.
  show(entries) {
    this.root.hidden = !entries.length;
    const shown = JSON.stringify(entries);
    if (shown == this.shown) return; // as at nearly every key
    this.shown = shown;
    // The button that was pressed is about to go.
    if (this.list.contains(document.activeElement)) this.summary.focus();
    this.summary.textContent = `Earlier code (${entries.length})`;
    this.list.replaceChildren(...entries.map((entry) => this.item(entry)));
    fitRegions(this.list);
  }

  item({ title, codes, actions }) {
    const buttons = Object.entries(actions).map(([text, action]) => button(text, action));
    const label = element("strong", {}, title);
    const head = element("div", { className: "editor-head" }, label, ...buttons);
    const blocks = Object.entries(codes).map(([key, code]) =>
      codeBlock(`# ${this.names.get(key) ?? "A cell that has since changed"}\n${code}`),
    );
    return element("li", {}, head, ...blocks);
  }
}
