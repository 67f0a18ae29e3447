"""Built-in runs, trainings and learning, which go on in this process after the page that began them is left."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from closecall.model.base import Model
from closecall.model.errors import ClosecallError
from closecall.store.engine.sql import Store

_log = logging.getLogger(__name__)
_starting = threading.Lock()


@dataclass
class Job:
    doing: str
    done: int = 0
    total: int = 0
    cancelled: bool = False
    outcome: Model | ClosecallError | None = None  # None while it goes on.

    def advance(self, done: int, total: int | None) -> None:
        if self.cancelled:
            raise ClosecallError(f"{self.doing} was cancelled. Any answers so far are kept.")
        self.done, self.total = done, total or 0


_jobs: dict[tuple[Path, str], Job] = {}


def latest_job(store: Store, key: str) -> Job | None:
    return _jobs.get((store.path, key))


def start_job(store: Store, key: str, doing: str, work: Callable[..., Model]) -> None:
    """Start `work(progress=...)` on a thread, unless work under that key goes on already."""
    with _starting:
        if (earlier := latest_job(store, key)) and earlier.outcome is None:
            return
        job = _jobs[store.path, key] = Job(doing)
    threading.Thread(target=_work, args=(job, work), name="closecall-builtin", daemon=True).start()


def _work(job: Job, work: Callable[..., Model]) -> None:
    try:
        job.outcome = work(progress=job.advance)
    except ClosecallError as error:
        job.outcome = error.with_traceback(None)
    except Exception:
        _log.exception("Work in the background stopped unexpectedly.")
        job.outcome = ClosecallError(f"{job.doing} stopped unexpectedly. The server's log says why.")
