"""Reading results a page at a time, and storing an engine's answers."""

import json
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from closecall.model.base import now
from closecall.model.classifiers import Version
from closecall.model.results import (
    ANSWERED_BY,
    SOURCE_CHOICE,
    Answer,
    ResultFilter,
    StoredResult,
    outcome_of,
    score_of,
)
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.data.traces import PREVIEW, key_list, keyed_rows
from closecall.store.engine.parts import count_of, first_rows
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.loading.labels import attach_waiting_labels
from closecall.store.selection import Selection, by_version, probability_at, select_results, sureness_column


def shown_results(
    selection: Selection, results: str, traces: str, gold: str, also: str = ""
) -> tuple[str, dict[str, Any]]:
    """Return a query for the fields of `Result`, and its values. The caller narrows the three sources."""
    versions = selection.versions
    values = dict(selection.values)
    for version in versions:
        own = {"key": version.key, "kind": version.kind, "names": version.distinct_labels}
        values |= {f"{name}_{version.id}": value for name, value in own.items()}

    def each(name: str) -> str:
        return by_version(versions, lambda version: f"${name}_{version.id}::TEXT")

    query = f"""
        SELECT t.id AS trace_id, r.trace_dataset AS dataset, r.trace_time AS timestamp, {each("key")} AS classifier,
               {by_version(versions, lambda version: str(version.number))} AS version, {each("kind")} AS kind,
               r.trial, r.model, chosen.name AS choice, wanted.name AS expected,
               {by_version(versions, _distribution)} AS probabilities, r.probability_source, r.confidence,
               r.min_confidence, r.score, r.reason, r.duration_ms, r.cost, r.error, r.outcome,
               {selection.low_confidence} AS low_confidence, r.turns_omitted, r.turns_cut, truth.name AS gold,
               {by_version(versions, _answerer)} AS answered_by,
               {by_version(versions, _source_choice)} AS source_choice {also}
        FROM {results} r JOIN {traces} t ON t.key = r.trace
        LEFT JOIN {gold} g ON g.trace = r.trace AND g.question = {each("question")}
        LEFT JOIN current_labels chosen ON chosen.id = r.choice
        LEFT JOIN current_labels wanted ON wanted.id = r.expected
        LEFT JOIN labels truth ON truth.id = g.label
    """
    return query, values


def _answerer(version: Version) -> str:
    is_cascade = version.definition and version.definition.cascade
    return f"(r.details ->> '{ANSWERED_BY}')" if is_cascade else "NULL::TEXT"


def _source_choice(version: Version) -> str:
    return f"(r.details ->> '{SOURCE_CHOICE}')" if version.outline.corrects else "NULL::TEXT"


def _distribution(version: Version) -> str:
    """Return SQL for a list of (label, probability), with merged labels added up and unreported ones left out."""
    pooled = "r.probabilities"
    if version.distinct_labels != version.labels:
        pooled = f"[{', '.join(probability_at(version, label) for label in version.distinct_labels)}]"
    pairs = f"list_zip($names_{version.id}::TEXT[], {pooled}, true)::STRUCT(key TEXT, value DOUBLE)[]"
    return f"list_filter({pairs}, lambda pair: pair.value IS NOT NULL)"


Order = Literal["stored", "newest", "least_sure", "most_sure"]


class Cursor(NamedTuple):
    """A result's place in the stored order."""

    trace: int
    version: int
    trial: int


class Answered(NamedTuple):
    trace_key: int
    answer: Answer
    trial: int = 0
    expected: str | None = None  # Overrides the definition's `expect` for this trace.
    is_picked: bool = False  # It was asked for because of another answer.


@cached_read
def count_results(sql: Sql, wanted: ResultFilter) -> int:
    selection = select_results(sql, wanted)
    return count_of(sql, selection.source(), **selection.values)


