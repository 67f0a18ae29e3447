"""Carries out a run. Worker threads only call models; this thread claims work and stores answers.

It checks in with the database a few times a second. Each check-in allows one more second of sending, so a run
that cannot store its answers, or has not heard of a pause or a deletion, soon sends nothing.
"""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple

from closecall.engines.failures import StoppedError
from closecall.model.classifiers import picked_keys
from closecall.model.errors import ClosecallError, NotFoundError
from closecall.model.results import ANSWERED_BY, Answer, sureness_of
from closecall.model.runs import Run, RunPlan, RunStatus
from closecall.model.traces import StoredTrace
from closecall.model.values import counted, dollars
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.results.stored import Answered
from closecall.store.runs.history import end_run, latest_model
from closecall.store.runs.work import CheckIn, claim, count_reached_answers, record_answers
from closecall.workflows.runs.asking import WRONG_ROUTE, AnswersByPosition, Asker
from closecall.workflows.runs.connections import ENVIRONMENT

_log = logging.getLogger(__name__)

# Enough work is queued that the workers never wait for the database.
_BACKLOG = 200
_SAVE_EVERY_SECONDS = 0.35
_ALLOWED_SECONDS = 1.0
MAX_FAILURES_IN_A_ROW = 100


class _Task(NamedTuple):
    trace: StoredTrace
    trial: int
    positions: list[int]  # Positions in the plan's versions.
    known: AnswersByPosition


class _Reply(NamedTuple):
    task: _Task
    answers: dict[int, Answer]
    error: Exception | None  # What kept it from the rest.


