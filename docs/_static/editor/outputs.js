// Outputs of a cell that the reader ran, in the markup that the build gives its own.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showOutput(area, { kind, text }) {
  if (kind == "table") {
    // page_shell.py sends markup only for the package's tables.
    area.append(element("div", { className: "output text_html", innerHTML: text }));
  } else if (kind == "diagram") {
    const box = element("pre", { className: "mermaid" }, text);
    box.dataset.originalCode = box.innerHTML; // from which a change of theme draws it again
    area.append(box);
  } else if (kind == "stream" && area.lastChild?.matches(".stream")) {
    area.lastChild.querySelector("pre").firstChild.appendData(text);
  } else {
    const block = element("div", { className: "highlight" }, element("pre", {}, text));
    area.append(element("div", { className: `output ${kind}` }, block));
  }
}

async function finishOutputs(area) {
  const nodes = area.querySelectorAll(".mermaid");
  if (nodes.length) await mermaid.run({ nodes, suppressErrors: true });
  fitRegions(area);
}
