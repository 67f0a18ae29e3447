"""A suite's report as JUnit XML, which CI services display."""

import re
from xml.etree import ElementTree

from closecall.model.suite_reports import FAILURES, CaseResult, SuiteReport

# XML 1.0 cannot hold these, even escaped.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ERRORS = ("error", "task_error")


def junit_xml(report: SuiteReport) -> str:
    """A wrong or weak answer is a `failure`; a task or classifier that gave none is an `error`."""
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
