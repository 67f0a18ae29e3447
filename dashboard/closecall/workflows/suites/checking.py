"""Checking a suite: everything is verified first, then each task answers each case and is judged."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from closecall.importers.definitions.classifiers import faults_in
from closecall.importers.definitions.suites import read_suite
from closecall.model.classifiers import Version
from closecall.model.connections import AccessError
from closecall.model.definitions import Definition, listed
from closecall.model.errors import InputError, NotFoundError
from closecall.model.results import Answer, outcome_of, score_of
from closecall.model.suites import (
    Case,
    CaseResult,
    FloorFrom,
    FloorUsed,
    Judgement,
    Suite,
    SuiteReport,
    Trial,
    classifier_name,
)
from closecall.model.traces import Trace
from closecall.model.values import parse_share
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.classifiers.definitions import resolve
from closecall.store.engine.sql import Store
from closecall.workflows.classifiers.definitions import refuse_known_keys
from closecall.workflows.classifiers.functions import with_todays_code
from closecall.workflows.data.writing import check_target, write_text
from closecall.workflows.runs.asking import Asker, open_asker
from closecall.workflows.suites.recording import Recorder
from closecall.workflows.suites.report_files import baseline_json, check_comparable, junit_xml, read_baseline
from closecall.workflows.suites.tasks import Agent, TaskError


class SuiteFloors:
    """The floors of a suite's classifiers, read once so that every case of a check meets the same ones."""

    def __init__(self, store: Store, cases: list[Case]) -> None:
        from closecall.workflows.floors.in_force import floor_in_force  # The statistics load on first use.

        self._definitions = [one for case in cases for one in case.classifiers if one.threshold is None]
        named = {(one.key, one.kind) for one in self._definitions}
        with store.hold():
            versions = default_versions(list_versions(store))
            self._stored = {
                one.key: one for one in versions if one.classifier.floor and (one.key, one.kind) in named
            }
            self._statuses = {key: floor_in_force(store, key).status for key in self._stored}

    def of(self, definition: Definition, choice: str | None) -> tuple[float | None, FloorFrom | None]:
        if definition.min_confidence is not None:
            return definition.min_confidence, "suite"
        stored = self._version_of(definition)
        return (stored.floor_for(choice), "stored") if stored else (None, None)

    def used(self) -> list[FloorUsed]:
        return list({floor.summary: floor for floor in map(self._used, self._definitions)}.values())

    def _version_of(self, definition: Definition) -> Version | None:
        stored = self._stored.get(definition.key)
        return stored if stored and stored.kind == definition.kind and definition.threshold is None else None

    def _used(self, definition: Definition) -> FloorUsed:
        name, stated, version = (
            classifier_name(definition),
            definition.min_confidence,
            self._version_of(definition),
        )
        stored = version.classifier.floor if version else None
        if stated is not None:
            summary = f"{name}: the suite's floor of {stated:g}"
            if stored and (stored.by_label or stored.value != stated):
                summary += f", not the stored {stored.name}"
            return FloorUsed(classifier=name, source="suite", floor=stated, summary=summary)
        if stored is None:
            summary = f"{name}: no floor, in the suite or stored for {definition.key}"
            return FloorUsed(classifier=name, source=None, floor=None, summary=summary)
        status = self._statuses[definition.key]
        warning = f", which is {status}" if status in ("doubtful", "stale", "broken") else ""
        return FloorUsed(
            classifier=name,
            source="stored",
            floor=stored.value,
            by_label=stored.by_label,
            status=status,
            summary=f"{name}: the stored {stored.name}{warning}",
        )


_Attempt = tuple[Case, Agent]