@cached_read
def list_results(
    sql: Sql, wanted: ResultFilter, limit: int, offset: int = 0, order: Order = "stored"
) -> list[StoredResult]:
    return page_of(sql, select_results(sql, wanted), limit, offset, order)


def page_of(sql: Sql, selection: Selection, limit: int, offset: int, order: Order) -> list[StoredResult]:
    sureness = sureness_column(selection.versions[0]) if len(selection.versions) == 1 else "r.confidence"
    by, direction = {
        "stored": ("r.trace", ""),
        "newest": ("r.trace_time", "DESC"),
        "least_sure": (sureness, "NULLS LAST"),
        "most_sure": (sureness, "DESC NULLS LAST"),
    }[order]
    places = f"SELECT r.trace, r.version, r.trial, {by} AS rank {selection.source()}"
    rows = first_rows(
        sql, places, f"rank {direction}, trace, version, trial", limit, offset, selection.values
    )
    return _fetch(sql, selection, [Cursor(*row[:3]) for row in rows])


@reads
def results_after(
    sql: Sql, wanted: ResultFilter, after: Cursor | None, limit: int
) -> tuple[list[StoredResult], Cursor | None]:
    """Return the next results in stored order, and the cursor to go on from if there may be more."""
    selection = select_results(sql, wanted)
    rows = sql.rows(
        f"""
        SELECT r.trace, r.version, r.trial {selection.source()}
          AND r.trace >= $trace AND (r.trace, r.version, r.trial) > ($trace, $version, $trial)
        ORDER BY ALL LIMIT {limit:d}
        """,
        **selection.values | (after or Cursor(0, 0, 0))._asdict(),
    )
    places = [Cursor(*row) for row in rows]
    return _fetch(sql, selection, places), places[-1] if len(places) == limit else None


@reads
def results_for_traces(sql: Sql, version: Version, keys: list[int]) -> list[StoredResult]:
    """Return a version's results for these traces, by trace and then trial."""
    places = sql.rows(
        f"SELECT trace, version, trial FROM results WHERE version = $id AND {key_list('trace', keys)} ORDER BY ALL",
        id=version.id,
    )
    return _fetch(sql, select_results(sql, ResultFilter(), [version]), [Cursor(*place) for place in places])


@reads
def stored_answers(sql: Sql, version: Version, keys: list[int]) -> list[Answered]:
    """Return a version's answers to these traces without its errors, by trace and then trial, under today's labels."""
    rows = sql.records(
        f"""
        SELECT trace, trial, name AS choice, {_distribution(version)} AS probabilities, confidence, score, reason,
               outcome = 'skipped' AS skipped, model, duration_ms, cost, turns_omitted, turns_cut,
               {_answerer(version)} AS {ANSWERED_BY}, {_source_choice(version)} AS {SOURCE_CHOICE}
        FROM results r LEFT JOIN current_labels ON id = choice
        WHERE version = {version.id:d} AND {key_list("trace", keys)} AND outcome <> 'error' ORDER BY trace, trial
        """,
        **{f"names_{version.id}": version.distinct_labels},
    )
    for row in rows:
        row["probabilities"] = {pair["key"]: pair["value"] for pair in row["probabilities"]}
        row["details"] = {name: value for name in (ANSWERED_BY, SOURCE_CHOICE) if (value := row.pop(name))}
    return [
        Answered(trace_key=row.pop("trace"), trial=row.pop("trial"), answer=Answer(**row)) for row in rows
    ]


