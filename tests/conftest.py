"""Tells CTest when a file had nothing that it could run, so that it is not counted as passed."""

import pytest

pytest.register_assert_rewrite("harness")

SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    results = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and not results.get("passed"):
        session.exitstatus = SKIPPED
