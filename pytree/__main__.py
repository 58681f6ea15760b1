"""The arguments and the exit status of the `pytree` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from . import __version__
from ._command.diff import diff
from ._command.report import error_line, undisturbed
from ._command.show import show
from ._text import printable

EQUAL = 0
DIFFERENT = 1
TROUBLE = 2
INTERRUPTED = 130

_PATH = (
    "a safetensors file, what torch.save or numpy.savez wrote, the *.index.json of a model in "
    "shards, or a folder of these"
)
_SHOW_EXAMPLES = """\
  pytree show model.safetensors
  pytree show gpt2/ --depth 2
  pytree show run.pt --at optimizer.state --json"""
_DIFF_EXAMPLES = """\
  pytree diff before.safetensors after.safetensors
  pytree diff base/ tuned/ --depth 3 --sort
  pytree diff base/ tuned/ --at transformer.h.0 --exclude '*.bias' --atol 1e-3
  pytree diff model.pt model.safetensors --json"""
_PATTERNS = """\
in a PATTERN, * matches any text, dots included, and a name stands for all
below it. One that has a / or ends in a file's suffix chooses among the files
of a folder, as in --exclude optimizer.pt."""
_STATUS = """\
exit status: 0 if every stored tensor and value is equal, 1 if any differs,
and 2 for trouble."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(TROUBLE, printable(f"{self.prog}: {message}. See {self.prog} --help.") + "\n")


def _depth(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _add_shared_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--at", metavar="NAME", help="only the part under this dotted name, named from there on"
    )
    for option, text in (
        ("--include", "only the names that match; may be repeated"),
        ("--exclude", "leave out the names that match; may be repeated"),
    ):
        command.add_argument(option, action="append", default=[], metavar="PATTERN", help=text)
    command.add_argument(
        "--depth", type=_depth, metavar="N", help="one row for all below N levels of names"
    )
    command.add_argument("--json", action="store_true", help="print JSON, with every row")


def parser() -> argparse.ArgumentParser:
    """The command's parser. The docs make its reference from this."""
    root = _Parser(
        prog="pytree",
        description="List and compare checkpoints.",
        epilog=f"examples:\n{_SHOW_EXAMPLES}\n{_DIFF_EXAMPLES}",
    )
    root.add_argument(
        "--version", action="version", version=f"pytree {__version__}", help="print the version"
    )
    commands = root.add_subparsers(dest="command", required=True)

    text = "List what a checkpoint holds, from its headers."
    epilog = f"examples:\n{_SHOW_EXAMPLES}\n\n{_PATTERNS}"
    command = commands.add_parser("show", help=text, description=text, epilog=epilog)
    command.add_argument("path", metavar="PATH", help=_PATH)
    _add_shared_options(command)

    text = "Compare two checkpoints, piece by piece."
    epilog = f"examples:\n{_DIFF_EXAMPLES}\n\n{_PATTERNS}\n\n{_STATUS}"
    command = commands.add_parser("diff", help=text, description=text, epilog=epilog)
    command.add_argument("a", metavar="A", help=f"the left side: {_PATH}")
    command.add_argument("b", metavar="B", help="the right side, in any of those forms")
    _add_shared_options(command)
    command.add_argument("--sort", action="store_true", help="the largest relative change first")
    for option, text in (
        ("--atol", "the absolute tolerance, for floats and integers; by default %(default)s"),
        ("--rtol", "the tolerance relative to B, for floats; by default %(default)s"),
    ):
        command.add_argument(option, type=float, default=0, help=text)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = parser().parse_args(arguments)
    status = TROUBLE
    try:
        with undisturbed():
            text, differs = diff(options) if options.command == "diff" else (show(options), False)
        status = DIFFERENT if differs else EQUAL
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # Python would complain at exit of what it could not flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        print(error_line(error), file=sys.stderr)
        return TROUBLE
    return status


if __name__ == "__main__":
    sys.exit(main())
