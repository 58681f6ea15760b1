"""Fuzz one target: `python -m fuzz spec|load|engine [libFuzzer's options]`."""

import sys

import atheris

name = sys.argv.pop(1)
# The C engine is instrumented by its compiler, and counting Python's branches too only slows it.
with atheris.instrument_imports(include=["fuzz"] if name == "engine" else ["pytree", "fuzz"]):
    import pytree._checkpoint.lazy
    import pytree._checkpoint.load
    import pytree._json.specs  # noqa: F401 (imported here to be instrumented)

    from . import engine, stored

target = {"spec": stored.spec, "load": stored.load, "engine": engine.engine}[name]
atheris.Setup(
    [sys.argv[0], "-timeout=20", "-len_control=0", "-max_len=512", *sys.argv[1:]],
    lambda data: target(atheris.FuzzedDataProvider(data)),
)
atheris.Fuzz()
