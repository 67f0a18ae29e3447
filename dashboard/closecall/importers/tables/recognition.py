"""Which column holds which field: as the user said, or else by its name and what it holds."""

import difflib
import re

from closecall.importers.findings import Findings
from closecall.importers.names import NAMES, plain
from closecall.importers.tables import ambiguities, first_values
from closecall.importers.tables.layouts import EXPORTS, TEXT_FIELDS, Layout, export_of
from closecall.importers.tables.table import Place, Table
from closecall.model.errors import InputError
from closecall.model.imports import ImportOptions

_EXPORT_FIELDS = {"trace_id": "id", "timestamp": "time", "label": "gold"}

_CONTAINERS = {"result", "response", "answer", "prediction", "output", "usage", "classification", "request"}
_ANSWER_FIELDS = {"confidence", "top_probability", "probabilities", "score", "reason", "error", "model"}
_ANSWER_FIELDS |= {"duration_ms", "cost"}
_RESULT_ONLY = {*_ANSWER_FIELDS, "classifier", "kind", "options", "min_confidence", "trial", "expected"}
_RESULT_ONLY |= {"input_tokens", "output_tokens", "turns_omitted", "turns_cut"}
# Columns that describe an answer. As metadata they would be wrong for the next classifier on the trace.
_ABOUT_THE_ANSWER = re.compile(
    r"correct|conf|pred|prob|logit|latency|tokens|^(usage|raw|attempts|target|gold|labels?|passed|outcome"
    r"|score|entropy|margin|legend|questions|top\d+|p\d+|column\d+|unnamed\d*)$|options$"
)


def recognise(table: Table, options: ImportOptions, findings: Findings) -> Layout:
    layout = _own_export(table)
    layout.by_label = _several_columns(table, options.mapping.get("probabilities", ""))
    chosen = {
        name: _find(table, column)
        for name, column in options.mapping.items()
        if column and not (name == "probabilities" and layout.by_label)
    }
    if layout.export:
        layout.places = {k: v for k, v in layout.places.items() if k not in options.mapping} | chosen
        return layout

    layout.places = dict(chosen)
    candidates = _candidates(table)
    prefix = _second_answer(layout, candidates)
    for name in NAMES:
        if name not in options.mapping:
            start = prefix if name in _ANSWER_FIELDS else ""
            _take_first(table, layout, candidates, name, [start + known for known in NAMES[name]])
    if not prefix and "probabilities" not in options.mapping:
        _take_probability_columns(table, layout, candidates)
    ambiguities.settle(table, layout, options, findings, {} if prefix else candidates)

    if not layout.has_results:
        kept = {*chosen, "duration_ms", *(["expected"] if options.expected_as_gold else [])}
        layout.places = {k: v for k, v in layout.places.items() if k not in _RESULT_ONLY or k in kept}
    _check_usable(table, layout, options)
    ids = table.sample(layout.places["id"]) if layout.has("id") else []
    if ids and all(re.fullmatch(r"\d+\.0", text) for text in ids):
        findings.note(f"Ids are text, so {ids[0]} will not join with {ids[0][:-2]} in another file.")
    used = {place[0] for place in layout.used}
    layout.extras = [
        name
        for name in table.columns
        if name not in used
        and not name.startswith((" ", "__index_level"))
        and not (layout.has_results and _ABOUT_THE_ANSWER.search(plain(name)))
        and table.sample((name,))
    ]
    return layout


def _own_export(table: Table) -> Layout:
    export = export_of(table.columns)
    if export is None:
        return Layout()
    places = {_EXPORT_FIELDS.get(name, name): table.find(name) for name in " ".join(EXPORTS[export]).split()}
    places.pop("low_confidence", None)  # Worked out at query time.
    return Layout({name: place for name, place in places.items() if place}, export=export)


def _find(table: Table, column: str) -> Place:
    if place := table.find(column):
        return place
    close = difflib.get_close_matches(column, table.columns, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"It has no column or path {column!r}.{hint} Its columns are: {_listed(table)}.")


def _several_columns(table: Table, pattern: str) -> dict[str, Place]:
    """A column for each label: `score_*`, where the star is the label, or `bags,seats`."""
    start, star, end = pattern.partition("*")
    if pattern in table.columns or not (star or "," in pattern):
        return {}
    if not star:
        return {label.strip(): _find(table, label.strip()) for label in pattern.split(",")}
    matches = (re.fullmatch(f"{re.escape(start)}(.+){re.escape(end)}", name) for name in table.columns)
    return {match[1]: (match[0],) for match in matches if match}


def _listed(table: Table) -> str:
    names = [name for name in table.columns if not name.startswith(" ")]
    shown = [name[:60] + ("" if table.sample((name,)) else " (empty)") for name in names[:40]]
    return ", ".join(shown) + (", ..." if len(names) > 40 else "")


