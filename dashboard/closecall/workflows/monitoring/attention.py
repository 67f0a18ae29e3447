"""Everything in a project that waits for a person, each with its next step."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from closecall.model.base import now
from closecall.model.classifiers import Floor, parse_reference
from closecall.model.errors import Remedy, Wording
from closecall.model.monitoring import Attention, FloorRule, Status
from closecall.model.values import counted
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.engine.sql import Store
from closecall.store.links import stored_links
from closecall.store.monitoring.alerts import list_alerts
from closecall.store.runs.deployments import list_deployments
from closecall.store.runs.history import list_runs
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.monitoring.alerts import from_other_models
from closecall.workflows.samples.watch import overdue_samples

_RUN_MATTERS_FOR = timedelta(days=1)

# The fields of an `Attention`, and its next step.
_Found = Iterator[tuple[dict[str, Any], Remedy]]


def project_status(store: Store, wording: Wording) -> Status:
    with store.hold():
        found = [*_of_classifiers(store), *_of_alerts(store), *_of_background_work(store)]
    return Status(
        attention=[Attention(**fields, next=f"{step.purpose}, {wording(step)}.") for fields, step in found]
    )


def _about(kind: str | None, key: str | None, what: str, why: str, id: int | None = None) -> dict[str, Any]:
    return {"kind": kind, "classifier": key, "what": what, "why": why[:1].upper() + why[1:], "id": id}


def _of_classifiers(store: Store) -> _Found:
    for classifier in list_classifiers(store):
        key = classifier.key
        if classifier.floor:
            yield from _of_floor(store, key, classifier.floor)
        for sample in overdue_samples(store, key)[:1]:
            why = "Until it is labelled, a break in the floor would go unseen."
            yield (
                _about("overdue", key, f"The watch's sample of {key} is overdue.", why, sample),
                Remedy("To label it", "samples next", str(sample)),
            )


def _of_floor(store: Store, key: str, stored: Floor) -> _Found:
    floor, sampling = (
        floor_in_force(store, key),
        Remedy("To start a sample of the traces to label next", "floor", key, "check"),
    )
    calibrating = Remedy("To choose a new floor", "calibrate", key)
    if floor.reason:
        what, why = re.split(r"[:.] ", floor.reason, maxsplit=1)
        kind = floor.status if floor.status in ("stale", "doubtful") else "broken"
        if floor.status == "broken" and not floor.agrees_with:
            why = f"It would let too many mistakes skip review: {why}"
        yield _about(kind, key, f"{key}: {what}.", why), calibrating if kind == "stale" else sampling
    elif floor.needs_check:
        why = "More than a month of traffic has come since anyone labelled answers that it accepts."
        yield _about("unchecked", key, f"The floor of {key} needs a check.", why), sampling
    if others := from_other_models(store, stored):
        why = f"The floor was not chosen on it, so {counted(others, 'trace')} went to review in the last day."
        yield _about("other_model", key, f"Another model is answering for {key}.", why), calibrating


def _of_alerts(store: Store) -> _Found:
    for alert in list_alerts(store):
        key = parse_reference(alert.rule.classifier).key
        # A rule on a floor or a sample would only repeat what is listed already.
        if alert.firing and alert.last_event and not isinstance(alert.rule, FloorRule):
            what, measured = alert.rule.headline(alert.last_event)
            yield (
                _about("firing", key, f"{what}.", f"{measured}.", alert.id),
                Remedy("To see the results", "results", key),
            )
        if alert.failure and not alert.paused:
            what = f"A message of alert {alert.id} was not delivered."
            yield (
                _about("undelivered", key, what, alert.failure, alert.id),
                Remedy("To try its webhook", "alerts test", str(alert.id)),
            )


def _of_background_work(store: Store) -> _Found:
    for live in list_deployments(store):
        if not live.paused and (why := live.problem or live.failure):
            what = f"{live.classifier} is not scoring new traces."
            # One that holds back says why and until when, and a test would pass while it is at its cap.
            step = (
                Remedy("To see its settings and spending", "live")
                if live.problem
                else Remedy("To try it", "test", live.classifier)
            )
            yield _about("live", live.classifier, what, why), step
    seen: set[str] = set()
    for run in list_runs(store):
        keys = [parse_reference(ref).key for ref in run.versions]
        key = next((key for key in keys if key not in seen), None)  # Those seen have a later run.
        is_recent = run.finished_at is None or now() - run.finished_at < _RUN_MATTERS_FOR
        if key and is_recent and run.status in ("interrupted", "failed"):
            why = run.message or f"It answered {run.answered:,} of {run.total:,}."
            yield (
                _about("run", key, f"Run {run.id} of {key} did not finish.", why, run.id),
                Remedy("To go on with it", "runs resume", str(run.id)),
            )
        seen.update(keys)
    for link in stored_links(store):
        if link.failed:
            yield (
                _about("link", None, f"The last pull from {link.name} failed.", link.outcome or ""),
                Remedy("To try again", "pull", link.name),
            )
