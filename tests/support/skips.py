"""A pytest plugin. Where everything has been installed for the tests, a skip is a failure."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail each test that would skip")
    parser.addoption(
        "--may-lack",
        action="append",
        default=[],
        metavar="NAME",
        help="with --no-skips, excuse a skip whose reason names this",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _judged((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _judged((yield), collector.config)


def _judged(report, config):
    if report.skipped and config.getoption("no_skips") and not hasattr(report, "wasxfail"):
        *_, reason = report.longrepr
        if not any(name in reason for name in config.getoption("may_lack")):
            report.outcome, report.longrepr = "failed", f"With --no-skips, this fails. {reason}"
    return report
