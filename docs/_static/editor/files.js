// What the page downloads after the click. Errors are written for the reader.
const folder = new URL("fetched/", import.meta.url);
let attempts = 0;

// The exports of docs/_ext/editor/libraries.js, once they have arrived.
export let libraries;

// Loads the editor, and returns the list of Python's files.
export async function download() {
  let contents;
  try {
    const reply = await fetch(new URL("contents.json", folder), { cache: "no-cache" });
    contents = await reply.json();
    if (!contents.missing) {
      // A browser remembers that an import failed, so each attempt needs an address of its own.
      libraries = await import(new URL(`libraries.js?${contents.digest}-${attempts++}`, folder));
    }
  } catch {
    throw new Error("The editor did not download. Check your connection, and try again.");
  }
  if (contents.missing) {
    throw new Error(
      `This copy of the site has no Python, because its build could not fetch ${contents.missing}. ` +
        "Download the notebook, or build the site again with npm and a network.",
    );
  }
  return contents;
}
