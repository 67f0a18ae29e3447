"""Results as pages and exports show them: with names for ids, and a label on each probability."""

from typing import Any

from closecall.model.catalog import Version
from closecall.model.results import ANSWERED_BY
from closecall.store.selection import Selection, by_version, probability_at


def shown_results(
    selection: Selection, results: str, traces: str, gold: str, also: str = ""
) -> tuple[str, dict[str, Any]]:
    """A query for the fields of `Result`, and its values. The three sources are narrowed by the caller."""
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
               {by_version(versions, _answerer)} AS answered_by {also}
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


def _distribution(version: Version) -> str:
    """A list of (label, probability), with merged labels added together and unreported ones left out."""
    pooled = "r.probabilities"
    if version.distinct_labels != version.labels:
        pooled = f"[{', '.join(probability_at(version, label) for label in version.distinct_labels)}]"
    pairs = f"list_zip($names_{version.id}::TEXT[], {pooled}, true)::STRUCT(key TEXT, value DOUBLE)[]"
    return f"list_filter({pairs}, lambda pair: pair.value IS NOT NULL)"
