// What Sphinx's markup lacks.

// A region that scrolls must take the focus, or a keyboard cannot scroll it.
const scrollWatcher = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const wide = target.scrollWidth > target.clientWidth;
    if (wide || target.scrollHeight > target.clientHeight) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});

// site.css needs a diagram's own width, which Mermaid gives only as an attribute.
function measureDiagram(box) {
  const width = box.querySelector(":scope > svg")?.getAttribute("width");
  if (width) box.style.setProperty("--drawn-width", `${width}px`);
}

const drawingWatcher = new MutationObserver((changes) => {
  for (const { target } of changes) measureDiagram(target);
});

function fitRegions(root) {
  for (const box of root.querySelectorAll(".mermaid")) {
    measureDiagram(box);
    drawingWatcher.observe(box, { childList: true });
  }
  for (const region of root.querySelectorAll("pre, .table-wrapper, .text_html")) {
    scrollWatcher.observe(region);
  }
  // Wrapping would scramble a table, which is known by the rule under its head.
  for (const output of root.querySelectorAll(".output pre")) {
    output.classList.toggle("aligned", /^-+(  +-+)+$/m.test(output.textContent));
    output.classList.toggle("indented", /^ /m.test(output.textContent));
  }
}

// A browser would break a command at any space or hyphen. About 34 characters fit on a phone.
function keepCodeWhole() {
  for (const code of document.querySelectorAll("article code.literal")) {
    const text = code.textContent;
    if (/[ -]/.test(text)) code.classList.add(text.length <= 34 ? "unbroken" : "long");
  }
}

// On a phone, site.css stacks the cells of a table of text, so each must name its column.
function labelTableCells() {
  for (const table of document.querySelectorAll("article table.docutils")) {
    if (table.querySelector(".text-right")) continue; // figures are read down their columns
    table.classList.add("stackable");
    const columns = [...table.querySelectorAll("thead th")].map((cell) => cell.textContent.trim());
    for (const text of table.querySelectorAll("td + td > p:first-child")) {
      const column = columns[text.parentElement.cellIndex];
      if (column) text.dataset.column = column;
    }
  }
}

// Only the browser knows where the site is, and so where its sdist is.
function completeInstallCommands() {
  for (const block of document.querySelectorAll(".install")) {
    const { href } = block.querySelector("p > a");
    block.querySelector("pre").textContent = `pip install "pytree-core[save] @ ${href}"`;
  }
}

// Open the tabs and folds around the place that the address names.
function revealAnchor() {
  const target = document.querySelector(":target");
  if (!target || target.checkVisibility()) return;
  for (let box = target; box; box = box.parentElement) {
    if (box.matches("details")) box.open = true;
    if (box.matches(".sd-tab-content")) box.previousElementSibling.control.checked = true;
  }
  target.scrollIntoView({ behavior: "instant" });
}

addEventListener("hashchange", revealAnchor);
addEventListener("DOMContentLoaded", () => {
  for (const caption of document.querySelectorAll("p.caption[role=heading]")) caption.ariaLevel = 2;
  // A long signature is a definition list only for the sake of its indent.
  for (const parameters of document.querySelectorAll(".sig > dl")) parameters.role = "none";
  fitRegions(document);
  keepCodeWhole();
  labelTableCells();
  completeInstallCommands();
});
// By then the tabs have restored their own choice.
addEventListener("load", revealAnchor);
