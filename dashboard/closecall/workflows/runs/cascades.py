"""A cascade asks its classifiers in turn, and stops at the first whose answer meets its floor."""

from collections.abc import Sequence

from closecall.model.classifiers import Version, floor_at
from closecall.model.definitions import Definition, Stage
from closecall.model.floors import FloorInForce
from closecall.model.results import ANSWERED_BY, Answer, meets
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.sql import Store
from closecall.workflows.runs.versions import versions_to_run


def member_of(store: Store, stage: Stage) -> Version:
    """Return a stage's version. An imported or recorded one cannot be asked, so it has no definition."""
    version = find_version(store, stage.ref)
    if version.definition and version.classifier.definition:
        return versions_to_run(store, [stage.ref])[0]
    return version.model_copy(update={"definition": None})


def accepts(cascade: Definition, stage: Stage, answer: Answer) -> bool:
    return stage.floor is None or meets(
        cascade.kind, answer, floor_at(stage.floor, stage.by_label, answer.choice)
    )


def share_passed_on(member: Version) -> float:
    """Estimate the share of traces below a member's floor. Without a proof it is 1, to be safe."""
    floor = member.classifier.floor
    return 1.0 - ((floor and floor.evidence.get("coverage")) or 0.0)


def combine_answers(cascade: Definition, answers: Sequence[Answer]) -> Answer:
    """Return the last stage's answer with every stage's cost and time, and the whole chain as its model."""
    last, ref = answers[-1], cascade.stages[len(answers) - 1].ref
    if last.choice is not None and last.choice not in cascade.labels:
        last = Answer(error=f"Its label {last.choice} is newer than this version of the cascade.")
    costs = [answer.cost for answer in answers if answer.error is None]
    durations = [answer.duration_ms for answer in answers if answer.duration_ms is not None]
    return last.model_copy(
        update={
            "error": last.error and f"{ref}: {last.error}",
            "model": None if last.error else " then ".join(stage.ref for stage in cascade.stages),
            "cost": None if None in costs or not costs else sum(filter(None, costs)),
            "duration_ms": sum(durations) if durations else None,
            "details": last.details | {ANSWERED_BY: ref},
        }
    )


def broken_stages(store: Store, cascade: Definition) -> set[str]:
    """Return the stages whose floor is broken. They accept nothing, and pass every trace on."""
    return {ref for ref, floor in _floors(store, cascade).items() if floor.status == "broken"}


def floor_warnings(store: Store, cascade: Definition) -> list[str]:
    return [
        f"{cascade.key} rests on the floor of {one.classifier}. {one.reason}"
        + " Until it has a new one, every trace is passed on." * (one.status == "broken")
        for one in _floors(store, cascade).values()
        if one.reason
    ]


def _floors(store: Store, cascade: Definition) -> dict[str, FloorInForce]:
    if not cascade.stages:
        return {}
    from closecall.workflows.floors.in_force import floor_in_force  # The statistics load on first use.

    return {stage.ref: floor_in_force(store, stage.ref) for stage in cascade.stages[:-1]}
