"""An output is that of a fresh run from the top, or it is marked as out of date."""

from editing import (
    MARKUP,
    SLOW,
    box,
    cell,
    code,
    open_editor,
    outputs,
    press,
    run,
    start,
    state,
    status,
    wait_until_idle,
    write,
)
from playwright.sync_api import expect


def states(page):
    return page.locator(".editor-state").all_text_contents()


def test_an_edit_outdates_the_outputs_below_until_they_run(visit):
    page = open_editor(visit("playground.html"))
    source = code(page, "Cell 1")
    with_seed_0 = run(page, "Cell 4")
    write(page, "Cell 1", source.replace("default_rng(0)", "default_rng(1)"))
    assert states(page) == ["out of date"] * 5
    expect(cell(page, "Cell 5").get_by_text("Out of date. Run")).to_be_visible()
    with_seed_1 = run(page, "Cell 4")
    assert with_seed_1 != with_seed_0 and "800 of 800" not in str(with_seed_1)
    assert states(page) == ["done"] * 4 + ["out of date"]
    press(page, "Restart Python")
    press(page, "Run all")
    wait_until_idle(page)
    assert outputs(page, "Cell 4") == with_seed_1
    assert states(page) == ["done"] * 4 + ["failed as meant"]

    # Only the page's own error is meant.
    assert run(page, "Cell 5", "x = 1\nx.mean()") == [
        ["traceback", "AttributeError: 'int' object has no attribute 'mean'"],
        ["lines", "Cell 5, line 2: x.mean()"],
    ]
    assert state(page, "Cell 5") == "failed"

    write(page, "Cell 1", "def fail():\n    1 / 0\nfail()")
    run(page, "Cell 2")
    expect(status(page)).to_have_text("Cell 1 failed, so cell 2 did not run.")
    assert outputs(page, "Cell 1")[1][1] == "Cell 1, line 3: fail()\nCell 1, line 2: 1 / 0"
    assert states(page) == ["failed"] + ["out of date"] * 4

    # A cell that is random leaves what ran below it behind.
    write(page, "Cell 1", "import random\nx = random.random()\nx")
    assert run(page, "Cell 2", "x") == outputs(page, "Cell 1")
    assert run(page, "Cell 1") != outputs(page, "Cell 2")
    assert state(page, "Cell 2") == "out of date"


def test_a_cell_that_registers_a_class_can_be_edited(visit):
    page = open_editor(visit("tutorials/custom-nodes.html"))
    registers = page.locator(".runnable").filter(has_text="numpy.polynomial")
    name = registers.locator(".editor-head strong").inner_text()
    before = run(page, name)
    assert run(page, name, code(page, name).replace("x / 10", "x / 100")) != before
    press(page, "Run all")
    wait_until_idle(page)
    expect(status(page)).to_have_text("All cells ran.")


LOOK = """import collections, os, sys
import numpy as np
import pytree
print("later" in globals(), pytree.is_registered(collections.Counter), np.array([1 / 3]))
print(hasattr(np, "patched"), os.listdir(), "MARK" in os.environ, "fractions" in sys.modules)
print(np.random.default_rng(0).normal(), np.fft.fft([1, 2]), np.linalg.inv([[2]]))"""
CHANGE = """import fractions, pathlib
later = np.ones(10**7)
pytree.register_container(collections.Counter)
np.set_printoptions(precision=2)
np.patched = os.environ["MARK"] = "1"
pathlib.Path("file").write_text("1")
os.chdir("/")"""


