"""The command line: `pytree show` and `pytree diff`."""

import argparse
import importlib
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from ._arrays import info
from ._checkpoint import lazy
from ._checkpoint.file import file_name
from ._core.flatten import tree_leaves
from ._core.keys import dotted, keystr
from ._diff.arrays import checked_tolerance
from ._diff.result import Difference
from ._diff.trees import Comparison
from ._names.get import key_get
from ._show.summary import tree_summary
from ._text import class_name, clip, printable

_PATH = "a safetensors file, a Hugging Face folder, its *.index.json, or what torch.save wrote"
_SHOW = """examples:
  pytree show model.safetensors
  pytree show gpt2/ --depth 2
  pytree show run.pt --at optimizer.state --json"""
_DIFF = """examples:
  pytree diff before.safetensors after.safetensors
  pytree diff base/ tuned/ --at transformer.h.0 --atol 1e-3
  pytree diff model.pt model.safetensors --json

exit status: 0 if they are equal, 1 if they differ, 2 for trouble"""
_TORCH_SAVE = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, printable(f"{self.prog}: {message}. See {self.prog} --help.") + "\n")


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    examples = _SHOW + _DIFF.removeprefix("examples:")
    parser = _Parser("pytree", None, "List and compare checkpoints.", examples, formatter_class=raw)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str, examples: str, *paths: str) -> argparse.ArgumentParser:
        one = commands.add_parser(
            name, help=text, description=text, epilog=examples, formatter_class=raw
        )
        for path in paths:
            one.add_argument(path.lower(), metavar=path, help=_PATH)
        one.add_argument("--at", metavar="NAME", help="only the part under this dotted name")
        one.add_argument("--json", action="store_true", help="print JSON, with every row")
        return one

    show = command("show", "List what a checkpoint holds, from its headers.", _SHOW, "PATH")
    show.add_argument("--depth", type=int, metavar="N", help="add up all below N levels of names")
    diff = command("diff", "Compare two checkpoints, piece by piece.", _DIFF, "A", "B")
    diff.add_argument("--atol", type=float, default=0, help="the absolute tolerance")
    diff.add_argument("--rtol", type=float, default=0, help="the tolerance relative to B")
    return parser


def _unpickled(name: str, is_zip: bool) -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise ValueError(f"{name} is from torch.save, so reading it needs torch.") from None
    try:
        return torch.load(name, map_location="cpu", weights_only=True, mmap=is_zip)
    except Exception as error:
        unsafe = re.search(r"Unsupported global: GLOBAL (\S+)", str(error))
        reason = f"it would run {unsafe[1]}" if unsafe else clip(str(error).partition("\n")[0], 200)
        raise ValueError(
            f"Cannot load {name} with torch.load(weights_only=True): {reason}"
        ) from None


def _open(path: str, at: str | None) -> tuple[Any, dict[Any, Any] | None]:
    """A checkpoint's tree and, if `save` wrote it, its classes and their static data."""
    name, head = file_name(path, ""), b""
    if os.path.isfile(name):
        with open(name, "rb") as file:
            head = file.read(9)
    try:
        if head.startswith(_TORCH_SAVE) and not head.endswith(b"{"):
            tree = _unpickled(name, head.startswith(b"PK"))
            return tree if at is None else key_get(tree, at), None
        reader = lazy.open_lazy(name)
        found = reader.checkpoint.find(at)
        return reader.build(found), reader.extras(found) if reader.checkpoint.is_ours else None
    except KeyError as error:
        raise ValueError(f"{name}: {error.args[0]}") from None


def _show(options: argparse.Namespace) -> tuple[int, Any, dict[str, Any]]:
    summary = tree_summary(_open(options.path, options.at)[0], depth=options.depth)
    totals = {"num_elements": summary.num_elements, "num_bytes": summary.num_bytes}
    return 0, summary, {**totals, "rows": summary.rows}


def _row(difference: Difference) -> dict[str, Any]:
    left, right = difference._sides()
    return {
        "path": keystr(difference.path),
        "name": dotted(difference.path),
        "kind": difference.kind,
        "left": left or None,
        "right": right or None,
        "detail": difference._detail or difference._renamed,
        "count": difference.count,
        "largest": None if difference.largest == math.inf else difference.largest,
    }


def _diff(options: argparse.Namespace) -> tuple[int, Any, dict[str, Any]]:
    tolerance = checked_tolerance(options.rtol, options.atol)
    (left, ours), (right, theirs) = _open(options.a, options.at), _open(options.b, options.at)
    total = sum([info.elements(leaf) for leaf in tree_leaves(left) if info.library(leaf)])
    tqdm = importlib.import_module("tqdm").tqdm
    with tqdm(total=total, unit=" elements", unit_scale=True, leave=False, disable=None) as bar:
        diff = Comparison(tolerance, None, False, bar.update).run(left, right)
    if ours and theirs:
        for path in [path for path in ours if path in theirs]:
            rows = Comparison(tolerance, None, False).run(ours[path], theirs[path])
            diff += [replace(row, path=(*path, *row.path)) for row in rows]
    document = {"equal": not diff, "differences": [_row(difference) for difference in diff]}
    return int(bool(diff)), diff, {**document, "not_compared": diff._skipped}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options, status = _parser().parse_args(arguments), 2
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's, which would bury the one line
            status, shown, document = (_show if options.command == "show" else _diff)(options)
        text = json.dumps(document, indent=2) if options.json else str(shown)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # Python would complain at exit of what it could not flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        reason = str(error)
        if isinstance(error, OSError) and error.filename:
            reason = f"{error.filename}: {error.strerror}"
        print(
            printable(f"pytree: {' '.join(reason.split()) or class_name(error)}"), file=sys.stderr
        )
        return 2
    return status


if __name__ == "__main__":
    sys.exit(main())
