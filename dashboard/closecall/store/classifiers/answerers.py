"""One version, one model: a version is bound to what first answers it."""

from closecall.model.base import now
from closecall.model.classifiers import Version
from closecall.model.connections import Answerer, is_jev
from closecall.store.classifiers.catalog import list_versions, mark_saved
from closecall.store.engine.sql import Sql, reads, writes


@reads
def may_answer(sql: Sql, version: int, answerer: Answerer) -> bool:
    """Whether this model's answers can join the version's. Errors alone bind a version to no model."""
    bound = sql.value("SELECT answerer FROM versions WHERE id = $id", id=version)
    if bound and Answerer.model_validate_json(bound).is_same(answerer):
        return True
    answers, model = sql.rows(
        "SELECT count(*), arg_max(model, created_at) FROM results WHERE version = $id AND outcome <> 'error'",
        id=version,
    )[0]
    if bound:
        return not answers and not sql.value(
            "SELECT count(*) FROM run_claims WHERE version = $id", id=version
        )
    # With answers but no record of where they came from, only a change to or from Jev can be told.
    return model is None or is_jev(model) == is_jev(answerer.model)


@writes
def bind(sql: Sql, version: Version, answerer: Answerer) -> Version:
    """Return the version under which to store this model's answers: this one, or another that asks the same."""
    versions = list_versions(sql, version.key)
    twins = [one for one in reversed(versions) if one.asks_the_same(version.asked, version.details)]
    answered_before = [one.id for one in twins if one.answerer and one.answerer.is_same(answerer)]
    # A version with no answers can take another model, unless production is set to ask it.
    free = [
        one.id for one in twins if one.id == version.id or (one is versions[-1] and not one.in_production)
    ]
    candidates = [version.id] if version.id in answered_before else [*answered_before, *free]
    chosen = next((one for one in candidates if may_answer(sql, one, answerer)), None) or sql.value(
        """
        INSERT INTO versions BY NAME
        SELECT * EXCLUDE (id, saved_at) REPLACE ($number AS number, $definition AS definition, $now AS created_at)
        FROM versions WHERE id = $id RETURNING id
        """,
        id=version.id,
        number=versions[-1].number + 1,
        definition=version.asked.model_dump_json(exclude_defaults=True),
        now=now(),
    )
    sql.run("UPDATE versions SET answerer = $text WHERE id = $id", id=chosen, text=answerer.model_dump_json())
    bound = next(one for one in list_versions(sql, version.key) if one.id == chosen)
    if chosen != version.id:
        mark_saved(sql, bound)
    return bound.but(definition=version.definition)
