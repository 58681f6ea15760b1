// The reader's edits to one page, in the browser's storage or in a link.
// `codes` maps a cell's key to its text, and `page` is a digest of the page that was edited.
// `undos` has the codes from before each Reset, the latest last.
const LINK = "#edits=";
const MAX_UNDOS = 20;
const ADDRESS = location.pathname.replace(/index\.html$/, "");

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

export const hasLink = () => location.hash.startsWith(LINK);

export class Edits {
  unsaved = false; // the browser refused to store them

  // `start` is what Reset goes back to: nothing, or what a link holds.
  constructor(page, name = "", start = { page, codes: {} }) {
    Object.assign(this, { currentPage: page, start, shared: Boolean(name) });
    this.storageKey = `pytree-edits:${ADDRESS}${name}`;
    this.load();
  }

  // Changes to a link's code are stored apart from the reader's own. It throws if it is damaged.
  static fromLink(page) {
    const base64 = location.hash.slice(LINK.length).replaceAll("-", "+").replaceAll("_", "/");
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const link = JSON.parse(new TextDecoder().decode(bytes));
    return new Edits(page, `#${digest(base64)}`, { page: link.page, codes: checked(link.codes) });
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

  get pageHasChanged() {
    return !isEmpty(this.codes) && this.page != this.currentPage;
  }

  load() {
    if (this.unsaved) return;
    try {
      const { page, codes, undos } = JSON.parse(localStorage.getItem(this.storageKey));
      Object.assign(this, { page, codes: checked(codes), undos: undos.map(checked) });
    } catch {
      // Nothing is stored, or the browser keeps its storage shut.
      Object.assign(this, { page: this.start.page, codes: { ...this.start.codes }, undos: [] });
    }
  }

  // Another tab may have stored something, so each change starts from what is stored now.
  update(change) {
    this.load();
    change();
    const { page, codes, undos } = this;
    try {
      localStorage.setItem(this.storageKey, JSON.stringify({ page, codes, undos }));
      this.unsaved = false;
    } catch {
      this.unsaved = true;
    }
  }

  set({ key, code, original }) {
    this.update(() => {
      if (isEmpty(this.codes)) this.page = this.currentPage;
      if (code == original && !(key in this.start.codes)) delete this.codes[key];
      else this.codes[key] = code;
    });
  }

  reset() {
    this.update(() => {
      if (this.changed) this.undos = [...this.undos, this.codes].slice(-MAX_UNDOS);
      this.codes = { ...this.start.codes };
    });
  }

  undoReset() {
    this.update(() => Object.assign(this.codes, this.undos.pop()));
  }

  // The reader has seen that the page changed, and lets go of the edits that lost their cells.
  acceptPage(lostKeys) {
    this.update(() => {
      this.page = this.currentPage;
      for (const key of lostKeys) delete this.codes[key];
    });
  }
}
