// One Python in a worker, from its first cell until it is stopped.
class PagePython {
  static folder = new URL(".", document.currentScript.src);

  // What the site holds for the worker to load. The error says what to do if it holds nothing.
  static async contents() {
    if (location.protocol == "file:") {
      throw new Error(
        "Browsers cannot start Python from a file. Run “python -m http.server” in the site’s " +
          "folder, and open the address that it prints.",
      );
    }
    const address = new URL("python/contents.json", this.folder);
    const contents = await fetch(address, { cache: "no-cache" }).then((reply) => reply.json())
      .catch(() => {
        throw new Error("Python did not load. Check your connection, and try again.");
      });
    if (!contents.missing) return contents;
    throw new Error(
      `This copy of the site has no Python, because its build could not fetch ${contents.missing}. ` +
        "Download the notebook, or build the site again with npm and a network.",
    );
  }

  constructor(contents, onProgress) {
    this.worker = new Worker(new URL("worker.js", PagePython.folder), { type: "module" });
    this.worker.onerror = (event) => this.stop(new Error(event.message ?? "no worker"));
    this.worker.onmessage = ({ data }) => {
      if ("progress" in data) onProgress(data.progress);
      else if ("output" in data) this.task.onOutput(data.output);
      else if ("done" in data) this.task.resolve(data.done);
      else this.stop(new Error(data.crash));
    };
    this.ready = this.ask({ start: contents });
  }

  // One question at a time: the caller waits for each answer.
  ask(message, onOutput) {
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      this.task = { resolve, reject, onOutput };
      this.worker.postMessage(message);
    });
  }

  // Resolves to whether the cell ran with no error.
  run(source, onOutput) {
    return this.ask({ source }, onOutput);
  }

  // Interrupting Python needs headers that static hosts do not send, so the worker is ended.
  stop(reason) {
    this.ended = reason;
    this.worker.onmessage = null;
    this.worker.terminate();
    this.task.reject(reason);
  }
}
