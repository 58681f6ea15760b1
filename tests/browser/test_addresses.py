"""Every address that the site has had still leads somewhere."""

import re

from helpers import ROOT, SITE

TEXT = (ROOT / "docs" / "_ext" / "addresses.txt").read_text(encoding="utf-8")
ADDRESSES = {page: anchors for page, *anchors in map(str.split, re.split(r"\n(?=\S)", TEXT)[1:])}


def test_pages_and_their_anchors():
    assert "index.html" in ADDRESSES
    assert [page for page in ADDRESSES if not (SITE / page).exists()] == []
    lost = [
        f"{page}#{anchor}"
        for page, anchors in ADDRESSES.items()
        if not page.startswith("_modules/")  # code may move between the modules that remain
        for anchor in anchors
        if f'id="{anchor}"' not in (SITE / page).read_text(encoding="utf-8")
    ]
    assert lost == [], "Keep each with a label, such as (old-anchor)=, above its new heading."


def test_the_source_page_of_a_moved_module_leads_to_its_code(visit):
    page = visit("_modules/pytree/_display/pretty.html#tree_pprint")
    page.wait_for_selector(".viewcode-block:target")
    assert "def tree_pprint" in page.inner_text(":target")
