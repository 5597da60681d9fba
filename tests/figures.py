"""The accuracy figures that the docs quote, from the outcomes of test_cases.py."""

import re
from collections import defaultdict

# `fix` is scored on every faulty program of these, and on only a few of `varied`.
FIX_FOLDERS = ("core", "pytorch", "frameworks")


def share(reports, holds=lambda report: report.passed):
    return f"{sum(map(holds, reports))} of {len(reports)}"


def is_proved(report):
    return dict(report.user_properties).get("proved", False)


def accuracy_figures(reports):
    faulty, healthy, fixes = (defaultdict(list) for _ in range(3))
    tests = {
        "test_the_fault_is_named": faulty,
        "test_the_twin_is_quiet": healthy,
        "test_a_patch_is_proved_and_works": fixes,
    }
    for report in reports:
        if found := re.search(r"test_cases\.py::(\w+)\[([\w-]+)/", report.nodeid):
            for folder in (found[2], "all"):
                tests[found[1]][folder].append(report)
    row = "{:14}{:18}{}".format
    yield row("folder", "faulty, named", "healthy, quiet")
    for folder in [*sorted({*faulty, *healthy} - {"all"}), "all"]:
        yield row(folder, share(faulty[folder]), share(healthy[folder]))
    scored = [report for folder in FIX_FOLDERS for report in fixes[folder]]
    working = share(scored, lambda report: report.passed and is_proved(report))
    yield f"fix proves a patch that works: {working}, in {', '.join(FIX_FOLDERS)}"
    proofs = list(filter(is_proved, fixes["all"]))
    yield f"false proofs: {share(proofs, lambda report: report.failed)}"