def check(
    store: Store,
    suite: Suite | Path | str,
    *,
    cases: Sequence[str] | None = None,
    baseline: Path | str | None = None,
    save_baseline: Path | str | None = None,
    junit: Path | str | None = None,
    min_pass_rate: float | str | None = None,
    only_regressions: bool = False,
    encoding: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> SuiteReport:
    """Run a suite or a suite file, and store its answers. `cases` picks some by name.

    A fault in the suite raises `InputError` before any task or model is called.
    """
    suite = suite if isinstance(suite, Suite) else read_suite(suite, encoding)
    suite = _as_of_today(store, suite)
    chosen = [_ready(store, case) for case in _chosen(suite, cases)]
    if save_baseline and len(chosen) < len(suite.cases):
        raise InputError("A baseline covers the whole suite. Save it without picking cases.")
    before = read_baseline(Path(baseline), suite) if baseline else None
    least = suite.min_pass_rate if min_pass_rate is None else parse_share(min_pass_rate, "a pass rate")
    if only_regressions:
        check_comparable(before, suite, chosen)
    if junit:
        check_target(store, Path(junit), map(Path, filter(None, [*suite.files, baseline, save_baseline])))
    if save_baseline:  # It may replace the baseline that was just read.
        check_target(store, Path(save_baseline), suite.files)
    recorder, floors = Recorder(store, suite), SuiteFloors(store, chosen)

    with open_asker(store, recorder.definitions, purpose="suite") as asker:
        recorder.answerers = [route and route.answerer for route in asker.routes]
        agents = [Agent(task, suite.folder or Path.cwd()) for task in suite.tasks]
        attempts = [(case, agent) for case in chosen for agent in agents for _ in range(suite.trials)]
        trials: dict[tuple[str, str], list[Trial]] = {}
        examiner = _Examiner(asker, recorder, floors)
        # Answers that were paid for are stored even after Ctrl-C.
        with closing(recorder), ExitStack() as stopping:
            pool = ThreadPoolExecutor(suite.concurrency)
            for agent in agents:
                stopping.callback(agent.stop)
            stopping.callback(pool.shutdown, wait=False, cancel_futures=True)
            stopping.callback(asker.stop)
            # One at a time stays in the caller's thread, where a debugger works.
            finished = (map if suite.concurrency == 1 else pool.map)(examiner.trial, attempts)
            for done, ((case, agent), trial) in enumerate(zip(attempts, finished, strict=True), 1):
                trials.setdefault((case.name, agent.task.name), []).append(trial)
                recorder.add(case, agent.task, trial)
                if progress:
                    progress(done, len(attempts))

    results = [
        CaseResult(
            case=case.name,
            task=task.name,
            identity=case.identity,
            prompt=case.rendered_prompt,
            trials=trials[case.name, task.name],
        )
        for case in chosen
        for task in suite.tasks
    ]
    if before:
        results = [result.but(change=before.change_of(result)) for result in results]
    removed = before.removed_from(suite) if before else []
    report = SuiteReport(
        suite=suite.name,
        dataset=recorder.dataset,
        cases=results,
        removed=removed,
        floors=floors.used(),
        min_pass_rate=least,
        only_regressions=only_regressions,
    )
    if junit:
        write_text(store, Path(junit), junit_xml(report))
    if save_baseline:
        write_text(store, Path(save_baseline), baseline_json(suite, results))
    return report


def _as_of_today(store: Store, suite: Suite) -> Suite:
    """Return the suite with each function's code and each cascade's stages as they are now."""

    def today(case: Case, definition: Definition) -> Definition:
        if case.messages and not definition.evidence:
            definition = definition.but(evidence=["messages"])
        return resolve(store, definition) if definition.is_composite else with_todays_code(store, definition)

    cases = [case.but(classifiers=[today(case, one) for one in case.classifiers]) for case in suite.cases]
    return suite.but(cases=cases)


def _chosen(suite: Suite, names: Sequence[str] | None) -> list[Case]:
    known = [case.name for case in suite.cases]
    wanted = [names] if isinstance(names, str) else names or known
    if unknown := [name for name in wanted if name not in known]:
        raise NotFoundError(f"{suite.name} has no case called {unknown[0]}. Its cases are {listed(known)}.")
    return [case for case in suite.cases if case.name in wanted]


def _ready(store: Store, case: Case) -> Case:
    """Return the case with today's failure modes filled in, which also checks that an expected one exists."""
    with faults_in(f"case {case.name!r}"):
        for definition in case.classifiers:
            refuse_known_keys(definition)
        return case.but(classifiers=[resolve(store, one) for one in case.classifiers])


class _Examiner:
    def __init__(self, asker: Asker, recorder: Recorder, floors: SuiteFloors) -> None:
        self._asker, self._recorder, self._floors = asker, recorder, floors
        self._refusal: Answer | None = None

    def trial(self, attempt: _Attempt) -> Trial:
        case, agent = attempt
        started = time.perf_counter()
        try:
            text = None if self._refusal else agent.answer(case)
        except TaskError as error:
            return Trial(answer=None, error=str(error), duration_ms=_since(started))
        answers = zip(case.classifiers, self._answers(case, text), strict=True)
        return Trial(
            answer=text,
            judgements=[_judged(*pair, self._floors) for pair in answers],
            duration_ms=_since(started),
        )

    def _answers(self, case: Case, text: str | None) -> list[Answer]:
        """Ask the case's classifiers about an answer. After a refused key or spent credit, nothing more is asked."""
        if self._refusal is None:
            try:
                trace = Trace(
                    id="case", input=case.rendered_prompt, output=text or None, messages=case.messages
                )
                return self._asker.ask(trace, self._recorder.places(case))
            except AccessError as error:
                self._refusal = Answer(error="not asked, since a connection was refused earlier")
                return [Answer(error=str(error))] * len(case.classifiers)
        return [self._refusal] * len(case.classifiers)


def _judged(definition: Definition, answer: Answer, floors: SuiteFloors) -> Judgement:
    floor, source = floors.of(definition, answer.choice)
    return Judgement(
        classifier=classifier_name(definition),
        kind=definition.kind,
        outcome=outcome_of(definition, answer, definition.expect, floor),
        expected=definition.expect,
        min_confidence=floor,
        floor_source=source,
        threshold=definition.threshold,
        score=score_of(definition, answer, definition.expect),
        answer=answer,
    )


def _since(started: float) -> float:
    return round((time.perf_counter() - started) * 1000, 1)
