"""The source page of a module that has moved leads to the pages that now show its code."""

import json
import re
from pathlib import Path

from sphinx.util.osutil import relative_uri

TEXT = Path(__file__).with_name("addresses.txt").read_text(encoding="utf-8")
LINES = [line.split() for line in TEXT.replace("\n ", " ").splitlines() if line[:1] != "#"]
ADDRESSES = {page: anchors for page, *anchors in LINES}

REDIRECT = """<!doctype html>
<html lang="en">
<title>Moved</title>
<script>location.replace({targets}[location.hash.slice(1).split(".")[0]]?.concat(location.hash)
  ?? "{first}")</script>
<meta http-equiv="refresh" content="1; url={first}">
<a href="{first}">This page has moved.</a>
"""


def redirect(app, error):
    site = Path(app.outdir)
    if error or app.builder.format != "html" or not (site / "_modules").exists():
        return
    homes = {
        name: file.relative_to(site).as_posix()
        for file in site.glob("_modules/**/*.html")
        for name in re.findall(r'"viewcode-block" id="(\w+)"', file.read_text(encoding="utf-8"))
    }
    for page, names in ADDRESSES.items():
        file = site / page
        if page.startswith("_modules/") and not file.exists():
            targets = {name: relative_uri(page, homes[name]) for name in names if name in homes}
            first = next(iter(targets.values()), relative_uri(page, "_modules/index.html"))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(REDIRECT.format(targets=json.dumps(targets), first=first))


def setup(app):
    app.connect("build-finished", redirect)
    return {"parallel_read_safe": True}
