"""Turns a filter into SQL, joining only the tables that it needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from closecall.model.classifiers import Version
from closecall.model.errors import NotFoundError
from closecall.model.floors import SPLIT_RUNNER_UP, SPLIT_TOGETHER
from closecall.model.results import HISTOGRAM_BINS, ResultFilter, TraceFilter, metadata_pointer
from closecall.model.samples import ScopePrefix
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.catalog import default_versions, find_version, list_versions
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import Values, answers, exact, floor_of, with_ranks

TRACE_TIME = "coalesce(t.timestamp, t.added_at)"

# What was said and called, without the roles and field names around it.
_WRITTEN = """array_to_string(list_concat(
    t.messages ->> '$[*].content',
    t.messages ->> '$[*].tool_calls[*].name', t.messages ->> '$[*].tool_calls[*].arguments'
), chr(31))"""

_TRACE_CONDITIONS = {
    "dataset": "t.dataset = $dataset",
    "since": f"{TRACE_TIME} >= $since",
    "until": f"{TRACE_TIME} < $until",
    "trace_id": "t.id = $trace_id",
    "min_turns": "t.turns >= $min_turns",
    "min_tool_calls": "t.tool_calls >= $min_tool_calls",
    "min_tool_errors": "t.tool_errors >= $min_tool_errors",
    "min_duration_ms": "t.duration_ms >= $min_duration_ms",
    "turns_below": "t.turns < $turns_below",
    "tool_calls_below": "t.tool_calls < $tool_calls_below",
    "tool_errors_below": "t.tool_errors < $tool_errors_below",
    "duration_ms_below": "t.duration_ms < $duration_ms_below",
    "tool": "list_contains(t.tools, $tool)",
    "without_tool": "NOT coalesce(list_contains(t.tools, $without_tool), false)",
    # Messages are stored as JSON. Only those that hold the text as JSON writes it are parsed.
    "search": f"""(regexp_matches(t.input, $search, 'il') OR regexp_matches(t.output, $search, 'il')
        OR regexp_matches(t.id, $search, 'il')
        OR CASE WHEN regexp_matches(t.messages, (to_json($search::TEXT)::TEXT)[2:-2], 'il')
                THEN regexp_matches({_WRITTEN}, $search, 'il') END)""",
}


# Results carry these, which spares a join.
COPIED_CONDITIONS = {
    "dataset": "r.trace_dataset = $dataset",
    "since": "r.trace_time >= $since",
    "until": "r.trace_time < $until",
}
# Keeps 0.35, which a double holds as a little less, out of the bin below. `round` is five times as slow.
_SLACK = "5e-10"


def bin_of(value: str) -> str:
    """Return SQL for the histogram bin of a probability, which is null without one."""
    last = HISTOGRAM_BINS - 1
    return f"if({value} >= 1 - 1e-6, {last}, floor({value} * {HISTOGRAM_BINS} + {_SLACK})::TINYINT)"


def probability_at(version: Version, label: str) -> str:
    """Return SQL for a label's probability on result `r`, plus that of the labels merged into it."""
    places = [f"r.probabilities[{i + 1}]" for i, name in enumerate(version.labels) if name == label]
    if len(places) > 1:
        return f"list_sum([{', '.join(places)}])"
    return places[0] if places else "NULL::DOUBLE"


def claim_bin_of(value: str, bins: int) -> str:
    """Return SQL for the calibration bin (i / bins, (i + 1) / bins] of a probability. 0 is in the first."""
    return f"CASE WHEN {value} >= 0 THEN greatest(ceil({value} * {bins} - {_SLACK}), 1)::INTEGER - 1 END"


def split_between(version: Version, pair: tuple[str, str]) -> str:
    """Return a condition on result `r`: these two labels lead, and share most of the probability."""
    first, second = (probability_at(version, label) for label in pair)
    return f"""({first} >= {SPLIT_RUNNER_UP} AND {second} >= {SPLIT_RUNNER_UP}
        AND {first} + {second} >= {SPLIT_TOGETHER})"""


