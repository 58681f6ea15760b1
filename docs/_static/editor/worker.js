// Python, away from the page's thread. python.js is the other end.
const folder = new URL("fetched/", import.meta.url);

// Pyodide fetches its own files and reports no progress, so count what passes through fetch.
function countBytes(total) {
  const plainFetch = self.fetch;
  let loaded = 0;
  self.fetch = async (address) => {
    // The wheel's name is the same in every build, so ask whether a cached one is still right.
    const response = await plainFetch(address, { cache: "no-cache" });
    if (!response.ok) throw new Error(`${response.status} for ${address}`);
    const counter = new TransformStream({
      transform(chunk, stream) {
        loaded += chunk.length;
        postMessage({ progress: loaded / total });
        stream.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(counter), { headers: response.headers });
  };
  return () => (self.fetch = plainFetch);
}

async function load({ archives, bytes }) {
  const stopCounting = countBytes(bytes);
  // Pyodide waits for ever if its WebAssembly does not arrive, and only warns.
  const failure = new Promise((_, reject) => (console.warn = (text) => reject(new Error(text))));
  const loading = Promise.all([
    import(new URL("pyodide.mjs", folder)).then((module) => module.loadPyodide()),
    ...archives.map(async (name) => (await fetch(new URL(name, folder))).arrayBuffer()),
  ]);
  const [pyodide, ...buffers] = await Promise.race([loading, failure]);
  stopCounting();
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const buffer of buffers) pyodide.unpackArchive(buffer, "zip", { extractDir });
  return pyodide;
}

// Between cells, all of Python's state but its files is in its memory. Copying that back undoes
// whatever a cell did, to a module or a registry too, in a hundredth of the time of a new start.
// So only strings may come out of Python: a proxy would outlive the object that it points to.
function saveMemory() {
  const saved = pyodide._module.HEAPU8.slice();
  return () => {
    const memory = pyodide._module.HEAPU8; // another array, if the memory has grown
    memory.set(saved);
    memory.fill(0, saved.length);
  };
}

let pyodide, runRequest, solve, resetOutside, restoreStart;

async function start(contents) {
  pyodide = await load(contents);
  const shell = pyodide.pyimport("page_shell");
  const system = pyodide.pyimport("page_system");
  [runRequest, solve, resetOutside] = [shell.run, shell.solve, system.reset_outside];
  system.prepare();
  restoreStart = saveMemory();
}

function rewind() {
  restoreStart();
  resetOutside();
}

function run(request) {
  if (request.kind == "answer") {
    const restore = saveMemory();
    request.expected = solve(request.solution);
    restore();
  }
  const send = (kind, text) => postMessage({ output: { kind, text } });
  return runRequest(JSON.stringify(request), send);
}

onmessage = async ({ data }) => {
  try {
    if (data.start) await start(data.start);
    if (data.rewind) rewind();
    postMessage({ result: data.run ? run(data.run) : null });
  } catch (error) {
    postMessage({ crash: error.message });
  }
};
