"""The floor in force: setting it by hand, telling when it is stale, and rechecking it on newer labels."""

from closecall.model.catalog import Version
from closecall.model.errors import InputError, Remedy
from closecall.model.floors import Recheck, RecheckStatus
from closecall.model.grading import Kept
from closecall.model.numbers import percent
from closecall.model.references import parse_reference
from closecall.stats.floors import FIRST_LEVEL
from closecall.stats.intervals import lower_bound, upper_bound
from closecall.store.classifiers.catalog import find_classifier, list_versions, set_floor
from closecall.store.engine.sql import Store
from closecall.store.floors.counts import count_kept
from closecall.workflows.floors.evidence import find_grading, stale_reason
from closecall.workflows.floors.goal import read_floor, read_max_error
from closecall.workflows.floors.wording import exact_percent, floor_origin


def set_floor_by_hand(store: Store, ref: str, written: float | str | None, model: str | None = None) -> None:
    """A floor with no promise. None clears the floor, which is not the same as 0."""
    floor = read_floor(written)
    key = parse_reference(ref).key
    with store.hold():
        if floor is None or not list_versions(store, key):
            set_floor(store, key, floor)
        else:
            grading, _ = find_grading(store, ref, model=model)
            set_floor(store, key, floor, "manual", grading.version.number, grading.model)


def why_stale(store: Store, version: Version) -> str | None:
    """Why the floor in force does not belong to this version and its latest model, if it does not."""
    return stale_reason(find_grading(store, version.ref)[0]) if version.classifier.floor else None


def describe_floor(store: Store, key: str) -> str:
    """The floor in force, where it came from, and whether it is stale."""
    with store.hold():
        floor = find_classifier(store, key).floor
        if floor is None:
            return f"{key} has no floor."
        versions = list_versions(store, key)
        stale = why_stale(store, versions[-1]) if versions else None
    return " ".join(filter(None, [f"{key} has a floor of {floor.value:g}, {floor_origin(floor)}.", stale]))


def recheck(
    store: Store, ref: str, max_error: float | str | None = None, dataset: str | None = None
) -> Recheck:
    """Test the stored floor on labels that played no part in choosing it."""
    with store.hold():
        grading, _ = find_grading(store, ref, dataset)
        version, floor = grading.version, grading.version.classifier.floor
        if floor is None:
            raise InputError(
                f"{version.key} has no floor to recheck.",
                Remedy("To choose one", command="calibrate", argument=version.key, option="apply"),
            )
        promised = floor.evidence.get("max_error") if max_error is None else max_error
        if promised is None:
            raise InputError(
                f"The floor of {version.key} was not calibrated, so it promises nothing.",
                Remedy("To say what to test", option="max_error", value="0.05"),
            )
        target = read_max_error(promised)
        stale = stale_reason(grading)
        # Labels helped to choose a floor only through the answers that it was calibrated on.
        since = floor.created_at if floor.source == "calibrated" and not stale else None
        kept = count_kept(store, grading, floor.value, since)
        # Corrections to the old labels can break a floor too, though old labels can never confirm it.
        if since and not _is_broken(kept, target):
            everything = count_kept(store, grading, floor.value)
            if _is_broken(everything, target):
                kept, since = everything, None
    status, summary = _judge(kept, floor.value, target, "newer" if since else "representative")
    return Recheck(
        classifier=version.key,
        version=version.number,
        model=grading.model,
        summary=summary,
        status=status,
        floor=floor.value,
        max_error=target,
        stale=stale,
        kept_labelled=kept.labelled,
        wrong=kept.wrong,
    )


def _is_broken(kept: Kept, target: float) -> bool:
    return lower_bound(kept.wrong, kept.labelled, FIRST_LEVEL) > target


def _judge(kept: Kept, floor: float, target: float, which: str) -> tuple[RecheckStatus, str]:
    if not kept.labelled:
        return "undecided", (
            f"There are no {which} labels at or above the floor of {floor:g}. "
            "Review a random sample of recent traces, then recheck."
        )
    seen = (
        f"by {which} labels, {kept.wrong:,} of {kept.labelled:,} accepted results are wrong "
        f"({percent(kept.wrong / kept.labelled)})"
    )
    limit = exact_percent(target)
    if _is_broken(kept, target):
        return "broken", f"The floor of {floor:g} is broken: {seen}, clearly above {limit}. Calibrate again."
    if upper_bound(kept.wrong, kept.labelled, FIRST_LEVEL) <= target:
        return "holds", f"The floor of {floor:g} holds: {seen}, clearly within {limit}."
    return "undecided", (
        f"The floor of {floor:g} is not shown to be broken: {seen}. "
        f"More labels would tell which side of {limit} it is on."
    )
