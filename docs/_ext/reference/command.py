"""The directive `command-reference`: a section for each subcommand, from the command's parser.

The extensions for argparse read help as reStructuredText, which breaks on a pattern like `*.bias`.
"""

import argparse
import copy
import functools
import inspect
import re
import textwrap

from sphinx.util.docutils import SphinxDirective

from pytree.__main__ import parser

# So that the page does not depend on the width of the builder's terminal.
FORMATTER = functools.partial(argparse.HelpFormatter, width=88)

# An option, a pattern, or a name with a dot. As text, `--` would be typeset as a dash.
CODE = re.compile(r"(--[\w-]+|\*(?:\.\w+)*|\b[a-z]\w+(?:\.\w+)+)")


def _markdown(text):
    """A line of help as a sentence, with its code marked."""
    parts = CODE.split(" ".join(text.split()))
    parts[0] = parts[0][:1].upper() + parts[0][1:]
    return "".join(
        f"`{part}`" if number % 2 else re.sub(r"([\\`_<\[\]|])", r"\\\1", part)
        for number, part in enumerate(parts)
    )


def _usage(command):
    command = copy.copy(command)
    command.formatter_class = FORMATTER
    command.color = False
    return f"```text\n{command.format_usage()}```"


def _row(action):
    name = ", ".join(action.option_strings)
    if action.nargs != 0:
        name = f"{name} {action.metavar or action.dest.upper()}".strip()
    return f"| `{name}` | {_markdown(action.help % vars(action))} |"


def _table(command):
    rows = [
        _row(action)
        for action in command._actions
        if action.dest != "help" and action.nargs != argparse.PARSER
    ]
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""


def _epilog(command):
    """Examples become code to copy, and the other paragraphs stay text."""
    for paragraph in filter(None, (command.epilog or "").split("\n\n")):
        first_line, _, rest = paragraph.partition("\n")
        if first_line == "examples:":
            yield f"```sh\n{textwrap.dedent(rest)}\n```"
        else:
            yield _markdown(paragraph)


class CommandReference(SphinxDirective):
    def run(self):
        self.env.note_dependency(inspect.getfile(parser))
        main = parser()
        [subcommands] = [action for action in main._actions if action.nargs == argparse.PARSER]
        # MyST adds a section to the page as it parses it, ahead of what a directive returns.
        self.state_machine.node += self.parse_text_to_nodes(f"{_usage(main)}\n\n{_table(main)}")
        blocks = []
        for command in subcommands.choices.values():
            blocks += [f"## {command.prog}", _markdown(command.description)]
            blocks += [_usage(command), _table(command), *_epilog(command)]
        return self.parse_text_to_nodes("\n\n".join(blocks), allow_section_headings=True)


def setup(app):
    app.add_directive("command-reference", CommandReference)
    return {"parallel_read_safe": True}
