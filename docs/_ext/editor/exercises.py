"""Checks each exercise with the code that checks a reader's answer in the page."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .files import pack_shell

# Each use is a fresh Python, as in the page. It prints each request's state and outputs.
DRIVER = """
import json, sys
sys.path.insert(0, sys.argv[1])
import page_shell
for request in json.load(sys.stdin):
    texts = []
    if request["kind"] == "solution":
        result = page_shell.solve(request["code"])
    else:
        result = page_shell.run(json.dumps(request), lambda kind, text: texts.append(text))
    print(json.dumps([result, "\\n".join(texts)]), file=sys.__stdout__)
"""


def is_solution(cell):
    return "solution" in cell.metadata.get("tags", ())


def _run(requests, shell):
    command = [sys.executable, "-c", DRIVER, shell]
    output = subprocess.check_output(
        command, input=json.dumps(requests), text=True, cwd=shell.parent
    )
    return [json.loads(line) for line in output.splitlines()]


def _fault(solution, above, shell):
    cells = [{"kind": "cell", "name": "Cell", "code": cell.source} for cell in above]
    expected, _ = _run([*cells, {"kind": "solution", "code": solution}], shell)[-1]
    if not expected:
        return "its solution fails with only the cells that run in the page, or cannot be pickled"
    answer = {"kind": "answer", "name": "Answer", "expected": expected}
    answers = [{**answer, "code": ""}, {**answer, "code": solution}]
    *_, (empty_state, _), (state, outputs) = _run([*cells, *answers], shell)
    if empty_state != "wrong":
        return f"an empty answer is {empty_state}, not wrong"
    if state != "right":
        return f"its own solution does not pass:\n{outputs}"
    return None


def faults(cells):
    """What is wrong with the exercises among the cells that run in a page."""
    places = [index for index, cell in enumerate(cells) if is_solution(cell)]
    if not places:
        return
    with tempfile.TemporaryDirectory() as folder:
        shell = Path(folder, "shell.zip")
        pack_shell(shell)
        for number, place in enumerate(places, 1):
            above = [cell for cell in cells[:place] if not is_solution(cell)]
            fault = _fault(cells[place].source, above, shell)
            if fault:
                yield f"Exercise {number} cannot be checked, as {fault}"
