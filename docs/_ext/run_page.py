"""Run some pages as the build does, and compare their outputs with the recorded ones."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import nbclient
from myst_nb.core.read import is_myst_markdown_notebook, read_myst_markdown_notebook
from nbclient.exceptions import CellExecutionError
from notebooks import kernels
from notebooks.executed import code_cells, compare_outputs

DOCS = Path(__file__).resolve().parents[1]


def fault(page, accept):
    """What is wrong with a page, or None."""
    text = page.read_text(encoding="utf-8")
    if not is_myst_markdown_notebook(text):
        return "It is not an executed page."
    book = read_myst_markdown_notebook(text, path=page)
    try:
        with tempfile.TemporaryDirectory() as folder:
            nbclient.execute(book, cwd=folder, timeout=300)
    except CellExecutionError as error:
        return re.sub(r"\x1b\[[\d;]*m", "", str(error))
    for cell in code_cells(book):
        for output in cell.outputs:
            if output.get("name") == "stderr":
                return f"stderr was found in the outputs of\n{cell.source}\n\n{output.text}"
    file = DOCS / "_outputs" / page.resolve().relative_to(DOCS).with_suffix(".txt")
    diff = compare_outputs(book, file, accept)
    if diff and not accept:
        return f"The outputs changed:\n{diff}\nIf they are right, add --accept."
    if diff:
        print(diff)
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", action="store_true", help="record the outputs")
    parser.add_argument("pages", nargs="+", type=Path, metavar="PAGE.md")
    arguments = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        kernels.prepare(scratch)
        for page in arguments.pages:
            message = fault(page, arguments.accept)
            print(f"{page}: {message or 'ok'}", flush=True)
            failed |= message is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