def _candidates(table: Table) -> dict[str, Place]:
    """Places by plain name: the columns, then the keys of objects such as `result` and `usage`."""
    found: dict[str, Place] = {}
    for name in table.columns:
        if not name.startswith(" "):
            found.setdefault(plain(name), (name,))
    for name in table.columns:
        container, _, key = name.rpartition(".")  # As pandas flattens them.
        if plain(container) in _CONTAINERS:
            found.setdefault(plain(key), (name,))
        for key in table.keys_at((name,)) if plain(name) in _CONTAINERS else ():
            inside_answer = plain(key) == "label" and plain(name) != "request"
            found.setdefault("predictedlabel" if inside_answer else plain(key), (name, key))
    return found


def _second_answer(layout: Layout, candidates: dict[str, Place]) -> str:
    """With `--map choice=b_predicted` beside `predicted`, only `b_` columns describe the answer."""
    mapped = layout.places.get("choice")
    usual = next((candidates[name] for name in NAMES["choice"] if name in candidates), None)
    if mapped is None or usual in (None, *layout.used) or len(mapped) > 1:
        return ""
    name = plain(mapped[0])
    return next((name.removesuffix(end) for end in NAMES["choice"] if name.endswith(end) and name != end), "")


def _take_first(table: Table, layout: Layout, found: dict[str, Place], field: str, names: list[str]) -> None:
    places = [found[name] for name in names if name in found and found[name] not in layout.used]
    for place in sorted(places, key=len):
        values = table.sample(place)
        if values and first_values.fits(field, plain(place[-1]), values):
            layout.places[field] = place
            return


def _take_probability_columns(table: Table, layout: Layout, candidates: dict[str, Place]) -> None:
    """`top1, p1, top2, p2`, or one `p_<label>` column for each label."""
    for rank in range(1, 256):
        labels = (
            f"{word}{rank}{end}" for word in ("top", "label", "pred", "choice") for end in ("", "label")
        )
        numbers = [f"{word}{rank}" for word in ("p", "prob", "probability", "score", "conf")]
        numbers += [f"top{rank}{end}" for end in ("p", "prob", "probability", "score")]
        label = next((candidates[name] for name in labels if name in candidates), None)
        number = next((candidates[name] for name in numbers if name in candidates), None)
        if label is None or number is None or layout.has("probabilities"):
            break
        layout.ranked.append((label, number))
    if layout.ranked:
        return

    groups: dict[str, dict[str, Place]] = {}
    spoken_for = layout.used - {layout.places.get("probabilities")}
    for name in table.columns:
        match = re.fullmatch(
            r"(p|probs?|proba|probability|probabilities)(?:[_. :-]+(.+)|[(\[](.+)[)\]])", name, re.I
        )
        if match and (name,) not in spoken_for and first_values.numeric(table.sample((name,)) or ["0"]):
            groups.setdefault(match[1].lower(), {})[match[2] or match[3]] = (name,)
    group = max(groups.values(), key=len, default={})
    single = layout.places.get("probabilities")
    if len(group) >= 2 and single in (None, *group.values()):
        layout.places.pop("probabilities", None)
        answers = (layout.places.get(name) for name in ("choice", "gold", "label", "expected"))
        seen = {value.strip() for place in answers if place for value in table.sample(place)}
        layout.by_label = {_as_written(label, seen): place for label, place in group.items()}


def _as_written(label: str, seen: set[str]) -> str:
    """A header such as `P_BILLING` names the label that the rows write as `billing`."""
    same = [value for value in seen if plain(value) == plain(label)]
    if label in seen or len(same) == 1:
        return label if label in seen else same[0]
    return label.lower() if seen and all(value == value.lower() for value in seen) else label


def _check_usable(table: Table, layout: Layout, options: ImportOptions) -> None:
    if options.expected_as_gold and not layout.has("expected"):
        raise InputError("It has no `expected` column to take as gold. Name one with --map expected=COLUMN.")
    if layout.has_results or layout.has(*TEXT_FIELDS):
        return
    if not layout.has("gold", "expected"):
        raise NotRecognisedError(
            f"No column looks like text, an answer or a gold label. Its columns are: {_listed(table)}. "
            "Say which is which, as in --map choice=COLUMN, --map input=COLUMN or --map gold=COLUMN.",
            table.columns,
        )
    if not layout.has("id"):
        raise NotRecognisedError(
            "It has gold labels, but no id or text to join them on. Name one with --map id=COLUMN. "
            f"Its columns are: {_listed(table)}.",
            table.columns,
        )


class NotRecognisedError(InputError):
    """The file was read, but a person must say what its columns mean."""

    def __init__(self, message: str, columns: list[str] | None = None) -> None:
        super().__init__(message)
        self.columns = columns or []
