"""Running the command in the test's own process."""

import contextlib
import io
import json
import shlex

from pytree.__main__ import main


def run(line):
    """The exit status, the output and the errors of `pytree` with these arguments."""
    output = io.StringIO()
    errors = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
    return status, output.getvalue(), errors.getvalue()


def document(line):
    """What the command prints with --json."""
    status, output, errors = run(f"{line} --json")
    assert status in (0, 1), errors
    return json.loads(output)


def differences(line):
    """The name and the kind of each row of `pytree diff`, whose exit status must agree."""
    rows = [(row["name"], row["kind"]) for row in document(f"diff {line}")["differences"]]
    assert run(f"diff {line}")[0] == (1 if rows else 0)
    return rows


def shown(line):
    """The name of each row of `pytree show`."""
    return [row["name"] for row in document(f"show {line}")["rows"]]
