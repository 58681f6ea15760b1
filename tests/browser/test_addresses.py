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
        for anchor in anchors
        if f'id="{anchor}"' not in (SITE / page).read_text(encoding="utf-8")
    ]
    assert lost == [], "Keep each with a label, such as (old-anchor)=, above its new heading."
