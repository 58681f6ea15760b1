// Runs cells one at a time, each as a fresh run of the page from its top would.
import { Outputs } from "./outputs.js";
import { Python } from "./python.js";

const STOPPED = new Error("stopped");
const errorType = (text) => text.match(/^[\w.]*/)[0];

export class Runner {
  python = null;
  history = null; // the code that has run since Python was fresh, or null if it must be rewound
  jobs = []; // each is the cells that one press asked for. The first is under way.

  // The toolbar hears of all that happens.
  constructor(cells, contents, toolbar) {
    Object.assign(this, { cells, contents, toolbar });
  }

  get hasCells() {
    return this.jobs.some((job) => job.length);
  }

  // Queues cells. With none, it only starts Python.
  request(cells) {
    // A loop that the reader has since mended would keep the new code waiting for ever.
    const outdated = (cell) => cell.activity == "running" && cell.result.program != cell.program;
    if (cells.length && this.cells.some(outdated)) this.stop("");
    const job = cells.filter((cell) => cell.activity != "waiting");
    if (cells.length && !job.length) return;
    for (const cell of job) {
      if (!cell.activity) cell.setActivity("waiting");
    }
    this.jobs.push(job);
    if (this.jobs.length == 1) this.work(this.jobs);
  }

  stop(message) {
    this.python?.stop(STOPPED);
    this.python = null;
    this.jobs = [];
    for (const cell of this.cells) cell.setActivity("");
    this.toolbar.setBusy(false);
    this.toolbar.hideProgress();
    this.toolbar.say(message);
  }

  // Stopping replaces `this.jobs` and `this.python`, so what is under way holds on to its own.
  async work(jobs) {
    this.toolbar.setBusy(true);
    try {
      while (jobs.length) {
        const python = await this.start();
        const message = await this.runJob(python, jobs[0]);
        if (python.ended) throw python.ended;
        const finished = jobs.shift();
        for (const cell of finished) cell.setActivity(jobs.flat().includes(cell) ? "waiting" : "");
        this.toolbar.say(message);
      }
      this.toolbar.setBusy(false);
    } catch (error) {
      if (error != STOPPED) this.stop(error.message);
    }
  }

  async start() {
    if (this.python) return this.python;
    this.toolbar.say(`Loading Python, ${Math.round(this.contents.bytes / 1e6)} MB…`);
    this.toolbar.showProgress(0);
    const python = new Python(this.contents, (share) => this.toolbar.showProgress(share));
    this.python = python;
    this.history = [];
    await python.ready;
    this.toolbar.hideProgress();
    return python;
  }

  // Returns what to tell the reader.
  async runJob(python, job) {
    if (!job.length) return "Ready. Shift+Enter runs a cell, and Escape stops it.";
    for (const target of job) {
      const failed = await this.runThrough(python, target);
      const blocksOthers = failed && (failed != target || (failed.passesOn && job.length > 1));
      if (blocksOthers) {
        failed.unfold();
        failed.root.scrollIntoView({ block: "center" });
        const rest = failed == target ? "the cells below" : target.spokenName;
        return `${failed.name} failed, so ${rest} did not run.`;
      }
    }
    const failures = job.filter((cell) => cell.result.state == "failed");
    if (job.length == 1) return `${job[0].name}: ${job[0].result.state}.`;
    return failures.length ? `${failures[0].name} failed. The others ran.` : "All cells ran.";
  }

  // Runs a cell after those above it, and returns the one that failed, if any did.
  async runThrough(python, target) {
    const cells = [...target.above, target];
    const codes = cells.map((cell) => cell.code); // the reader may go on typing
    const canGoOn =
      this.history?.length < cells.length &&
      this.history.every((code, index) => code == codes[index] && !cells[index].stale);
    if (!canGoOn) {
      await python.rewind();
      this.history = [];
    }
    const first = this.history.length;
    this.history = null;
    for (let index = first; index < cells.length; index++) {
      const fine = await this.runOne(python, cells[index], codes.slice(0, index + 1));
      if (!fine) return cells[index];
    }
    if (target.passesOn) this.history = codes;
    return null;
  }

  // Runs the last of `codes` as a cell, and returns whether the cells below can go on.
  async runOne(python, cell, codes) {
    if (python.ended) throw python.ended;
    const before = cell.result;
    const outputs = new Outputs();
    const result = { program: JSON.stringify(codes), state: "stopped", area: outputs.area, outputs };
    // A cell that runs again for the sake of a later one mostly repeats itself, and should not
    // make the page jump.
    const repeats = before.outputs && before.program == result.program && cell.activity != "waiting";
    if (!repeats) cell.show(result);
    cell.setActivity("running");
    this.toolbar.say(`Running ${cell.spokenName}…`);
    const { kind, name, solution } = cell;
    const request = { kind, name, solution, code: codes.at(-1), canDraw: "mermaid" in window };
    const state = await python.run(request, (output) => outputs.add(output));

    const [errors, meant] = [outputs.errors, cell.builtErrors];
    const asMeant = state == "failed" && JSON.stringify(errors) == JSON.stringify(meant);
    result.state = asMeant ? "failed as meant" : state;
    const differs = before.outputs && !outputs.equals(before.outputs);
    if (differs && before.program == result.program) this.supersedeBelow(cell);
    if (repeats && !differs) {
      Object.assign(before, { state: result.state, superseded: false });
    } else {
      if (repeats) cell.show(result);
      await outputs.draw();
    }
    if (python.ended) throw python.ended;
    cell.setActivity("");
    // An edit above may change the words of an error that is meant, and the page still goes on.
    return state != "failed" || (meant.length > 0 && errorType(errors[0]) == errorType(meant[0]));
  }

  // The same code gave another output, so it is random, and what ran below saw other values.
  supersedeBelow(cell) {
    for (const other of this.cells) {
      if (!other.above.includes(cell) || !other.result.outputs) continue;
      other.result.superseded = true;
      other.refresh();
    }
  }
}
