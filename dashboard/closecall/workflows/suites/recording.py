"""Puts a check's answers in the dashboard: a dataset for the suite, and a classifier for each name in it."""

import hashlib
import secrets
from collections import Counter

from closecall.model.base import now
from closecall.model.connections import Answerer
from closecall.model.definitions import MAX_NAME_LENGTH, Definition, key_from
from closecall.model.imports import TRACE_ROWS, trace_rows
from closecall.model.suites import Case, Suite, Task, Trial, classifier_name
from closecall.model.traces import Trace
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Store
from closecall.store.suites import Judged, record_check

# These say how a case is graded, not what is asked, so cases that differ in them share a classifier.
_UNGRADED = {"expect": None, "min_confidence": None, "threshold": None}
_LONGEST_KEY = 80


class Recorder:
    def __init__(self, store: Store, suite: Suite) -> None:
        self.dataset = f"suite_{key_from(suite.name)}"
        self.definitions: list[Definition] = []
        self.answerers: list[Answerer | None] = []  # One for each definition, once they are known.
        self._store, self._suite = store, suite
        self._places = self._share_definitions()
        self._stamp = f"{now():%Y%m%dT%H%M%S}-{secrets.token_hex(2)}"
        self._traces: dict[tuple[str, str, str], Trace] = {}
        self._repeats: Counter[str] = Counter()
        self._judged: list[Judged] = []

    def places(self, case: Case) -> list[int]:
        """Return the positions of the case's classifiers in `definitions`."""
        return self._places[case.name]

    def add(self, case: Case, task: Task, trial: Trial) -> None:
        """Note one trial. Each different answer is a trace, and a repeated answer is another trial on its trace."""
        if trial.answer is None:
            return
        same = (case.name, task.name, trial.answer)
        if same not in self._traces:
            self._traces[same] = Trace(
                id=f"{case.name} / {task.name} / {self._stamp}-{len(self._traces) + 1}",
                dataset=self.dataset,
                timestamp=now(),
                input=case.rendered_prompt,
                output=trial.answer or None,
                messages=case.messages,
                metadata={
                    "suite": self._suite.name,
                    "case": case.name,
                    "task": task.name,
                    "check": self._stamp,
                },
            )
        trace_id = self._traces[same].id
        self._judged += [
            Judged(definition=place, trace_id=trace_id, trial=self._repeats[trace_id], judgement=judgement)
            for place, judgement in zip(self.places(case), trial.judgements, strict=True)
        ]
        self._repeats[trace_id] += 1

    def close(self) -> None:
        if not self._traces:
            return
        with Spool(TRACE_ROWS) as traces:
            traces.append(trace_rows(enumerate(self._traces.values(), 1)))
            record_check(self._store, traces, self.dataset, self.definitions, self.answerers, self._judged)

    def _share_definitions(self) -> dict[str, list[int]]:
        """Fill `definitions`, and return each case's positions in it.

        Where one name asks different things in different cases, each gets its case's name too.
        """
        variants: dict[str, dict[str, tuple[Case, Definition]]] = {}
        for case in self._suite.cases:
            for definition in case.classifiers:
                variants.setdefault(classifier_name(definition), {}).setdefault(
                    _asks(definition), (case, definition)
                )
        places = {}
        for name, own in variants.items():
            for asks, (case, definition) in own.items():
                places[name, asks] = len(self.definitions)
                self.definitions.append(
                    self._stored(definition, name if len(own) == 1 else f"{name}, {case.name}")
                )
        return {
            case.name: [places[classifier_name(one), _asks(one)] for one in case.classifiers]
            for case in self._suite.cases
        }

    def _stored(self, definition: Definition, name: str) -> Definition:
        title = f"{self._suite.name}: {name}"
        key = key_from(f"suite {title}")
        if len(key) > _LONGEST_KEY or not title.isascii() or any(key == one.key for one in self.definitions):
            key = f"{key[:_LONGEST_KEY]}_{hashlib.sha256(title.encode()).hexdigest()[:6]}"
        shown = {"evidence": definition.evidence or ["input", "output"]}
        options = {"options": {} if definition.taxonomy else definition.options}
        return definition.but(**_UNGRADED | shown | options | {"key": key, "name": title[:MAX_NAME_LENGTH]})


def _asks(definition: Definition) -> str:
    return definition.model_dump_json(exclude={"key", "name", *_UNGRADED})
