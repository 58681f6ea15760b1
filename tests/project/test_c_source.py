"""The C engine keeps to what Python's C API manual describes."""

import re

from helpers import ROOT

SOURCE = (ROOT / "pytree/_core/engine/native.c").read_text(encoding="utf-8")
# Slots that the manual lets any caller read.
SLOTS = {"tp_dictoffset", "tp_getattro", "tp_iter", "tp_new"}


def test_no_private_or_unstable_name_and_no_field_of_an_object():
    assert re.findall(r"\b(?:_Py|PyUnstable|PyODict|ob_|ma_|d_member)\w*", SOURCE) == []
    assert set(re.findall(r"\btp_\w+", SOURCE)) <= SLOTS


def test_the_collector_is_never_switched():
    assert "PyGC_" not in SOURCE


def test_no_line_is_over_100_columns():
    assert [line for line in SOURCE.splitlines() if len(line) > 100] == []  # macros included
