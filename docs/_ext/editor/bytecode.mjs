// Writes Pyodide's standard library to the file given, with bytecode for the modules that every
// start imports. A browser would spend about 40% of its start compiling them.
import { writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const pyodide = await loadPyodide();
pyodide.runPython(`
import sys

imported = {getattr(module, "__file__", None) for module in sys.modules.values()}

import pathlib, py_compile, shutil, zipfile

[library] = [path for path in sys.path if path.endswith(".zip")]
shutil.copy(library, "library.zip")
mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
with zipfile.ZipFile("library.zip", "a", zipfile.ZIP_DEFLATED) as archive:
    for name in archive.namelist():
        path = f"{library}/{name}"
        if path in imported:
            pathlib.Path("module.py").write_bytes(archive.read(name))
            bytecode = py_compile.compile("module.py", dfile=path, invalidation_mode=mode)
            archive.write(bytecode, f"{name}c")
`);
writeFileSync(process.argv[2], pyodide.FS.readFile("library.zip"));
