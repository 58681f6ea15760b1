"""Links to other projects' references, from a list, so that no build needs the network."""

from pathlib import Path

from docutils import nodes

NAMES = Path(__file__).with_name("outside-names.txt")
ADDRESSES = {
    target: f"{page}#{name}"
    for page, *names in map(str.split, NAMES.read_text().splitlines())
    for name in names
    for target in (name, name.rpartition(".")[2])
}


def resolve(app, env, node, content):
    if node["refdomain"] == "py" and (address := ADDRESSES.get(node["reftarget"])):
        return nodes.reference("", "", content, internal=False, refuri=address)
    return None


def setup(app):
    app.connect("missing-reference", resolve)
    return {"parallel_read_safe": True}
