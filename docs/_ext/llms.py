"""Text for language models: llms.txt lists the pages, and llms-full.txt holds them as Markdown.

It is made from the built pages, because their sources have no outputs and no docstrings.
"""

from pathlib import Path
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

UNREAD = ".headerlink, .viewcode-link, .notebook-download, .chart, nav.contents, script, style"


def _language(block):
    """What kind of text a code block holds. An output says that it is one."""
    if block.find_parent(class_="output"):
        return "output"
    if "mermaid" in block.get("class", ()):
        return "mermaid"
    classes = " ".join(name for parent in block.parents for name in parent.get("class", ()))
    kind = classes.partition("highlight-")[2].partition(" ")[0]
    return {"ipython3": "python", "default": "python"}.get(kind, kind)


def _markdown(file):
    article = BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser").article
    for element in article.select(UNREAD):
        element.decompose()
    for signature in article.select("dt.sig"):  # which has markup around each parameter
        signature.name, signature.string = "h3", " ".join(signature.get_text().split())
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a", "img", "dd"],  # a `dd` would indent a whole entry of the reference
        escape_asterisks=False,
        escape_underscores=False,
        code_language_callback=_language,
    )
    return converter.convert_soup(article).strip()


def write(app, error):
    if error or app.builder.format != "html":
        return
    head = f"# {app.config.project}\n\n> {' '.join(app.config.llms_summary.split())}\n"
    base = app.config.html_baseurl and app.config.html_baseurl.rstrip("/") + "/"
    links, pages = [], []
    for docname in app.env.collect_relations():
        address = urljoin(base, app.builder.get_target_uri(docname))
        links.append(f"- [{app.env.titles[docname].astext()}]({address})\n")
        pages.append(
            f"\n---\n\nPage: {address}\n\n{_markdown(Path(app.outdir, f'{docname}.html'))}\n"
        )
    whole = f"[llms-full.txt]({urljoin(base, 'llms-full.txt')}) has the text of every page."
    index = f"{head}\n{whole}\n\n## Pages\n\n{''.join(links)}"
    Path(app.outdir, "llms.txt").write_text(index, encoding="utf-8")
    Path(app.outdir, "llms-full.txt").write_text(head + "".join(pages), encoding="utf-8")


def setup(app):
    app.add_config_value("llms_summary", "", "html")
    app.connect("build-finished", write)
    return {"parallel_read_safe": True}