class Runner:
    def __init__(
        self, store: Store, asker: Asker, plan: RunPlan, run: Run, on_progress: Callable[[Run], None] | None
    ) -> None:
        self._store, self._asker, self._plan, self._run = store, asker, plan, run
        self._on_progress = on_progress
        self._ledger = asker.ledger
        self._keys = deque(plan.pending.keys)
        self._others_are_busy = False
        self._queue: SimpleQueue[_Task | None] = SimpleQueue()
        self._replies: SimpleQueue[_Reply] = SimpleQueue()
        self._tasks_left: Counter[int] = Counter()  # By trace.
        self._deleted: set[int] = set()
        self._deleted_unclaimed = 0
        self._unsaved: dict[int, list[Answered]] = {}
        self._save_at = 0.0
        self._failures_in_a_row = 0
        self._errors: Counter[str] = Counter()
        self._failed: Counter[int] = Counter()  # By position.
        self._without_confidence: Counter[int] = Counter()
        # By position, how many answers each stage of a cascade gave, and what each answer cost.
        self._answered_by: dict[int, Counter[str]] = defaultdict(Counter)
        self._costs: dict[int, list[float | None]] = defaultdict(list)
        self._ending: tuple[RunStatus, str | None] | None = None
        self._error: BaseException | None = None
        self._abandons_calls = False
        self._versions = [*plan.versions, *asker.members]
        # The positions of the versions that are asked about a trace only because of another answer.
        later = picked_keys(self._versions)
        self._picked = {
            position
            for position, version in enumerate(self._versions)
            if plan.chosen is not None or (position >= len(plan.versions) and version.key in later)
        }
        self._has_cascades = any(version.asked.stages for version in plan.versions)
        self._models = [dict.fromkeys(filter(None, [latest_model(store, v.id)])) for v in self._versions]

    def work(self, interrupt: threading.Event | None = None) -> Run:
        """Run to the end, and store the calls under way whatever ends it. An error that ends it is raised."""
        self._ledger.run = self._run.id
        self._ledger.allow(0)
        for _ in range(self._asker.concurrency):
            threading.Thread(target=self._serve, name="closecall-ask", daemon=True).start()
        while (self._tasks_left.total() or (self._keys and not self._ending)) and not self._abandons_calls:
            try:
                if interrupt and interrupt.is_set():
                    self._end("interrupted", finish_begun=True)
                self._step()
            except BaseException as error:
                # After a second Ctrl-C, or when storing fails again, waiting would keep nothing more.
                self._abandons_calls = self._ending is not None
                self._fail(error)
        try:
            ended = self._finish()
        except ClosecallError:
            if self._error is None:  # Or the first error says more.
                raise
        if self._error:
            raise self._error
        return ended

    def _serve(self) -> None:
        while task := self._queue.get():
            self._replies.put(self._ask(task))

    def _ask(self, task: _Task) -> _Reply:
        answers = {}
        try:
            for position, answer in self._asker.each_answer(
                task.trace, task.positions, lambda: task.trace.key not in self._deleted, task.known
            ):
                answers[position] = answer
        except Exception as error:
            return _Reply(task, answers, error)
        return _Reply(task, answers, None)

    def _step(self) -> None:
        running_dry = self._wants_work(self._asker.concurrency) and not self._others_are_busy
        if running_dry or time.monotonic() > self._save_at:
            self._check_in()
        self._collect(0.05)

    def _wants_work(self, backlog: int) -> bool:
        return bool(self._keys) and not self._ending and self._tasks_left.total() < backlog

    def _check_in(self) -> None:
        started = time.monotonic()
        with self._store.hold():
            self._save()
            if self._wants_work(_BACKLOG):
                self._claim()
        # After a long wait for the database, what came in meanwhile is stored before more is sent.
        if time.monotonic() - started < _ALLOWED_SECONDS or self._replies.empty():
            self._ledger.allow(_ALLOWED_SECONDS)
            self._save_at = time.monotonic() + _SAVE_EVERY_SECONDS
        if self._on_progress:
            self._on_progress(self._run)

    def _claim(self) -> None:
        request, ids = self._plan.request, [version.id for version in self._plan.versions]
        keys = [self._keys.popleft() for _ in range(min(len(self._keys), max(_BACKLOG // request.trials, 1)))]
        members = [member.id for member in self._asker.members]
        questions, busy, gone = claim(self._store, self._run.id, request, ids, keys, members)
        traces = {t.key: t for t in get_traces(self._store, list({q.trace for q in questions}))}
        stored = self._asker.stored_answers(list(traces))
        self._deleted_unclaimed += gone
        # They come round again, in case the other run never answers them.
        self._keys.extend(busy)
        self._others_are_busy = bool(busy) and not questions
        for key, trial, versions in questions:
            if key in traces:
                self._tasks_left[key] += 1
                self._queue.put(
                    _Task(traces[key], trial, sorted(map(ids.index, versions)), stored.get((key, trial), {}))
                )

    def _collect(self, seconds: float = 0) -> None:
        with suppress(Empty):
            self._take(self._replies.get(timeout=seconds))
            while True:
                self._take(self._replies.get_nowait())

    def _take(self, reply: _Reply) -> None:
        task, answers = reply.task, reply.answers.values()
        self._tasks_left[task.trace.key] -= 1
        for position, answer in reply.answers.items():
            self._unsaved.setdefault(position, []).append(
                Answered(task.trace.key, answer, task.trial, is_picked=position in self._picked)
            )
            if answer.model:
                self._models[position][answer.model] = None
            if answer.error is None and self._has_cascades:
                self._costs[position].append(answer.cost)
                self._answered_by[position][answer.details.get(ANSWERED_BY, "")] += 1
            if answer.error is not None:
                self._errors[answer.error] += 1
                self._failed[position] += 1
            elif not answer.skipped and sureness_of(self._versions[position].kind, answer) is None:
                self._without_confidence[position] += 1
        # An answer with a model came from one, and one without a duration never called it.
        if any(answer.model for answer in answers):
            self._failures_in_a_row = 0
        elif failed := [answer for answer in answers if answer.duration_ms is not None]:
            self._failures_in_a_row += 1
            if self._failures_in_a_row == MAX_FAILURES_IN_A_ROW:
                self._end(
                    "failed", f"{MAX_FAILURES_IN_A_ROW} calls in a row failed. The last: {failed[0].error}"
                )
        if self._ledger.is_capped:
            self._end(
                "capped", f"The run stopped at its spending cap of {dollars(self._plan.request.max_cost)}."
            )
        if reply.error and not isinstance(reply.error, StoppedError):
            self._fail(reply.error)

    def _save(self) -> None:
        self._collect()
        routes = filter(None, self._asker.routes)
        with self._asker.journal.handing_over() as calls:
            progress = CheckIn(
                calls=calls,
                answers=[(self._versions[position], answers) for position, answers in self._unsaved.items()],
                finished=[key for key, left in self._tasks_left.items() if not left],
                connections=list({route.connection.name for route in routes} - {ENVIRONMENT}),
                waiting=self._why_waiting(),
            )
            orders = record_answers(self._store, self._run.id, progress)
        self._unsaved, self._tasks_left = {}, +self._tasks_left
        self._deleted |= self._tasks_left.keys() - set(orders.claimed)
        self._run = orders.run or self._run
        if orders.halt:
            self._end(*orders.halt)
        if orders.cancels:
            self._end("cancelled", finish_begun=True)
        self._abandons_calls |= orders.cancels > 1

    def _why_waiting(self) -> str | None:
        if self._ending and self._ledger.under_way:
            calls = counted(self._ledger.under_way, "call")
            return f"Stopping. It waits for {calls} under way, to keep what is paid for."
        return self._asker.waiting

    def _end(self, status: RunStatus, message: str | None = None, finish_begun: bool = False) -> None:
        self._ending = self._ending or (status, message)
        self._ledger.stop(finish_begun)

    def _fail(self, error: BaseException) -> None:
        if self._ending is None:
            self._error = error
        if isinstance(error, ClosecallError):
            self._end("failed", str(error))
        elif isinstance(error, Exception):
            self._end("failed", f"The run stopped on an unexpected {type(error).__name__}.")
        else:
            self._end("interrupted")

    def _finish(self) -> Run:
        self._ledger.stop()
        for _ in range(self._asker.concurrency):
            self._queue.put(None)
        with self._store.hold():
            self._save()
            self._asker.journal.close()
            if self._run.id > 0:
                count_reached_answers(self._store, self._plan.request, [one.id for one in self._versions])
            status, message = self._ending or ("finished", None)
            # A live pass may be of one trace, so there the deployment's latest results speak instead.
            if status == "finished" and self._run.errors and not self._run.answered and self._run.id > 0:
                status, message = "failed", f"Every call failed. {self._errors.most_common(1)[0][0]}"
            try:
                message = message or " ".join(self._savings()) or None
                run = end_run(self._store, self._run.id, status, message, self._notes())
            except NotFoundError:
                raise NotFoundError("The run stopped, since its classifier was deleted.") from None
            if status != "finished" or run.id > 0:  # A live pass ends every few seconds.
                _log.info("Run %s is %s: %s answered, %s errors.", run.id, status, run.answered, run.errors)
            return run

    def _savings(self) -> Iterator[str]:
        """Say how many traces each cascade kept from its last classifier, and what that saved."""
        positions = {version.ref: position for position, version in enumerate(self._versions)}
        for position, version in enumerate(self._plan.versions):
            if not version.asked.stages or not (total := self._answered_by[position].total()):
                continue
            last = version.asked.stages[-1].ref
            spared = total - self._answered_by[position][last]
            yield f"{version.key} answered {spared:,} of {counted(total, 'trace')} without asking {last}."
            dear, own = self._costs[positions.get(last, -1)], self._costs[position]
            if dear and None not in dear and None not in own:
                alone, cost = total * sum(filter(None, dear)) / len(dear), sum(filter(None, own))
                yield f"Its answers cost {dollars(cost)}. Asking only {last} would have cost about {dollars(alone)}."

    def _notes(self) -> list[str]:
        versions = self._versions
        notes = [
            f"The model behind {version.ref} changed from {' to '.join(models)}. "
            "A floor chosen on the earlier model may not hold."
            for version, models in zip(versions, self._models, strict=True)
            if len(models) > 1
        ]
        notes += [
            f"{versions[position].ref} got no confidence for {counted(count, 'answer')}, since the model gave no "
            "probabilities. No floor can accept those. Use a decision model, or a chat model that gives logprobs."
            for position, count in self._without_confidence.items()
        ]
        notes += [
            f"{member.ref} failed on {counted(self._failed[position], 'trace')} of the cascade. Its results say why."
            for position, member in enumerate(self._asker.members, len(self._plan.versions))
            if self._failed[position]
        ]
        if self._errors and not self._run.answered and all(map(WRONG_ROUTE.match, self._errors)):
            untested = {r.connection.name for r in self._asker.routes if r and not r.connection.api}
            notes += [
                f"Test connection {name}, which finds the route that its model answers on."
                for name in sorted(untested - {ENVIRONMENT})
            ]
        if deleted := len(self._deleted) + self._deleted_unclaimed:
            notes.append(f"Deleted or changed during the run, and left out: {counted(deleted, 'trace')}.")
        return notes
