// Python, away from the page's thread. python.js is the other end.
const folder = new URL("python/", import.meta.url);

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

async function start({ archives, bytes }) {
  const stopCounting = countBytes(bytes);
  // Pyodide waits for ever if its WebAssembly does not arrive, and only warns.
  const failure = new Promise((_, reject) => (console.warn = (text) => reject(new Error(text))));
  const loading = Promise.all([
    import(new URL("pyodide.mjs", folder)).then((module) => module.loadPyodide()),
    ...archives.map(async (name) => (await fetch(new URL(name, folder))).arrayBuffer()),
  ]);
  const [python, ...buffers] = await Promise.race([loading, failure]);
  stopCounting();
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  for (const buffer of buffers) python.unpackArchive(buffer, "zip", { extractDir });
  return python.pyimport("page_shell").run;
}

let run;
onmessage = async ({ data }) => {
  try {
    if (data.start) run = await start(data.start);
    const send = (kind, text) => postMessage({ output: { kind, text } });
    postMessage({ done: data.start ? true : run(data.source, send) });
  } catch (error) {
    postMessage({ crash: error.message });
  }
};
