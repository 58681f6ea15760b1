// Which code the cells show, the reader's own or a link's, and what the page says about it.
import { button, codeBlock, element } from "./dom.js";
import { EarlierCode } from "./earlier.js";
import { digest, Edits, LINK, storedLinks } from "./edits.js";

const FROM_A_LINK = "This code came from a link, so read it before you run it.";
const DAMAGED = "The code in this link cannot be read. The link may have been cut short.";
const UNSAVED = "This browser is not keeping your edits. Use Share before you leave the page.";
const paragraph = (text) => element("p", {}, text);

export class Versions {
  byLink = new Map(); // they stay here too, in case the browser does not store them
  current; // the Edits on show

  // `beforeReplacing` is called whenever the page is about to replace the cells' code.
  constructor(cells, toolbar, beforeReplacing) {
    Object.assign(this, { cells, toolbar, beforeReplacing });
    this.page = digest(cells.map((cell) => cell.key).join());
    this.earlierCode = new EarlierCode(cells);
    toolbar.notices.after(this.earlierCode.root);
    addEventListener("popstate", () => this.followAddress());
    // Another tab has edited this page, now or while this one lay in the history.
    for (const type of ["storage", "pageshow"]) {
      addEventListener(type, () => this.change(() => this.current.load()));
    }
    addEventListener("beforeunload", (event) => {
      // Firefox clears the entry's state, with no event, when the same anchor is followed twice.
      history.replaceState({ link: this.current.link }, "");
      if ([...this.byLink.values()].some((edits) => edits.atRisk)) event.preventDefault();
    });
    this.followAddress();
  }

  get editedCells() {
    return this.cells.filter((cell) => cell.edited);
  }

  editsOf(link) {
    if (!this.byLink.has(link)) this.byLink.set(link, new Edits(this.page, link));
    const edits = this.byLink.get(link);
    edits.load();
    return edits;
  }

  // Any anchor takes a link's place in the address. So each entry of the browser's history
  // remembers its version, and a new anchor's entry takes the one on show.
  followAddress() {
    const remembered = history.state?.link;
    const hasLink = location.hash.startsWith(LINK);
    let edits;
    try {
      edits = this.editsOf(hasLink ? location.hash : (remembered ?? this.current?.link ?? ""));
    } catch {
      // The link is damaged.
    }
    this.toolbar.setNotice("damaged", !edits && [paragraph(DAMAGED)]);
    edits ??= this.editsOf("");
    history.replaceState({ link: edits.link }, "");
    if (edits != this.current) this.switchTo(edits);
    // On a return, the browser puts the reader where they were.
    if (hasLink && edits.link && remembered === undefined) this.editedCells[0]?.reveal();
  }

  goTo(link) {
    history.pushState(link ? null : { link }, "", location.pathname + location.search + link);
    this.followAddress();
  }

  switchTo(edits) {
    if (edits.link) edits.save(); // so that it can be found again without the link
    this.replace(() => (this.current = edits));
    // Ctrl+Z must not bring one version's text into another.
    for (const cell of this.cells) cell.editor?.clearHistory();
    if (edits.link) {
      this.toolbar.pin();
      this.toolbar.say(FROM_A_LINK);
    } else {
      this.toolbar.say(edits.changed ? "The page shows your edits." : "");
    }
  }

  keepTyping(cell) {
    this.change(() => this.current.set(cell));
  }

  reset() {
    const { changed, start } = this.current;
    this.replace(() => this.current.replace(start.codes));
    const where = "Reset. Your code is under “Earlier code”, at the top of the page.";
    this.toolbar.say(changed ? where : "There are no edits to reset.");
  }

  putBack(codes) {
    this.replace(() => this.current.replace(codes));
    this.toolbar.say("That code is back in its cells.");
  }

  replace(action) {
    this.beforeReplacing();
    this.change(action);
    for (const cell of this.editedCells) cell.unfold();
  }

  // Does something to the edits, and makes the page agree with them.
  change(action) {
    action();
    const { cells, toolbar, current } = this;
    for (const cell of cells) cell.setCode(current.codes[cell.key] ?? cell.original);
    for (const cell of cells) cell.refresh();
    toolbar.setNotice("shared", current.link && this.sharedNotice());
    toolbar.setNotice("changed", this.changedNotice());
    toolbar.setNotice("unsaved", current.unsaved && [paragraph(UNSAVED)]);
    fitRegions(toolbar.notices);
    const otherLinks = storedLinks().filter((link) => link != current.link);
    this.earlierCode.show([
      ...current.earlier.map((codes) => this.resetEntry(codes)).reverse(),
      ...otherLinks.map((link) => this.linkEntry(link)),
    ]);
  }

  sharedNotice() {
    const kept = this.current.changed ? "Your changes to it are kept with the link." : "";
    const text = `${FROM_A_LINK} Your own edits are untouched. ${kept}`;
    return [paragraph(text), button("Back to my own version", () => this.goTo(""))];
  }

  changedNotice() {
    const { codes, pageHasChanged } = this.current;
    const lostKeys = Object.keys(codes).filter((key) => !this.cells.some((c) => c.key == key));
    const accept = () => this.change(() => this.current.acceptPage(lostKeys));
    const text = "This page has changed since the edits were made.";
    if (!lostKeys.length) {
      return pageHasChanged && [paragraph(`${text} They are all in place.`), button("OK", accept)];
    }
    return [
      paragraph(`${text} These were for cells that are no longer the same, so copy what you need:`),
      ...lostKeys.map((key) => codeBlock(codes[key])),
      button("Discard them", accept),
    ];
  }

  resetEntry(codes) {
    const actions = {
      "Put back": () => this.putBack(codes),
      Discard: () => this.change(() => this.current.discardEarlier(codes)),
    };
    return { title: "Before a reset", codes, link: this.current.link, actions };
  }

  linkEntry(link) {
    const edits = this.editsOf(link);
    const actions = {
      Open: () => this.goTo(link),
      Discard: () => this.change(() => edits.discardAll()),
    };
    return { title: "From a link", codes: edits.codes, link, actions };
  }
}
