"""Runs a reader's code: in Pyodide for the page, and in CPython for the build's checks."""

import ast
import builtins
import io
import json
import linecache
import pickle
import sys
import tokenize
import types

from page_judge import judge, snapshot
from page_outputs import Outputs

NO_SOLUTION = "This cannot be checked, as the exercise does not fit your edits to the cells above."

main = sys.modules["__main__"] = types.ModuleType("__main__")
cell_names = set()


def _parse(code, name):
    cell_names.add(name)
    linecache.cache[name] = (len(code), None, io.StringIO(code).readlines(), name)
    return ast.parse(code, name).body


def _ends_with_semicolon(code):
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    texts = [token.string for token in tokens if token.type != tokenize.COMMENT]
    return "".join(texts).rstrip().endswith(";")


def _evaluate(code, name):
    """Run code as a notebook does, and return the value of its last line, if that has one."""
    statements = _parse(code, name)
    last = None
    if statements and isinstance(statements[-1], ast.Expr) and not _ends_with_semicolon(code):
        last = ast.Expression(statements.pop().value)
    exec(compile(ast.Module(statements, []), name, "exec"), vars(main))
    return eval(compile(last, name, "eval"), vars(main)) if last else None


def _run_cell(request, outputs):
    value = _evaluate(request["code"], request["name"])
    if value is not None:
        outputs.display(value)
    return "done"


def _run_example(request, outputs):
    """As at Python's prompt, each value is printed, and an error ends only its statement."""
    state = "done"
    for statement in _parse(request["code"], request["name"]):
        try:
            exec(compile(ast.Interactive([statement]), request["name"], "single"), vars(main))
        except Exception as error:
            outputs.error(error, cell_names)
            state = "failed"
    return state


def _run_answer(request, outputs):
    if not request["expected"]:
        outputs.send("verdict", NO_SOLUTION)
        return "not checked"
    expected = pickle.loads(bytes.fromhex(request["expected"]))
    before = snapshot(vars(main))
    value = _evaluate(request["code"], request["name"])
    if value is not None:
        outputs.display(value)
    verdict = judge(value, expected, before)
    outputs.send("verdict", verdict.text)
    if verdict.mismatches:
        rows = [(row.path or "(root)", row.yours, row.expected) for row in verdict.mismatches]
        outputs.table(("path", "your answer", "expected"), rows)
    return verdict.state


RUNNERS = {"cell": _run_cell, "example": _run_example, "answer": _run_answer}


def _redirect(outputs):
    sys.stdout = sys.stderr = outputs
    sys.stdin = io.StringIO()
    builtins.display = outputs.display


def solve(solution):
    """The value that a solution ends with, as text for another Python, or "" if it fails."""
    _redirect(Outputs(lambda kind, text: None, can_draw=False))
    try:
        return pickle.dumps(_evaluate(solution, "Solution")).hex()
    except Exception:
        return ""


def run(request_json, send):
    """Run some code, call `send(kind, text)` for each output, and return the state it ends in.

    A request has a `kind` from RUNNERS, a `name` for errors, the `code`, and `canDraw` if the page
    has Mermaid. An answer's also has `expected`, which is what `solve` returned.
    """
    request = json.loads(request_json)
    outputs = Outputs(send, request.get("canDraw", False))
    _redirect(outputs)
    try:
        return RUNNERS[request["kind"]](request, outputs)
    except BaseException as error:
        outputs.error(error, cell_names)
        return "failed"
