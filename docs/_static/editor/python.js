// One Python in a worker, from its first cell until it is stopped. worker.js is the other end.
const NO_DOWNLOAD = "Python did not download. Check your connection, and run a cell to try again.";
const CRASH = "Python crashed, perhaps for lack of memory. Run a cell to start it again.";

export class Python {
  constructor(contents, onProgress) {
    this.started = false;
    this.worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    this.worker.onerror = () => this.crash();
    this.worker.onmessage = ({ data }) => {
      if ("progress" in data) onProgress(data.progress);
      else if ("output" in data) this.task.onOutput(data.output);
      else if ("result" in data) this.task.resolve(data.result);
      else if ("crash" in data) this.crash(data.crash);
    };
    this.ready = this.ask({ start: contents }).then(() => (this.started = true));
  }

  // One question at a time: the caller waits for each answer.
  ask(message, onOutput) {
    if (this.ended) return Promise.reject(this.ended);
    return new Promise((resolve, reject) => {
      this.task = { resolve, reject, onOutput };
      this.worker.postMessage(message);
    });
  }

  // Resolves to the cell's state. page_shell.py describes the request.
  run(request, onOutput) {
    return this.ask({ run: request }, onOutput);
  }

  // Puts Python back as it was before its first cell.
  rewind() {
    return this.ask({ rewind: true });
  }

  crash(cause) {
    if (cause) console.warn(cause);
    this.stop(new Error(this.started ? CRASH : NO_DOWNLOAD));
  }

  // Interrupting Python needs headers that static hosts do not send, so the worker is ended.
  stop(reason) {
    this.ended = reason;
    this.worker.onmessage = null;
    this.worker.terminate();
    this.task.reject(reason);
  }
}
