"""A baseline: which cases passed, in a small file that is committed beside the suite."""

from pathlib import Path

from closecall.importers.definitions.classifiers import faults_in
from closecall.importers.definitions.documents import read_documents
from closecall.model.base import Model
from closecall.model.errors import InputError, Remedy
from closecall.model.suite_reports import CaseResult, Change
from closecall.model.suites import Case, Suite

_SAVE_ONE = Remedy("To write one", option="save_baseline", value="FILE")


class Standing(Model):
    case: str
    task: str
    identity: str
    passed: bool


class Baseline(Model):
    suite: str
    cases: list[Standing]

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
    """Where no case can regress, a check for regressions would pass whatever the answers were."""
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
        Standing(case=one.case, task=one.task, identity=one.identity, passed=one.passed) for one in results
    ]
    return Baseline(suite=suite.name, cases=cases).model_dump_json(indent=2) + "\n"
