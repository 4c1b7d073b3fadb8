"""A pytest plugin that makes a skip a failure, so that CI misses no test for want of a package."""

import re

import pytest


def pytest_addoption(parser):
    parser.addoption("--fail-skips", action="store_true", help="fail what would be skipped")
    parser.addoption(
        "--allow-skip",
        action="append",
        default=[],
        metavar="REGEX",
        help="with --fail-skips, still skip for a reason that matches",
    )


def judge(report, config):
    if report.skipped and config.getoption("fail_skips") and not hasattr(report, "wasxfail"):
        path, line, reason = report.longrepr
        if not any(re.search(allowed, reason) for allowed in config.getoption("allow_skip")):
            report.outcome = "failed"
            report.longrepr = f"{path}:{line}: {reason}\n--fail-skips makes this a failure"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return judge((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return judge((yield), item.config)
