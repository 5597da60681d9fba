"""The options of `make accuracy`."""

import pytest

pytest.register_assert_rewrite("faults", "harness", "judging")


def pytest_addoption(parser):
    parser.addoption(
        "--accuracy",
        action="store_true",
        help="run every case and the slow tests, and print the figures of docs/accuracy.md",
    )


def pytest_configure(config):
    if config.option.accuracy:
        config.option.markexpr = "(slow or case) and not gpu and not simulated"


def pytest_terminal_summary(terminalreporter, config):
    if config.option.accuracy:
        from figures import accuracy_figures

        stats = terminalreporter.stats
        terminalreporter.section("accuracy")
        for line in accuracy_figures([*stats.get("passed", []), *stats.get("failed", [])]):
            terminalreporter.line(line)
