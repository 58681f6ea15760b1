// The reader's edits to one page, in the browser's storage or in a link.
//
// The reader's own code and the code of each link are separate versions of the page, each stored
// under its own name. Only typing and Discard remove text: whatever else replaces a version's code
// first adds it to `earlier`. `codes` maps a cell's key to its text, and `page` is a digest of the
// page that was edited.
export const LINK = "#edits=";
const STORAGE_KEY = `pytree-edits:${location.pathname.replace(/index\.html$/, "")}`;

// FNV-1a. The browser's own digests are missing on pages served by plain HTTP.
export function digest(text) {
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(text)) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(36);
}

function checked(codes) {
  const entries = Object.entries(codes);
  if (entries.some(([, code]) => typeof code != "string")) throw new TypeError("Not code");
  // The editor has one kind of line end, and what runs must be what it shows.
  return Object.fromEntries(entries.map(([key, code]) => [key, code.replace(/\r\n?/g, "\n")]));
}

const isEmpty = (codes) => !Object.keys(codes).length;

function same(left, right) {
  const keys = Object.keys({ ...left, ...right });
  return keys.every((key) => left[key] === right[key]);
}

// The links to this page that have been opened in this browser, and not discarded.
export function storedLinks() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`${STORAGE_KEY}#`));
    const stored = keys.sort().map((key) => JSON.parse(localStorage.getItem(key)));
    return stored.map(({ link }) => link).filter(Boolean);
  } catch {
    return []; // the browser keeps its storage shut
  }
}

export class Edits {
  unsaved = false; // the browser refused to store them

  // `link` is the hash of a shared address, or "" for the reader's own. A damaged one throws.
  constructor(currentPage, link) {
    Object.assign(this, { currentPage, link, storageKey: STORAGE_KEY });
    this.start = { page: currentPage, codes: {} }; // what Reset goes back to
    if (link) {
      const base64 = link.slice(LINK.length).replaceAll("-", "+").replaceAll("_", "/");
      const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
      const { page, codes } = JSON.parse(new TextDecoder().decode(bytes));
      this.start = { page, codes: checked(codes) };
      this.storageKey += `#${digest(base64)}`;
    }
    this.load();
  }

  toLink() {
    const address = location.origin + location.pathname;
    if (isEmpty(this.codes)) return address;
    const json = JSON.stringify({ page: this.page, codes: this.codes });
    const binary = Array.from(new TextEncoder().encode(json), (byte) => String.fromCharCode(byte));
    const base64 = btoa(binary.join(""));
    return address + LINK + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  }

  get changed() {
    return !same(this.codes, this.start.codes);
  }

  get atRisk() {
    return this.unsaved && (this.changed || this.earlier.length > 0);
  }

  get pageHasChanged() {
    return !isEmpty(this.codes) && this.page != this.currentPage;
  }

  load() {
    if (this.unsaved) return;
    try {
      const { page, codes, undos } = JSON.parse(localStorage.getItem(this.storageKey));
      Object.assign(this, { page, codes: checked(codes), earlier: undos.map(checked) });
    } catch {
      // Nothing is stored, or the browser keeps its storage shut.
      Object.assign(this, { page: this.start.page, codes: { ...this.start.codes }, earlier: [] });
    }
  }

  save() {
    const { link, page, codes, earlier } = this;
    try {
      localStorage.setItem(this.storageKey, JSON.stringify({ link, page, codes, undos: earlier }));
      this.unsaved = false;
    } catch {
      this.unsaved = true;
    }
  }

  // Another tab may have stored something, so each change starts from what is stored now.
  update(change) {
    this.load();
    change();
    this.save();
  }

  set({ key, code, original }) {
    this.update(() => {
      if (isEmpty(this.codes)) this.page = this.currentPage;
      if (code == original && !(key in this.start.codes)) delete this.codes[key];
      else this.codes[key] = code;
    });
  }

  replace(codes) {
    this.update(() => {
      if (this.changed) this.earlier.push(this.codes);
      this.earlier = this.earlier.filter((other) => !same(other, codes));
      this.codes = { ...codes };
    });
  }

  discardEarlier(codes) {
    this.update(() => (this.earlier = this.earlier.filter((other) => !same(other, codes))));
  }

  discardAll() {
    localStorage.removeItem(this.storageKey);
  }

  // The reader has seen that the page changed, and lets go of the edits that lost their cells.
  acceptPage(lostKeys) {
    this.update(() => {
      this.page = this.currentPage;
      for (const key of lostKeys) delete this.codes[key];
    });
  }
}
