"""Cells that begin with `%%bash`, as a page shows them and as a downloaded notebook runs them."""

import re

from docutils import nodes

MAGIC = "%%bash\n"
PROGRAMS = {"python": '"{sys.executable}"', "pytree": '"{sys.executable}" -m pytree'}
# One of those at the start of a command line, or after a `|`, `&&` or `;`.
PROGRAM = re.compile(r"(^|[|&;] *)(python|pytree)(?= |$)")


def _commands(source):
    """Each command of a cell, with the lines that a backslash joins to it."""
    return re.split(r"(?<!\\)\n+", source.removeprefix(MAGIC).strip())


def for_kernel(source):
    """The same commands for the kernel's own Python, which may not be the one on the PATH."""
    lines = ["import sys", ""]
    for command in _commands(source):
        if command.startswith("#"):
            lines.append(command)
            continue
        escaped = command.replace("{", "{{").replace("}", "}}")
        lines.append("!" + PROGRAM.sub(lambda match: match[1] + PROGRAMS[match[2]], escaped))
    return "\n".join(lines)


def show_as_console(app, doctree):
    """A prompt takes the place of `%%bash`. The copy button leaves prompts out."""
    for block in doctree.findall(nodes.literal_block):
        if block.parent.get("nb_element") == "cell_code_source" and block.astext().startswith(
            MAGIC
        ):
            text = "\n".join(f"$ {command}" for command in _commands(block.astext()))
            block.rawsource = text
            block[:] = [nodes.Text(text)]
            block["language"] = "console"


def setup(app):
    app.connect("doctree-read", show_as_console, priority=910)
    return {"parallel_read_safe": True}
