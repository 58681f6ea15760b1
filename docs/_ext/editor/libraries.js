// What the page takes from npm. files.py bundles it, and the page loads it after the click.
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorState } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import DOMPurify from "dompurify";

// Pygments' classes, so that the colours are those of the built page, in light and dark.
const PYGMENTS = HighlightStyle.define([
  { tag: tags.keyword, class: "k" },
  { tag: [tags.bool, tags.null], class: "kc" },
  { tag: tags.string, class: "s" },
  { tag: tags.number, class: "m" },
  { tag: tags.comment, class: "c" },
  { tag: tags.operator, class: "o" },
  { tag: tags.meta, class: "nd" },
  { tag: tags.definition(tags.className), class: "nc" },
  { tag: tags.function(tags.definition(tags.variableName)), class: "nf" },
]);
const HINT =
  "Python code. Shift+Enter runs it, Escape stops it, Control+] indents, and Tab leaves the editor.";

export function makeEditor(parent, text, { label, onRun, onChange }) {
  const run = () => {
    onRun();
    return true;
  };
  const extensions = [
    pythonLanguage,
    syntaxHighlighting(PYGMENTS),
    indentUnit.of("    "),
    indentOnInput(),
    bracketMatching(),
    highlightSpecialChars(),
    lineNumbers(),
    history(),
    // Tab is not bound, so that it moves the focus.
    keymap.of([{ key: "Shift-Enter", run }, { key: "Mod-Enter", run }]),
    keymap.of([...defaultKeymap, ...historyKeymap]),
    EditorView.contentAttributes.of({ "aria-label": label, "aria-description": HINT, tabindex: 0 }),
    EditorView.scrollMargins.of(() => ({
      top: document.querySelector(".editor-bar").getBoundingClientRect().height,
    })),
    EditorView.updateListener.of((update) => {
      if (update.docChanged) onChange(update.state.doc.toString());
    }),
  ];
  const view = new EditorView({ parent, doc: text, extensions });
  // Ctrl+Z undoes only typing, so text that the page puts in starts a new history.
  const startFrom = (doc) => view.setState(EditorState.create({ doc, extensions }));
  return {
    focus: () => view.focus(),
    clearHistory: () => startFrom(view.state.doc),
    setText(doc) {
      if (doc != view.state.doc.toString()) startFrom(doc);
    },
  };
}

// Code from a link can pose as the package, so a table keeps only what a table needs.
export function cleanTable(html) {
  const table = DOMPurify.sanitize(html, {
    ALLOWED_TAGS: ["div", "table", "thead", "tbody", "tr", "th", "td", "p"],
    ALLOWED_ATTR: ["class", "style"],
    ALLOW_DATA_ATTR: false,
    ALLOW_ARIA_ATTR: false,
    RETURN_DOM_FRAGMENT: true,
  });
  for (const part of table.querySelectorAll("*")) {
    const { textAlign } = part.style;
    const isTable = part.classList.contains("pytree-table");
    part.removeAttribute("style");
    part.className = isTable ? "pytree-table" : "";
    part.style.textAlign = textAlign;
  }
  return table;
}
