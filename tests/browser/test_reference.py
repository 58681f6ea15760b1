"""The generated parts of the reference. These need the built site, and no browser."""

import re
import subprocess
import sys

from helpers import SITE

import pytree

API = SITE / "reference" / "api"


def text_of(file):
    return file.read_text(encoding="utf-8")


def test_the_index_gives_every_name_a_summary():
    row = r'href="\w+\.html#pytree\.(\w+)".*</td>\s*<td><p>(.+)</p>'
    summaries = dict(re.findall(row, text_of(API / "index.html")))
    assert set(pytree.__all__) <= set(summaries)
    assert summaries["tree_leaves"] == pytree.tree_leaves.__doc__.splitlines()[0]


def test_every_function_and_class_links_to_its_source():
    pages = "".join(text_of(file) for file in API.glob("*.html"))
    linked = re.findall(r'href="[./]+_modules/pytree/[\w/]+\.html#(\w+)"', pages)
    defined = {
        name for name in pytree.__all__ if getattr(getattr(pytree, name), "__name__", "") == name
    }
    assert len(defined) > 60
    assert defined - set(linked) == set()


def test_the_command_page_has_every_option_of_the_help():
    page = text_of(SITE / "reference" / "command.html")
    assert page.index("--version") < page.index('id="pytree-show"')
    assert "\N{EN DASH}" not in page.partition("<article")[2]
    for command in ("show", "diff"):
        text = subprocess.check_output([sys.executable, "-m", "pytree", command, "--help"])
        options = set(re.findall(r"^  (--[\w-]+)", text.decode(), re.MULTILINE))
        section = page.partition(f'id="pytree-{command}"')[2].partition("</section>")[0]
        assert options == set(re.findall(r"<td><p><code[^>]*><span[^>]*>(--[\w-]+)", section))
