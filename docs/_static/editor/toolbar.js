// The bar of buttons, the status beside them, and the notices under them.
import { button, element } from "./dom.js";

export class Toolbar {
  // `actions` has a function for each button. Without `open`, the bar waits unseen for a cell's
  // own button, and without `runAll` it has no such button.
  constructor(actions) {
    this.opener = button("Edit and run", actions.open);
    this.stopper = button("Stop", actions.stop);
    this.tools = [
      ...(actions.runAll ? [button("Run all", actions.runAll)] : []),
      this.stopper,
      button("Restart Python", actions.restart),
      button("Share", actions.share),
      button("Reset", actions.reset),
    ];
    this.opener.classList.add("primary");
    this.opener.hidden = !actions.open;
    this.progress = element("progress", { hidden: true, ariaLabel: "Loading Python" });
    this.status = element("span", { role: "status" });
    this.root = element("div", { className: "editor-bar", role: "group", ariaLabel: "Editor" });
    this.root.append(this.opener, this.progress, this.status);
    this.notices = element("div", { className: "editor-notices", ariaLive: "polite" });
    const anchor = document.querySelector(".notebook-download") ?? document.querySelector("h1");
    anchor.after(this.root, this.notices);
    this.setBusy(false);
  }

  // Keeps the bar in view, so that its status can be read from any cell.
  pin() {
    this.root.classList.add("open");
  }

  showTools() {
    if (this.opener.isConnected) this.opener.replaceWith(...this.tools);
  }

  say(text) {
    this.status.textContent = text;
  }

  // Not `disabled`, which would drop the keyboard's focus.
  setBusy(busy) {
    this.stopper.ariaDisabled = !busy;
  }

  showProgress(share) {
    this.progress.hidden = false;
    if (share < 1) this.progress.value = share;
    else this.progress.removeAttribute("value"); // starting takes a time that cannot be measured
  }

  hideProgress() {
    this.progress.hidden = true;
  }

  // Shows the notice of this name, or removes it if `parts` is false.
  setNotice(name, parts) {
    const old = this.notices.querySelector(`[data-notice="${name}"]`);
    if (!parts) return old?.remove();
    const notice = element("div", { className: "editor-notice" }, ...parts);
    notice.dataset.notice = name;
    // A screen reader would read an unchanged notice again at every key.
    if (old?.textContent == notice.textContent) return;
    old?.remove();
    this.notices.append(notice);
  }
}
