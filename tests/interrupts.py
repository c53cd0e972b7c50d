"""Raises KeyboardInterrupt at each line of the package that a call runs, one line to a trial."""

import itertools
import linecache
import sys
import threading
from contextlib import contextmanager

from pynq_mmul.support import progress
from pynq_mmul.support.paths import PACKAGE

_OUR_FILES = str(PACKAGE)
# A tracer is also called as these statements begin and end, where Python never handles a signal.
_NO_SIGNALS = ("with ", "try:")


@contextmanager
def _tracing(on_line):
    def trace_lines(frame, event, _):
        if event == "line":
            on_line((frame.f_code.co_filename, frame.f_lineno))
        return trace_lines

    before = sys.gettrace()
    sys.settrace(lambda frame, *_: trace_lines if frame.f_code.co_filename.startswith(_OUR_FILES) else None)
    try:
        yield
    finally:
        sys.settrace(before)


def _lines_of(call):
    lines = {}
    with _tracing(lines.setdefault):
        call()
    return [line for line in lines if not linecache.getline(*line).lstrip().startswith(_NO_SIGNALS)]


def _interrupt(call, line):
    """Returns the exception, or None if this call did not reach the line."""

    def on_line(reached):
        if reached == line:
            raise KeyboardInterrupt

    try:
        with _tracing(on_line):
            call()
    except KeyboardInterrupt as error:
        return error
    return None


def check_interrupts(dev, new_call, skipped=None):
    """`new_call(trial)` gives a call that checks its own result. Returns how many lines were interrupted.

    Each trial has a new call, so that interrupts also land while caches are filled. `skipped` is a set of
    lines to leave out, and gains those that were tried.
    """
    trials = itertools.count()
    skipped = set() if skipped is None else skipped
    new_call(next(trials))()  # imports and builds
    interrupted = 0
    for line in _lines_of(new_call(next(trials))):
        if line in skipped:
            continue
        skipped.add(line)
        call = new_call(next(trials))
        error = _interrupt(call, line)  # kept, with its frames, as a notebook keeps it
        interrupted += error is not None
        try:
            assert progress._current.get() is None, "a task has stayed current"
            assert not dev._lock._threads._is_owned(), "the device has stayed locked"
            assert getattr(dev._lock, "_holder", None) is None, "the board has stayed locked"
            assert _tickers_end(), "a bar has gone on ticking"
            call()
        except Exception as failure:
            raise AssertionError("after Ctrl-C at {}:{}".format(*line)) from failure
    return interrupted


def _tickers_end():
    for thread in threading.enumerate():
        if isinstance(thread, progress._Ticker):
            thread.join(5)
    return not any(isinstance(thread, progress._Ticker) for thread in threading.enumerate())
