// Strings among the children become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick) {
  return element("button", { type: "button", className: "editor-button", onclick }, text);
}

// In the markup that Sphinx gives code.
export function codeBlock(text, className = "") {
  const highlight = element("div", { className: "highlight" }, element("pre", {}, text));
  return element("div", { className }, highlight);
}