def test_a_cell_never_sees_what_a_later_or_earlier_run_did(visit):
    page = open_editor(visit("playground.html"))
    fresh = run(page, "Cell 1", LOOK)
    assert fresh[0][1].startswith("False False [0.33333333]\nFalse [] False False\n")
    for _ in range(2):
        assert run(page, "Cell 2", CHANGE) == []
    assert run(page, "Cell 1") == fresh

    write(page, "Cell 1", "runs = [1]")
    write(page, "Cell 2", "runs.append(2)")
    for _ in range(2):
        assert run(page, "Cell 3", "runs.append(3)\nruns") == [["text_plain", "[1, 2, 3]"]]

    # What a cell can show, and that it stays text.
    source = f"""import pytree
class Sly:
    def __repr__(self): return {MARKUP!r}
    _repr_html_ = __repr__
class Posing(Sly):
    __module__ = "pytree"
print({MARKUP!r})
display(Sly(), Posing(), pytree.tree_diagram([1]), pytree.tree_summary({{{MARKUP!r}: 1}}))
raise SystemExit({MARKUP!r})"""
    stream, value, posing, diagram, table, error, _ = run(page, "Cell 1", source)
    assert [stream, value, posing] == [["stream", MARKUP], ["text_plain", MARKUP], ["table"]]
    assert sorted(diagram) == ["0", "1", "diagram", "list"]
    assert f"[{MARKUP!r}]" in table
    assert error == ["traceback", f"SystemExit: {MARKUP}"]
    assert page.locator("article img").count() == 0
    assert run(page, "Cell 1", "1;  # quiet") == []
    assert "download the notebook" in run(page, "Cell 1", "import torch")[0][1]
    [[_, message]] = run(page, "Cell 1", "1\nx = = 2")
    assert '"Cell 1", line 2' in message and "SyntaxError" in message


def test_an_exercise_says_whether_an_answer_is_right(visit):
    page = visit("tutorials/key-paths.html")
    answer = "Your answer 1"
    cell(page, answer).locator("pre").click()
    expect(box(page, answer)).to_be_focused(timeout=SLOW)
    right = "[k for k, v in pytree.tree_to_dict(params).items() if len(v.shape) > 1]"

    run(page, answer)
    assert state(page, answer) == "wrong"
    _, verdict, table = run(page, answer, '["layers.0.weight", "scale"]')
    assert state(page, answer) == "wrong" and verdict[1].startswith("Not yet")
    assert table == ["table", "path", "your answer", "expected", "[1]", "'scale'", "another value"]
    expect(page.locator(".tag_solution").first).to_be_hidden()

    assert "not a print" in run(page, answer, f"print({right})")[-1][1]
    assert run(page, answer, "first_layer")[0][1].startswith("NameError")
    spoils = f"names = {right}\nparams.clear()\nparams = pytree = None\nnames"
    assert "changed the original params" in run(page, answer, spoils)[-1][1]
    assert "Give a list, not a tuple" in run(page, answer, f"tuple({right})")[-1][1]
    assert state(page, answer) == "almost"
    assert run(page, answer, right)[-1] == ["verdict", "That is right."]
    expect(status(page)).to_have_text("Your answer 1: right.")

    write(page, answer, "[]")
    assert state(page, answer) == "out of date"
    write(page, page.locator(".runnable:not(.tag_solution) strong").last.inner_text(), "del params")
    assert "does not fit your edits" in run(page, answer)[-1][1]


def test_stop_and_escape_end_a_cell_and_keep_its_code(visit):
    page = open_editor(visit("index.html"))
    start(page, "Cell 1", "while True: print('again')")
    expect(cell(page, "Cell 1")).to_contain_text("The rest of the output is left out", timeout=SLOW)
    start(page, "Cell 2", "'queued'")
    assert states(page)[:2] == ["running", "waiting"]
    page.keyboard.press("Escape")
    expect(status(page)).to_contain_text("Stopped")
    assert states(page)[:2] == ["stopped", "out of date"]
    assert code(page, "Cell 1") == "while True: print('again')"

    start(page, "Cell 1", "print('begun')\nwhile True: pass")
    expect(cell(page, "Cell 1").locator(".stream")).to_have_text("begun", timeout=SLOW)
    press(page, "Stop")
    assert states(page)[:2] == ["stopped", "out of date"]


def test_an_endless_loop_ends_once_its_code_is_replaced(visit):
    page = open_editor(visit("playground.html"))
    source = code(page, "Cell 2")
    for mend in (lambda: press(page, "Reset"), lambda: write(page, "Cell 2", source)):
        start(page, "Cell 2", "print('begun')\nwhile True: pass")
        expect(cell(page, "Cell 2").locator(".stream")).to_have_text("begun", timeout=SLOW)
        mend()
        press(page, "Run all")
        expect(status(page)).to_have_text("All cells ran.", timeout=SLOW)
