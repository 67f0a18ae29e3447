"""The last step of the migration to format 12, which takes statistics: each older floor gets a proof and a status."""

from closecall.model.classifiers import Floor
from closecall.model.samples import FrozenScope, GradingTarget, Scope, ScopePrefix
from closecall.stats.floors import percent_at
from closecall.store.classifiers.catalog import floors_without_status
from closecall.store.engine.sql import Store
from closecall.store.floors import records
from closecall.store.floors.counts import answered_datasets
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import LabelledSetChooser, version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.status import assess, proof_parts


def finish_upgrade(store: Store) -> None:
    """Work out, once, the status of each floor that has none. Until then such a floor accepts nothing."""
    for floor, is_in_force in floors_without_status(store):
        grading, evidence = records.floor_grading(store, floor), dict(floor.evidence)
        source = _proof_of(store, floor, grading) if grading and floor.is_calibrated else None
        if source and "proof" not in evidence:
            used = source.prefix_above(percent_at(floor.value))
            evidence |= {
                "proof": source.as_proof().model_dump(mode="json"),
                "scope": source.summarise(used).model_dump(mode="json"),
                "confidence": source.confidence,
                "kept_labelled": floor_tests.count_labels(source, used).labelled,
            }
        if is_in_force and grading and (reason := _why_it_was_stale(store, floor)):
            evidence["stale_since_upgrade"] = reason
        floor = floor.but(evidence=evidence)
        is_withdrawn = "withdrawn_by" in evidence
        records.complete_old_floor(
            store, floor, proof_parts(floor, source) if source and not is_withdrawn else []
        )
        assessment, breaks = assess(store, floor)
        records.save_assessment(store, floor, assessment, breaks if is_in_force else [])


def _why_it_was_stale(store: Store, floor: Floor) -> str | None:
    """Production used to follow the newest version. An upgrade must not move it back to an older one unasked."""
    newest, _ = version_grading(store, floor.classifier, FrozenScope())
    if newest.versions[0].number == floor.version:
        return None
    return (
        f"{newest.versions[0].ref} had taken the place of {floor.ref} when the database was upgraded. "
        f"To go back to {floor.ref}, restore floor {floor.id}."
    )


def _proof_of(store: Store, floor: Floor, grading: GradingTarget) -> LabelledSet | None:
    """Format 10 stored no scope, so such a floor stands if the traces that were there then prove it today."""
    if "proof" in floor.evidence:
        stored = ScopePrefix(**floor.evidence["proof"])
        return LabelledSet(store, grading, stored.bounds, stored.test, stored.end_rank)
    dataset = floor.evidence.get("dataset")
    if dataset and dataset not in answered_datasets(store, grading.versions[0]):
        return None
    asked = FrozenScope.of(Scope(dataset=dataset)).but(last_key=records.last_key_at(store, floor.created_at))
    choice = LabelledSetChooser(store, grading, asked).choose(
        floor_tests.most_confident_prefix, most=3, proof=True
    )
    percent, target = percent_at(floor.value), floor.target or 0
    return next((one for one in choice.usable if floor_tests.passes_at(one, percent, target)), None)
