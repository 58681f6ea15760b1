// "Edit and run": turns the page's cells into text boxes, and runs them in order.
(() => {
  const STOPPED = new Error("stopped");
  const button = (text, onclick) => element("button", { type: "button", onclick }, text);

  const opener = button("Edit and run", open);
  const stopper = button("Stop", () => {
    if (waiting) stop("Stopped. Your code is kept, but not its variables.");
  });
  const resetter = button("Reset", reset);
  const progress = element("progress", { hidden: true, ariaLabel: "Loading Python" });
  const status = element("span", { role: "status" });
  const bar = element("div", { className: "editor-bar" }, opener, progress, status);
  document.querySelector(".notebook-download").after(bar);

  const cells = [];
  let contents, python;
  let queue = Promise.resolve();
  let waiting = 0;
  let turn = 0; // Stop and Reset begin a new one, which drops what was queued

  class Cell {
    // `aside` is for solutions and the reader's answers, on which no later cell depends.
    constructor(root, name, aside) {
      const input = root.querySelector(".cell_input");
      Object.assign(this, { root, name, aside });
      this.source = input.querySelector("pre")?.textContent.trimEnd() ?? "";
      this.built = root.querySelector(".cell_output");
      this.box = element("textarea", {
        id: `editor-${cells.length}`,
        wrap: "off",
        spellcheck: false,
        autocapitalize: "off",
        autocomplete: "off",
        oninput: () => this.fit(),
        onkeydown: (event) => this.press(event),
      });
      this.box.setAttribute("autocorrect", "off");
      this.state = element("span", { className: "editor-state" });
      const run = button("Run", () => request(this));
      run.ariaLabel = `Run ${name.toLowerCase()}`;
      const label = element("label", { htmlFor: this.box.id }, name);
      const head = element("div", { className: "editor-head" }, label, this.state, run);
      input.replaceChildren(head, this.box);
      this.restore();
    }

    restore() {
      this.box.value = this.source;
      this.show(this.built);
      this.forget();
    }

    forget() {
      this.ran = null;
      this.mark("");
      this.fit();
    }

    mark(state) {
      this.root.dataset.state = this.state.textContent = state;
    }

    show(area) {
      this.root.querySelector(".cell_output")?.remove();
      if (area) this.root.append(area);
    }

    fit() {
      this.box.rows = Math.max(this.box.value.split("\n").length, this.source ? 1 : 3);
      if (this.ran != null && this.ran != this.box.value) this.mark("edited");
    }

    // Tab is left to move the focus, so Enter does the indenting.
    press(event) {
      if (event.key != "Enter" || event.isComposing) return;
      event.preventDefault();
      if (event.shiftKey) return request(this);
      const line = this.box.value.slice(0, this.box.selectionStart).split("\n").at(-1);
      const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? "    " : "");
      document.execCommand("insertText", false, `\n${indent}`); // which Undo can take back
    }

    // Returns whether later cells can go on.
    async run(kernel) {
      const area = element("div", { className: "cell_output docutils container" });
      this.show(area);
      this.mark("running");
      say(`Running ${this.name.toLowerCase()}…`);
      this.ran = this.box.value;
      const fine = await kernel.run(this.ran, (output) => showOutput(area, output));
      await finishOutputs(area);
      if (kernel.ended) throw kernel.ended;
      const expected = fine || this.root.matches(".tag_raises-exception");
      this.mark(fine ? "done" : expected ? "failed as meant" : "failed");
      return expected;
    }
  }

  function say(text) {
    status.textContent = text;
  }

  async function open() {
    try {
      contents = await PagePython.contents();
    } catch (error) {
      return say(error.message);
    }
    if (cells.length) return; // a double click
    let plain = 0;
    let solutions = 0;
    for (const root of document.querySelectorAll("div.cell")) {
      if (root.matches(".tag_solution")) {
        const input = element("div", { className: "cell_input docutils container" });
        const answer = element("div", { className: "cell answer docutils container" }, input);
        root.closest("details").before(answer);
        cells.push(new Cell(answer, `Your answer ${++solutions}`, true));
        cells.push(new Cell(root, `Solution ${solutions}`, true));
      } else {
        cells.push(new Cell(root, `Cell ${++plain}`, false));
      }
    }
    opener.replaceWith(stopper, resetter);
    bar.classList.add("open");
    // A phone would answer focus in a text box by covering the page with its keyboard.
    cells[0].root.querySelector(matchMedia("(pointer: coarse)").matches ? "button" : "textarea")
      .focus({ preventScroll: true });
    request(null);
  }

  function showProgress(share) {
    if (share < 1) progress.value = share;
    else progress.removeAttribute("value"); // starting takes a time that cannot be measured
  }

  async function started() {
    if (python) return python;
    say(`Loading Python, ${Math.round(contents.bytes / 1e6)} MB…`);
    Object.assign(progress, { hidden: false, value: 0 });
    const kernel = (python = new PagePython(contents, showProgress));
    await kernel.ready;
    progress.hidden = true;
    return kernel;
  }

  async function runThrough(target) {
    const kernel = await started();
    if (!target) return say("Ready. Shift+Enter runs a cell.");
    for (const cell of cells.slice(0, cells.indexOf(target))) {
      if (cell.aside || cell.ran == cell.box.value || (await cell.run(kernel))) continue;
      cell.ran = null;
      target.mark("");
      cell.root.closest("details")?.setAttribute("open", "");
      cell.root.scrollIntoView({ block: "center" });
      return say(`${cell.name} failed, so ${target.name.toLowerCase()} did not run.`);
    }
    await target.run(kernel);
    say(`${target.name}: ${target.state.textContent}.`);
  }

  // Queue a cell to run. With none, only start Python.
  function request(target) {
    const mine = turn;
    if (target?.root.dataset.state != "running") target?.mark("waiting");
    setWaiting(waiting + 1);
    queue = queue.then(async () => {
      try {
        if (mine == turn) await runThrough(target);
      } catch (error) {
        if (error != STOPPED) stop(`Python ended (${error.message}). Run a cell to try again.`);
      }
      if (mine == turn) setWaiting(waiting - 1);
    });
  }

  // Not `disabled`, which would drop the keyboard's focus.
  function setWaiting(count) {
    waiting = count;
    stopper.ariaDisabled = !count;
  }

  function stop(message) {
    turn++;
    python?.stop(STOPPED);
    python = null;
    progress.hidden = true;
    setWaiting(0);
    for (const cell of cells) cell.forget();
    say(message);
  }

  function reset() {
    stop("Reset. The cells are as they were, and Python starts afresh.");
    for (const cell of cells) cell.restore();
    runMermaid(true); // the theme may have changed while the built diagrams were away
  }
})();
