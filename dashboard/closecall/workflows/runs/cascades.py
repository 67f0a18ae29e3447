"""A cascade asks its classifiers in turn, and stops at the first whose answer meets its floor."""

from collections import Counter
from collections.abc import Sequence

from closecall.model.classifiers import Floor, Version, parse_reference
from closecall.model.decide import LAST_STAGE_MODEL
from closecall.model.definitions import Definition
from closecall.model.results import ANSWERED_BY, Answer
from closecall.store.classifiers.catalog import find_version, floor_history, floors_without_status
from closecall.store.engine.sql import Store
from closecall.workflows.runs.versions import as_first_answered, versions_to_run


def member_of(store: Store, ref: str) -> Version:
    """Return a stage's or a source's version. An imported one cannot be asked, so it has no definition."""
    version = find_version(store, ref)
    if version.definition and version.classifier.definition:
        return as_first_answered(store, versions_to_run(store, [ref])[0])
    return version.but(definition=None)


def share_passed_on(floor: Floor | None) -> float:
    """Estimate the share of traces that a stage passes on. Without a proof that stands it is 1, to be safe."""
    coverage = floor.evidence.get("coverage") if floor and floor.status in ("proven", "doubtful") else None
    return 1.0 - (coverage or 0.0)


def combine_answers(cascade: Definition, answers: Sequence[Answer]) -> Answer:
    """Return the last stage's answer with every stage's cost and time, and the whole chain as its model."""
    last, ref = answers[-1], cascade.stages[len(answers) - 1].ref
    if last.choice is not None and last.choice not in cascade.labels:
        last = Answer(error=f"Its label {last.choice} is newer than this version of the cascade.")
    is_last_stage = len(answers) == len(cascade.stages) and last.model
    costs = [answer.cost for answer in answers if answer.error is None]
    durations = [answer.duration_ms for answer in answers if answer.duration_ms is not None]
    return last.but(
        error=last.error and f"{ref}: {last.error}",
        model=None if last.error else " then ".join(stage.ref for stage in cascade.stages),
        cost=None if None in costs or not costs else sum(filter(None, costs)),
        duration_ms=sum(durations) if durations else None,
        details=(
            last.details | {ANSWERED_BY: ref} | ({LAST_STAGE_MODEL: last.model} if is_last_stage else {})
        ),
    )


def stage_floors(store: Store, cascade: Definition) -> dict[str, Floor | None]:
    """Return, by KEY@2, the record of the floor that each stage was published with, which holds its status."""
    if floors_without_status(store):
        from closecall.workflows.floors.upgrading import finish_upgrade  # The statistics load on first use.

        finish_upgrade(store)
    return {
        stage.ref: next(
            (
                floor
                for floor in floor_history(store, parse_reference(stage.ref).key)
                if (floor.ref, floor.value) == (stage.ref, stage.floor)
                and Counter(floor.by_label.values()) == Counter(stage.by_label.values())
            ),
            None,
        )
        for stage in cascade.stages[:-1]
    }


def floor_warnings(store: Store, cascade: Definition) -> list[str]:
    warnings = []
    for ref, floor in stage_floors(store, cascade).items() if cascade.stages else []:
        status = floor.status if floor else "gone"
        if status not in ("proven", "by_hand"):
            outcome = (
                "Check that floor."
                if status == "doubtful"
                else "Until it has a new floor, its traces go to the next classifier."
            )
            warnings.append(f"{cascade.key} rests on the floor of {ref}, which is {status}. {outcome}")
    return warnings