def floor_percent_of(sureness: str) -> str:
    """Return SQL for the highest floor, in percent, that a confidence meets. 0.8099999999999999 meets 81."""
    return f"floor({sureness} * 100 + 1e-7)::INTEGER"


def trace_conditions(
    sql: Sql, wanted: TraceFilter, in_notes: bool = False
) -> tuple[list[str], dict[str, Any]]:
    """Return the filter's conditions on `traces t`, and their values. `in_notes` searches reviewers' notes too."""
    if wanted.dataset is not None:
        check_dataset(sql, wanted.dataset)
    values = {name: value for name in _TRACE_CONDITIONS if (value := getattr(wanted, name)) not in (None, "")}
    noted = (
        " OR t.key IN (SELECT trace FROM given_reviews WHERE regexp_matches(note, $search, 'il'))" * in_notes
    )
    conditions = [f"({_TRACE_CONDITIONS[name]}{noted * (name == 'search')})" for name in values]
    for index, (key, value) in enumerate(wanted.metadata.items()):
        conditions.append(f"(t.metadata ->> $pointer_{index}::TEXT) = $metadata_{index}")
        values |= {f"pointer_{index}": metadata_pointer(key), f"metadata_{index}": value}
    return conditions, values


@cached_read
def check_dataset(sql: Sql, name: str) -> None:
    if not sql.rows("SELECT 1 FROM traces WHERE dataset = $name LIMIT 1", name=name):
        known = sql.column("SELECT DISTINCT dataset FROM traces ORDER BY 1 LIMIT 20")
        hint = f"The datasets are {', '.join(known)}." if known else "Import a file first."
        raise NotFoundError(f"There is no dataset called {name}. {hint}")


@dataclass
class Selection:
    """The SQL that finds results `r`, and on request their traces `t` and gold labels `g`."""

    versions: list[Version]
    low_confidence: str  # An expression on `r` that is never null.
    conditions: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)
    needs_traces: bool = False
    needs_gold: bool = False
    gold_view: str = "gold"

    def source(self, *, traces: bool = False, gold: bool = False) -> str:
        """Return `FROM ... WHERE ...`, which may be followed by `AND`. Run it with `**selection.values`."""
        ids = ", ".join(str(version.id) for version in self.versions) or "NULL"
        joins = " JOIN traces t ON t.key = r.trace" if traces or self.needs_traces else ""
        if gold or self.needs_gold:
            joins += f" {self.gold_join()}"
        return f"FROM results r{joins} WHERE {' AND '.join([f'r.version IN ({ids})', *self.conditions])}"

    def gold_join(self) -> str:
        question = by_version(self.versions, lambda version: f"$question_{version.id}")
        return f"LEFT JOIN {self.gold_view} g ON g.trace = r.trace AND g.question = {question}"


def select_results(sql: Sql, wanted: ResultFilter, versions: list[Version] | None = None) -> Selection:
    """Turn a filter into a selection. `versions` overrides those that the filter's classifier means."""
    if versions is None and wanted.classifier is not None:
        versions = [find_version(sql, wanted.classifier)]
    elif versions is None:
        versions = default_versions(list_versions(sql))
    conditions, values = trace_conditions(sql, wanted)
    copied = {_TRACE_CONDITIONS[name]: copy for name, copy in COPIED_CONDITIONS.items()}
    needs_traces = not copied.keys() >= set(conditions)
    # With a join, the same conditions on `t` let it skip traces before it reads their text.
    conditions = [copied[c] for c in conditions if c in copied] + (conditions if needs_traces else [])
    values |= {f"question_{version.id}": version.question for version in versions}
    tag = by_version(versions, lambda version: _low_confidence(version, wanted.floor))
    selection = Selection(versions, f"coalesce({tag}, false)", conditions, values, needs_traces)
    _filter_answers(selection, wanted)
    _filter_gold(selection, wanted)
    if wanted.graded is not None and len(versions) == 1:
        _filter_graded(sql, selection, ScopePrefix.parse(wanted.graded, is_json=True))
    return selection


