"""No sequence of a reader's actions loses text that was typed or sent."""

import random

import pytest
from editing import CLIPBOARD, box, button, open_without_python, press, share, write
from playwright.sync_api import expect

PAGE = "tutorials/why-pytrees.html"
CELLS = ["Cell 2", "Your answer 1"]
OWN = "own"
STEPS = 40
TEXTS = """() => [document.querySelectorAll(".runnable")[1], document.querySelector(".answer")]
    .map(cell => cell.querySelector(".cell_input pre").textContent.trimEnd())"""


class Reader:
    """Acts on a page, and knows what each version of it must still hold.

    A version is the reader's own code, or a link's. Each word that is typed or sent is unique.
    """

    def __init__(self, page, links, seed):
        self.page, self.address, self.links = page, page.url, links
        self.random = random.Random(seed)
        self.words = {OWN: set()} | {name: {f"#{name};"} for name in links}
        self.version = OWN
        self.opened = {OWN}
        self.entries = {self.entry(): OWN}  # the version of each entry in the browser's history
        expect(page.locator(".editor-bar")).to_be_attached()
        self.given = self.texts()  # each cell's text when the page last replaced it
        self.log = []

    def entry(self):
        return self.page.evaluate("navigation.currentEntry.index")

    def texts(self):
        return self.page.evaluate(TEXTS)

    def editor(self):
        """Put the cursor at the end of some cell, and return the cell's place in CELLS."""
        if button(self.page, "Edit and run").count():
            open_without_python(self.page)
        index = self.random.randrange(len(CELLS))
        box(self.page, CELLS[index]).press("ControlOrMeta+End")
        return index

    def press_earlier(self, name, text=""):
        """Press a button under "Earlier code", if there is one."""
        entries = self.page.locator(".editor-earlier li", has_text=text)
        buttons = entries.locator("button", has_text=name).all()
        if buttons:
            self.page.locator(".editor-earlier").evaluate("fold => fold.open = true")
            self.random.choice(buttons).click()

    def type(self):
        index, word = self.editor(), f"#typed{len(self.log)};"
        self.page.keyboard.insert_text(word)
        self.page.wait_for_function(f"({TEXTS})()[{index}].endsWith({word!r})")
        self.words[self.version].add(word)

    def undo(self):
        index = self.editor()
        before = self.texts()[index]
        for _ in range(3):
            self.page.keyboard.press("ControlOrMeta+z")
        after = self.texts()[index]
        assert before.startswith(after) and after.startswith(self.given[index]), self.log
        undone = before.removeprefix(after)
        self.words[self.version] -= {word for word in self.words[self.version] if word in undone}

    def reset(self):
        self.editor()
        press(self.page, "Reset")

    def put_back(self):
        self.press_earlier("Put back")

    def reload(self):
        self.page.reload()

    def follow_anchor(self):
        selector = self.random.choice([".back-to-top", "h2 .headerlink"])
        self.page.locator(selector).first.dispatch_event("click")

    def open_link(self):
        self.version = self.random.choice(sorted(self.links))
        self.opened.add(self.version)
        self.page.goto(self.links[self.version])

    def leave_link(self):
        if self.version != OWN:
            press(self.page, "Back to my own version")
            self.version = OWN

    def come_again(self):
        self.entries[self.entry() + 1] = None  # another page
        self.page.goto(self.address.replace(PAGE, "_static/icon.svg"))
        self.page.goto(self.address)
        self.version = OWN

    def go_back(self):
        if self.entries.get(self.entry() - 1):
            self.page.go_back()
            self.version = self.entries[self.entry()]

    def act(self, action):
        self.log.append(action.__name__)
        version, before = self.version, self.texts()
        action(self)
        expect(self.page.locator(".editor-bar")).to_be_attached()
        self.entries[self.entry()] = self.version
        if action not in (Reader.type, Reader.undo):
            for index, text in enumerate(self.texts()):
                if text != before[index] or version != self.version:
                    self.given[index] = text
        self.check()

    def check(self):
        notice = self.page.locator("[data-notice=shared]")
        expect(notice, str(self.log)).to_have_count(int(self.version != OWN))
        cells = "".join(self.texts())
        shown = cells + self.page.locator(".editor-earlier").text_content()
        for version, words in self.words.items():
            if version == self.version:
                assert [word for word in words if word not in shown] == [], self.log
            else:
                assert [word for word in words if word in cells] == [], self.log

    def find_everything(self):
        """With no link in hand, each version that was opened can be reached from the page."""
        self.act(Reader.come_again)
        for name in sorted(self.opened - {OWN}):
            self.press_earlier("Open", f"#{name};")
            self.version = name
            self.check()


ACTIONS = {
    Reader.type: 6,
    Reader.undo: 3,
    Reader.reset: 3,
    Reader.put_back: 2,
    Reader.follow_anchor: 3,
    Reader.open_link: 3,
    Reader.leave_link: 2,
    Reader.go_back: 2,
    Reader.reload: 2,
    Reader.come_again: 1,
}


@pytest.mark.parametrize("seed", range(3))
def test_random_actions_lose_nothing(seed, visit):
    page, links = open_without_python(visit(PAGE, **CLIPBOARD)), {}
    for name, cell in zip(["first", "second"], CELLS, strict=True):
        write(page, cell, f"#{name};")
        links[name] = share(page)
        press(page, "Reset")
    page.evaluate("localStorage.clear()")
    # Mermaid takes most of the time of a reload.
    no_diagrams = {
        "body": "mermaid = { initialize() {}, run() {} }",
        "content_type": "text/javascript",
    }
    page.route("**/mermaid.tiny.js*", lambda route: route.fulfill(**no_diagrams))
    page.reload()
    reader = Reader(page, links, seed)
    for action in reader.random.choices(list(ACTIONS), ACTIONS.values(), k=STEPS):
        reader.act(action)
    reader.find_everything()
