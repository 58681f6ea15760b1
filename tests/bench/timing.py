"""Timing several contenders in turns, so that a noisy moment hits them all alike."""

import contextlib
import gc
import random
import statistics
import time
import tracemalloc
from itertools import repeat


def _batch(call, count, clock):
    start = clock()
    for _ in repeat(None, count):
        call()
    return (clock() - start) / count


def race(calls, rounds=25, seconds=0.002, clock=time.perf_counter):
    """Each contender's time for one call, as a median. The garbage collector stays on."""
    counts = {}
    for name, call in calls.items():
        once = _batch(call, 1, clock)
        if once <= seconds:  # one call that is held up must not leave a batch too short to time
            once = min(_batch(call, 1, clock) for _ in range(3))
        counts[name] = max(1, int(seconds / max(once, 1e-7)))
    # In a fixed order, full collections can fall into step with one contender's turns.
    turns, shuffle, found = list(calls.items()), random.Random(0).shuffle, []
    for _ in range(rounds):
        shuffle(turns)
        found.append({name: _batch(call, counts[name], clock) for name, call in turns})
    return medians(found)


def medians(rounds):
    """Each contender's median time. A shared machine's speed drifts, so rounds are first scaled."""
    paces = [statistics.geometric_mean(row.values()) for row in rounds]
    usual = statistics.median(paces)
    scaled = [(row, usual / pace) for row, pace in zip(rounds, paces, strict=True)]
    return {name: statistics.median(row[name] * by for row, by in scaled) for name in rounds[0]}


@contextlib.contextmanager
def settled():
    """Hide all that exists from the collector, whose work is then that of the calls alone."""
    gc.collect()
    gc.freeze()
    gc.collect()  # so that it forgets how large the heap was
    yield
    gc.unfreeze()


def traced(call):
    """The bytes that a call's result keeps, and the most that the call held, as Python counts."""
    gc.collect()
    tracemalloc.start()
    result = call()
    gc.collect()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return kept, peak
