// Strings among the children become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The second half of a double click would land on whichever button has taken the first one's place.
export function button(text, action) {
  const onclick = (event) => {
    if (event.detail < 2) action();
  };
  return element("button", { type: "button", className: "editor-button", onclick }, text);
}

// In the markup that Sphinx gives code.
export function codeBlock(text, className = "") {
  const highlight = element("div", { className: "highlight" }, element("pre", {}, text));
  return element("div", { className }, highlight);
}