def _fetch(sql: Sql, selection: Selection, places: list[Cursor]) -> list[StoredResult]:
    """Read the whole results at these cursors, so that text is read only for the rows of one page."""
    if not places:
        return []
    keys = list({place.trace for place in places})
    ids = list({place.version for place in places})
    # Apart from the query below, which has parameters and is therefore planned twice.
    previews = keyed_rows(f"key, id, {PREVIEW} AS preview", "traces", "key", keys)
    sql.run(f"CREATE OR REPLACE TEMP TABLE previews AS FROM {previews}")
    query, values = shown_results(
        selection,
        f"(FROM results WHERE {key_list('trace', keys)} AND {key_list('version', ids)})",
        "previews",
        f"(FROM gold WHERE {key_list('trace', keys)})",
        also=", r.trace AS trace_key, t.preview, r.version AS version_id",
    )
    found = {}
    for row in sql.records(query, **values):
        row["probabilities"] = {pair["key"]: pair["value"] for pair in row["probabilities"]}
        found[Cursor(row["trace_key"], row.pop("version_id"), row["trial"])] = row
    return [StoredResult(**found[place]) for place in places if place in found]


@writes
def add_answers(sql: Sql, version: Version, answers: list[Answered], run: int | None = None) -> int:
    """Store answers under the floor now in force, and say how many were stored.

    An answer replaces a stored error, and never a stored answer.
    """
    return add_each_versions_answers(sql, [(version, answers)], run)[0]


def add_each_versions_answers(
    sql: Sql, batches: list[tuple[Version, list[Answered]]], run: int | None
) -> list[int]:
    """Store several versions' answers, then attach waiting labels once, as that step is slow."""
    stored = [_insert_answers(sql, version, answers, run) if answers else 0 for version, answers in batches]
    if any(stored):
        attach_waiting_labels(sql)
    return stored


def result_row(version: Version, answered: Answered) -> dict[str, Any]:
    """Return an answer as a row of `results`, graded by the classifier's floor and expectation."""
    trace, answer, trial, expectation, is_picked = answered
    spelled = list(version.definition.labels) if version.definition else version.labels
    ids, shares = dict(zip(spelled, version.label_ids, strict=False)), dict(answer.probabilities)
    saved = version.classifier.definition or version.outline
    definition = version.outline.model_copy(update={"threshold": saved.threshold})
    expected = expectation if expectation is not None else saved.expect
    expected = expected if expected in ids else None
    chosen = None if answer.skipped or answer.error is not None else answer.choice
    floor = version.floor_for(chosen)
    return answer.model_dump(exclude={"skipped"}) | {
        "trace": trace,
        "trial": trial,
        "is_picked": is_picked,
        "choice": ids.get(chosen) if chosen is not None else None,
        "expected": ids.get(expected) if expected is not None else None,
        "top_probability": answer.probabilities.get(chosen) if chosen is not None else None,
        # Merged labels of an imported version repeat a name, whose share goes in its first place.
        "probabilities": [shares.pop(label, None) for label in spelled] if shares else None,
        "score": score_of(definition, answer, expected),
        "min_confidence": floor,
        "outcome": outcome_of(definition, answer, expected, floor),
        "details": json.dumps(answer.details) if answer.details else None,
    }


def _insert_answers(sql: Sql, version: Version, answers: list[Answered], run: int | None) -> int:
    in_force = version.model_copy(update={"classifier": find_classifier(sql, version.key)})
    rows = [result_row(in_force, one) for one in {(a.trace_key, a.trial): a for a in answers}.values()]
    keys = [answered.trace_key for answered in answers]
    these = f"version = $version AND trace BETWEEN {min(keys)} AND {max(keys)}"
    with sql.using(answers=pa.Table.from_pylist(rows)), sql.touching(keys):
        sql.run(
            f"""
            DELETE FROM results
            WHERE {these} AND outcome = 'error' AND (trace, trial) IN (SELECT trace, trial FROM answers)
            """,
            version=version.id,
        )
        stored: int = sql.value(
            f"""
            INSERT INTO results BY NAME
            SELECT answers.*, t.* EXCLUDE (trace), $version AS version, $run::INTEGER AS run, $now AS created_at
            FROM answers
            JOIN (FROM trace_copies WHERE trace BETWEEN {min(keys)} AND {max(keys)}) t USING (trace)
            ANTI JOIN (FROM results WHERE {these}) USING (trace, trial)
            """,
            version=version.id,
            run=run,
            now=now(),
        )
    return stored
