// A cell's outputs, in the markup that the build gives its own.
import { codeBlock, element } from "./dom.js";
import { libraries } from "./files.js";

function append(area, { kind, text }) {
  if (kind == "table") {
    const table = libraries.cleanTable(text);
    area.append(element("div", { className: "output text_html" }, table));
  } else if (kind == "diagram") {
    const box = element("pre", { className: "mermaid" }, text);
    box.dataset.originalCode = box.innerHTML; // from which a change of theme draws it again
    area.append(box);
  } else if (kind == "verdict") {
    area.append(element("p", { className: "editor-verdict" }, text));
  } else if (kind == "stream" && area.lastChild?.matches(".stream")) {
    area.lastChild.querySelector("pre").firstChild.appendData(text);
  } else {
    const style = ["stream", "traceback", "lines"].includes(kind) ? kind : "text_plain";
    area.append(codeBlock(text, `output ${style}`));
  }
}

// The outputs of one run, and the element that shows them.
export class Outputs {
  constructor(list = []) {
    this.list = [];
    this.area = element("div", { className: "cell_output docutils container" });
    for (const output of list) this.add(output);
  }

  add(output) {
    this.list.push(output);
    append(this.area, output);
  }

  get errors() {
    return errorsIn(this.area);
  }

  equals(other) {
    return JSON.stringify(this.list) == JSON.stringify(other.list);
  }

  // Call it once the area is on the page.
  async draw() {
    const nodes = this.area.querySelectorAll(".mermaid");
    if (nodes.length) await mermaid.run({ nodes, suppressErrors: true });
    fitRegions(this.area);
  }
}

export function errorsIn(area) {
  return [...area.querySelectorAll(".traceback pre")].map((pre) => pre.textContent.trim());
}
