"""A pytest plugin that keeps the quick tests quick. CPU time, unlike wall time, does not depend on the load.

It names each test that took long without being marked slow, and adds every time to a log in pytest's cache.
"""

import os
import time

import pytest

LONG_SECONDS = 5


def cpu_seconds():
    """Of this process, and of the children that it has waited for, such as compilers."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    item.cpu_at_start = cpu_seconds()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    report.cpu_seconds = cpu_seconds() - item.cpu_at_start
    return report


def pytest_terminal_summary(terminalreporter, config):
    reports = terminalreporter.stats.get("passed", [])
    if hasattr(config, "cache"):
        with open(config.cache.mkdir("cpu_time") / "log.txt", "a", encoding="utf-8") as log:
            log.writelines(f"{report.cpu_seconds:.2f} {report.nodeid}\n" for report in reports)
    for report in reports:
        if report.cpu_seconds > LONG_SECONDS and not {"slow", "exhaustive"} & set(report.keywords):
            terminalreporter.line(f"{report.cpu_seconds:.0f} s of CPU, with any first build: {report.nodeid}")
