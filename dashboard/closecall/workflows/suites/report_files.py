"""The files that a suite's report is saved as: a baseline, and JUnit XML."""

import re
from pathlib import Path
from xml.etree import ElementTree

from closecall.importers.definitions.classifiers import faults_in
from closecall.importers.definitions.documents import read_documents
from closecall.model.base import Model
from closecall.model.errors import InputError, Remedy
from closecall.model.suites import FAILURES, Case, CaseResult, Change, Suite, SuiteReport

_SAVE_ONE = Remedy("To write one", option="save_baseline", value="FILE")


class BaselineCase(Model):
    case: str
    task: str
    identity: str
    passed: bool


class Baseline(Model):
    suite: str
    cases: list[BaselineCase]

    def change_of(self, result: CaseResult) -> Change:
        now = (result.case, result.task, result.identity)
        before = next((one for one in self.cases if (one.case, one.task, one.identity) == now), None)
        if before is None:
            return "new"
        if before.passed == result.passed:
            return "unchanged"
        return "fixed" if result.passed else "regressed"

    def removed_from(self, suite: Suite) -> list[str]:
        present = {(case.name, task.name) for case in suite.cases for task in suite.tasks}
        return [f"{one.case} [{one.task}]" for one in self.cases if (one.case, one.task) not in present]


def read_baseline(path: Path, suite: Suite) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Check without it the first time.", _SAVE_ONE)
    with faults_in(str(path)):
        documents = read_documents(path)
        try:
            baseline = Baseline.parse(documents[0] if documents else None)
        except InputError:
            raise InputError("this is not a baseline.", _SAVE_ONE) from None
        if baseline.suite != suite.name:
            raise InputError(f"this is the baseline of the suite {baseline.suite}, not of {suite.name}")
    return baseline


def check_comparable(baseline: Baseline | None, suite: Suite, cases: list[Case]) -> None:
    """Refuse a check for regressions where no case can regress, since it would pass whatever the answers."""
    if baseline is None:
        raise InputError(
            "Regressions are found against a baseline.", Remedy("To name it", option="baseline", value="FILE")
        )
    passed = {(one.case, one.task, one.identity) for one in baseline.cases if one.passed}
    if not any((case.name, task.name, case.identity) in passed for case in cases for task in suite.tasks):
        raise InputError(
            "None of these cases passed in the baseline as it is now written, so none could regress. "
            "Check without it, and save a new one.",
            _SAVE_ONE,
        )


def baseline_json(suite: Suite, results: list[CaseResult]) -> str:
    cases = [
        BaselineCase(case=one.case, task=one.task, identity=one.identity, passed=one.passed)
        for one in results
    ]
    return Baseline(suite=suite.name, cases=cases).model_dump_json(indent=2) + "\n"


# XML 1.0 cannot hold these, even escaped.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ERRORS = ("error", "task_error")


def junit_xml(report: SuiteReport) -> str:
    """Write a report as JUnit XML. A wrong or weak answer is a `failure`, and a missing answer is an `error`."""
    root = ElementTree.Element("testsuites", _totals(report.cases), name=report.suite)
    for task in dict.fromkeys(case.task for case in report.cases):
        cases = [case for case in report.cases if case.task == task]
        name = f"{report.suite}.{task}"
        group = ElementTree.SubElement(root, "testsuite", _totals(cases), name=name)
        group.extend(_test_case(case, name) for case in cases)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("\ufffd", text) + "\n"


def _totals(cases: list[CaseResult]) -> dict[str, str]:
    errors = sum(case.status in _ERRORS for case in cases)
    failures = sum(not case.passed for case in cases) - errors
    return {
        "tests": str(len(cases)),
        "failures": str(failures),
        "errors": str(errors),
        "time": _seconds(cases),
    }


def _test_case(case: CaseResult, group: str) -> ElementTree.Element:
    element = ElementTree.Element("testcase", name=case.case, classname=group, time=_seconds([case]))
    if case.change is not None:
        properties = ElementTree.SubElement(element, "properties")
        ElementTree.SubElement(properties, "property", name="baseline", value=case.change)
    if not case.passed:
        reasons = [trial.error for trial in case.trials if trial.error is not None] + [
            f"{one.classifier}: {one.summary}"
            for trial in case.trials
            for one in trial.judgements
            if one.status == case.status
        ]
        tag = "error" if case.status in _ERRORS else "failure"
        fault = ElementTree.SubElement(
            element, tag, type=case.status, message=f"{FAILURES[case.status]}: {reasons[0]}"
        )
        fault.text = "\n".join(case.details())
    return element


def _seconds(cases: list[CaseResult]) -> str:
    return f"{sum(trial.duration_ms for case in cases for trial in case.trials) / 1000:.3f}"
