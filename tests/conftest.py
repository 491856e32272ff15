"""Tells CTest when a file had nothing that it could run, so that it is not counted as passed."""

import pytest

pytest.register_assert_rewrite("harness")

SKIPPED = 77


def pytest_sessionfinish(session, exitstatus):
    results = session.config.pluginmanager.get_plugin("terminalreporter").stats
    # A file that skips itself as it is imported has no tests to collect.
    skipped_whole = exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and results.get("skipped")
    if skipped_whole or (exitstatus == 0 and not results.get("passed")):
        session.exitstatus = SKIPPED