def by_version(versions: list[Version], expression: Callable[[Version], str]) -> str:
    if len(versions) <= 1:
        return expression(versions[0]) if versions else "NULL"
    return f"CASE r.version {' '.join(f'WHEN {v.id} THEN {expression(v)}' for v in versions)} END"


def _low_confidence(version: Version, override: float | None) -> str:
    tagging = version.tagging(override)
    if tagging is None:
        return "false"
    floor = floor_of(version) if tagging.source == "by_label" else exact(tagging.floor)
    if tagging.source == "uncalibrated":
        floor = f"coalesce(nullif(r.min_confidence, 0), {floor})"
    return f"r.confidence < {floor} - {FLOOR_SLACK}"


def _filter_answers(selection: Selection, wanted: ResultFilter) -> None:
    # A noul has no confidence, so its range and histogram are of the likelier side's probability.
    sureness = by_version(selection.versions, sureness_column)
    given = {
        "labels": "r.choice IN (SELECT id FROM current_labels WHERE list_contains($labels, name))",
        "outcomes": "list_contains($outcomes, r.outcome)",
        "low_confidence": selection.low_confidence,
        "confidence_from": f"{sureness} >= $confidence_from - {FLOOR_SLACK}",
        "confidence_to": f"{sureness} <= $confidence_to + {FLOOR_SLACK}",
        "confidence_bin": f"{bin_of(sureness)} = $confidence_bin",
        "no_confidence": f"{sureness} IS NULL AND r.error IS NULL",
        "score_from": "r.score >= $score_from",
        "score_to": "r.score <= $score_to",
        "score_bin": f"{bin_of('r.score')} = $score_bin",
        "model": "r.model = $model",
        "reliability_bin": f"{claim_bin_of(f'coalesce(r.top_probability, {sureness})', 10)} = $reliability_bin",
    }
    if (pair := wanted.split) is not None:
        selection.conditions.append(by_version(selection.versions, lambda v: split_between(v, pair)))
    if (label := wanted.probability_of) is not None:
        probability = by_version(selection.versions, lambda version: probability_at(version, label))
        given["probability_bin"] = f"{bin_of(probability)} = $probability_bin"
    for name, value in wanted.model_dump(include=set(given), exclude_defaults=True).items():
        selection.conditions.append(given[name])
        selection.values[name] = value


def sureness_column(version: Version) -> str:
    """Return SQL for the number on result `r` that this version's floor applies to."""
    return "list_max(r.probabilities)" if version.kind == "noul" else "r.confidence"


def _filter_gold(selection: Selection, wanted: ResultFilter) -> None:
    chosen = "(SELECT current_id FROM current_labels WHERE id = r.choice)"
    if wanted.gold is not None:
        verdicts = {"right": f"g.label = {chosen}", "wrong": f"g.label <> {chosen}"}
        selection.conditions.append(verdicts.get(wanted.gold, "g.label IS NULL"))
    if wanted.gold_label is not None:
        selection.conditions.append("g.label IN (SELECT id FROM labels WHERE name = $gold_label)")
        selection.values["gold_label"] = wanted.gold_label
    selection.needs_gold = wanted.gold is not None or wanted.gold_label is not None


def _filter_graded(sql: Sql, selection: Selection, graded: ScopePrefix) -> None:
    values, bounds = Values(), graded.bounds
    rows = answers(sql, selection.versions[0], graded.model, bounds, values)
    reached = (
        f"SELECT trace FROM ({with_ranks(rows, bounds)}) "
        f"WHERE rank >= {exact(bounds.after)} AND rank < {exact(graded.end_rank)}"
    )
    selection.conditions.append(f"(r.trace, r.trial) IN (SELECT trace, trial FROM ({rows}))")
    selection.gold_view = f"(FROM blind_labels WHERE label IS NOT NULL AND trace IN ({reached}))"
    selection.values |= values
