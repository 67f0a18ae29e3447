"""Carries out a run. Worker threads only call models; this thread claims work and stores answers."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from closecall.engines.failures import StoppedError
from closecall.model.errors import ClosecallError
from closecall.model.numbers import dollars
from closecall.model.results import Answer
from closecall.model.runs import Run, RunPlan, RunStatus
from closecall.model.traces import StoredTrace
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.results.stored import Answered
from closecall.store.runs.history import end_run, latest_model
from closecall.store.runs.work import claim, record_answers
from closecall.workflows.runs.asking import Asker
from closecall.workflows.runs.spending import Budget

# Enough work is queued that the workers never wait for the database.
_BACKLOG = 200
_SAVE_EVERY_SECONDS = 0.5
_SLOWEST_SAVE_SECONDS = 3
_GRACE_SECONDS = 5  # For calls that are under way, and so paid for, when the run is stopped.
MAX_FAILURES_IN_A_ROW = 100


@dataclass
class _Task:
    trace: StoredTrace
    trial: int
    places: list[int]  # Positions in the plan's versions.
    estimate: float = 0.0


class Runner:
    def __init__(
        self, store: Store, asker: Asker, plan: RunPlan, run: Run, on_progress: Callable[[Run], None] | None
    ) -> None:
        self._store, self._asker, self._plan, self._run = store, asker, plan, run
        self._on_progress = on_progress
        self._budget = Budget(plan.request.max_cost) if plan.request.max_cost else None
        self._keys = deque(plan.pending.keys)
        self._claim_at = 0.0
        self._ready: deque[_Task] = deque()
        self._queue: SimpleQueue[_Task | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[_Task, list[Answer] | Exception]] = SimpleQueue()
        self._under_way = 0
        self._trials_left: Counter[int] = Counter()
        self._unsaved: dict[int, list[Answered]] = {}
        self._save_at = time.monotonic() + _SAVE_EVERY_SECONDS
        self._failures_in_a_row = 0
        self._ending: tuple[RunStatus, str | None] | None = None
        self._models = [dict.fromkeys(filter(None, [latest_model(store, v.id)])) for v in plan.versions]

    def work(self, interrupt: threading.Event | None = None) -> Run:
        """Whatever ends it, the answers so far are stored. Errors that end it are raised again."""
        for _ in range(self._asker.concurrency):
            threading.Thread(target=self._serve, name="closecall-ask", daemon=True).start()
        try:
            while self._ending is None:
                self._step()
                if interrupt and interrupt.is_set():
                    self._ending = self._ending or ("interrupted", None)
        except BaseException as error:
            with suppress(ClosecallError):  # The first error says more.
                self._wind_up(*_ending_for(error))
            raise
        return self._wind_up(*self._ending)

    def _serve(self) -> None:
        while task := self._queue.get():
            try:
                self._replies.put((task, self._asker.ask(task.trace, task.places)))
            except Exception as error:
                self._replies.put((task, error))

    def _step(self) -> None:
        if self._keys and len(self._ready) + self._under_way < _BACKLOG and time.monotonic() > self._claim_at:
            self._claim()
        self._dispatch()
        if not self._under_way and (self._ready or not self._keys):
            capped = f"It stopped at its spending cap of {dollars(self._plan.request.max_cost)}."
            self._ending = ("capped", capped) if self._ready else ("finished", None)
            return
        self._collect()
        if time.monotonic() > self._save_at:
            self._save()

    def _claim(self) -> None:
        request, ids = self._plan.request, [version.id for version in self._plan.versions]
        keys = [self._keys.popleft() for _ in range(min(len(self._keys), _BACKLOG // request.trials))]
        with self._store.hold():
            questions, busy = claim(self._store, self._run.id, request, ids, keys)
            traces = {t.key: t for t in get_traces(self._store, list({q.trace for q in questions}))}
        # They come round again, in case the other run never answers them.
        self._keys.extend(busy)
        if len(busy) == len(keys):
            self._claim_at = time.monotonic() + _SAVE_EVERY_SECONDS
        for key, trial, versions in questions:
            if key in traces:
                self._ready.append(_Task(traces[key], trial, sorted(map(ids.index, versions))))
                self._trials_left[key] += 1

    def _dispatch(self) -> None:
        while self._ready:
            task = self._ready[0]
            if self._budget:
                task.estimate = task.estimate or self._asker.estimate(task.trace, task.places).cost or 0.0
                if not self._budget.reserve(task.estimate, alone=not self._under_way):
                    return
            self._queue.put(self._ready.popleft())
            self._under_way += 1

    def _collect(self) -> None:
        with suppress(Empty):
            self._take(*self._replies.get(timeout=0.05))
            while True:
                self._take(*self._replies.get_nowait())

    def _take(self, task: _Task, reply: list[Answer] | Exception) -> None:
        self._under_way -= 1
        if isinstance(reply, StoppedError):
            return
        if isinstance(reply, Exception):
            raise reply
        self._trials_left[task.trace.key] -= 1
        for place, answer in zip(task.places, reply, strict=True):
            self._unsaved.setdefault(place, []).append(Answered(task.trace.key, answer, task.trial))
            if answer.model:
                self._models[place][answer.model] = None
        if self._budget:
            self._budget.settle(task.estimate, reply)
        # An answer with a model came from one, and one without a duration never called it.
        if any(answer.model for answer in reply):
            self._failures_in_a_row = 0
        elif any(answer.duration_ms is not None for answer in reply):
            self._failures_in_a_row += 1
        if self._failures_in_a_row == MAX_FAILURES_IN_A_ROW and self._ending is None:
            self._ending = (
                "failed",
                f"{MAX_FAILURES_IN_A_ROW} calls in a row failed. The last: {reply[0].error}",
            )

    def _save(self) -> None:
        batches = [(self._plan.versions[place], answers) for place, answers in self._unsaved.items()]
        settled = [key for key, left in self._trials_left.items() if not left]
        started = time.monotonic()
        self._run, cancelled = record_answers(self._store, self._run.id, batches, settled)
        self._unsaved = {}
        self._trials_left = +self._trials_left
        # Saving holds the file, so on a slow machine it is done less often and other commands get their turn.
        took = time.monotonic() - started
        self._save_at = time.monotonic() + min(max(_SAVE_EVERY_SECONDS, 2 * took), _SLOWEST_SAVE_SECONDS)
        if cancelled and self._ending is None:
            self._ending = ("cancelled", None)
        if self._on_progress:
            self._on_progress(self._run)

    def _wind_up(self, status: RunStatus, message: str | None) -> Run:
        self._asker.stop()
        for _ in range(self._asker.concurrency):
            self._queue.put(None)
        deadline = time.monotonic() + _GRACE_SECONDS
        with suppress(KeyboardInterrupt):  # A second Ctrl-C stops the waiting, and still saves.
            while self._under_way and time.monotonic() < deadline:
                with suppress(Exception):  # The run is over; this trace is simply left for the next.
                    self._collect()
        with self._store.hold():
            self._save()
            return end_run(self._store, self._run.id, status, message, self._model_changes())

    def _model_changes(self) -> list[str]:
        return [
            f"The model behind {version.ref} changed from {' to '.join(models)}. "
            "A floor chosen on the earlier model may not hold."
            for version, models in zip(self._plan.versions, self._models, strict=True)
            if len(models) > 1
        ]


def _ending_for(error: BaseException) -> tuple[RunStatus, str | None]:
    if isinstance(error, ClosecallError):
        return "failed", str(error)
    if isinstance(error, Exception):
        return "failed", f"It stopped on an unexpected {type(error).__name__}."
    return "interrupted", None
