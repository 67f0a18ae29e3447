"""One import as one transaction. Its steps share these tables, which only this folder reads:

- `new_traces`, `new_results`, `new_labels`: the rows given.
- `trace_keys`: the key of each trace that any row mentions.
- `conflicts`: the lines that contradict a stored or an earlier row, and why.
- `mismatched_lines`: those whose text is not the stored trace's, so their answers are about something else.
- `file_labels`: the trace, question and `draw` of each gold label given, and whether it is `plain` gold.
- `label_map`: the id of each gold label given.
"""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.base import now
from closecall.model.definitions import NOUL_LABELS, Kind, listed, whole
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import Finding, ImportOptions, Loaded, Origin
from closecall.model.limits import MAX_LABELS
from closecall.model.values import FLOOR_SLACK, SIDES, side_of
from closecall.store.classifiers.catalog import ensure_classifier
from closecall.store.classifiers.labels import label_ids
from closecall.store.data.traces import replace_traces, traces_like
from closecall.store.engine import cache
from closecall.store.engine.parts import last_key
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, writes
from closecall.store.loading import gold, journal
from closecall.store.loading.arrays import arranged, mentioned_labels, rows_at
from closecall.store.loading.gold import record_draws, with_sheets_matched

_EXAMPLES = 50
_STORED_LABELS = """(
    SELECT trace, question, label FROM imported_labels WHERE NOT superseded
    UNION ALL SELECT trace, question, label FROM reviews WHERE source = 'import' AND label IS NOT NULL
)"""
# In a column of gold labels these mean "no label", unless the question has a label of that name.
_NO_LABEL = "('na', 'n/a', 'null', 'none')"
# Where a classifier has found that no label fits, `none` says that it was right.
_MAY_SKIP = """SELECT question FROM classifiers JOIN versions ON key = classifier
    WHERE id IN (SELECT version FROM results WHERE outcome = 'skipped')"""
_WITH_TEXT = "(FROM trace_lines WHERE has_text)"


@writes
def load(
    sql: Sql,
    traces: Spool,
    results: Spool,
    labels: Spool,
    *,
    origin: Origin | None = None,
    replace: bool = False,
    skip_conflicts: bool = False,
    dry_run: bool = False,
    random: bool | None = None,
    numberings: dict[str, dict[str, str]] | None = None,
    file_ends: list[int] | None = None,
) -> Loaded:
    """Store traces, results and labels together, and return what was added.

    A row that contradicts a stored or an earlier one stops the load, unless it may replace or be skipped. `random`
    is the user's word on whether chance chose which traces have a label. With an `origin`, the load can be undone.
    `file_ends` holds each file's last line, since lines are numbered on from one file to the next.
    """
    if origin:
        journal.begin(sql)
    sql.run("CREATE OR REPLACE TEMP TABLE conflicts (line BIGINT, reason TEXT)")
    given = (
        with_sheets_matched(
            sql, labels.dataset(), origin.options if origin else ImportOptions(), file_ends or []
        )
        if labels.rows
        else labels.dataset()
    )
    with sql.using(new_traces=traces.dataset(), new_results=results.dataset(), new_labels=given):
        sql.run("CREATE OR REPLACE TEMP TABLE mismatched_lines (line BIGINT, key BIGINT)")
        keys = _number_traces(sql, traces.rows + results.rows + labels.rows)
        with sql.touching(keys):
            added_traces, repeated = _load_traces(sql, replace) if traces.rows else (0, 0)
            if results.rows or labels.rows:
                _insert_mentioned(sql, bool(traces.rows))
        added_results = added_labels = 0
        classifiers: list[str] = []
        notes: list[Finding] = []
        if results.rows:
            with sql.touching(keys):
                added_results, repeated_results, classifiers = _load_results(sql, results, replace)
            repeated = repeated_results + _not_counted_yet(sql, repeated, _WITH_TEXT, "new_results")
            gold.keep_numberings(sql, numberings or {})
        if labels.rows:
            added_labels, repeated_labels = _load_labels(sql, replace, notes)
            counted = ["new_results", *[_WITH_TEXT] * bool(traces.rows)]
            repeated += _not_counted_yet(sql, repeated_labels, "new_labels", *counted)
        mapped = sql.column("SELECT DISTINCT question FROM label_map") if labels.rows else []
        notes += attach_waiting_labels(sql)
        if labels.rows:
            notes += record_draws(sql, random)
        notes += _label_notes(sql, classifiers, mapped, results.rows, with_labels=bool(labels.rows))

    conflicts = sql.value("SELECT count(DISTINCT line) FROM conflicts")
    examples = sql.rows(
        f"SELECT line, min(reason) FROM conflicts GROUP BY line ORDER BY line LIMIT {_EXAMPLES}"
    )
    stored = not dry_run and (replace or skip_conflicts or not conflicts)
    if not stored:
        sql.discard()
    loaded = Loaded(
        traces=added_traces,
        results=added_results,
        labels=added_labels,
        duplicates=repeated,
        replaced=conflicts if replace else 0,
        conflicts=0 if replace else conflicts,
        conflict_examples=[] if replace else [Finding(reason, line=line) for line, reason in examples],
        classifiers=classifiers,
        notes=notes,
        stored=stored,
    )
    return journal.finish(sql, origin, loaded) if origin else loaded


def _not_counted_yet(sql: Sql, repeats: int, rows: str, *counted: str) -> int:
    """Count the duplicates on lines not yet counted. A line with a trace, a result and a label is one."""
    if not repeats:
        return 0
    lines = " UNION ALL ".join(f"SELECT line FROM {table}" for table in counted)
    shared: int = sql.value(f"SELECT count(*) FROM {rows} SEMI JOIN ({lines}) USING (line)")
    return max(0, repeats - shared)


def _number_traces(sql: Sql, rows: int) -> list[int]:
    """Give each trace that any row mentions its key, in file order, and return one key from each block."""
    ids = """SELECT id FROM new_traces
        UNION ALL SELECT trace_id FROM new_results UNION ALL SELECT trace_id FROM new_labels"""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_keys AS
        WITH mentioned AS (
            SELECT dataset, id, min(place) AS first
            FROM (
                SELECT dataset, id, line * 4294967296 + position AS place FROM new_traces
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_results
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_labels
            )
            GROUP BY ALL
        )
        SELECT dataset, id, stored.key IS NULL AS is_new, coalesce(stored.has_text, false) AS had_text,
               coalesce(stored.key, $last + row_number() OVER (ORDER BY stored.key IS NOT NULL, first)) AS key
        FROM mentioned LEFT JOIN {traces_like(sql, ids, rows)} stored USING (dataset, id)
        """,
        last=last_key(sql),
    )
    return sql.column(f"SELECT min(key) FROM trace_keys GROUP BY key // {cache.BLOCK}")


# Traces. Only their text can conflict; other fields fill gaps.

_TEXTS = ("input", "output", "messages")
_FIELDS = (*_TEXTS, "timestamp", "duration_ms", "turns", "tool_calls", "tool_errors", "tools")
_HAS_TEXT = "coalesce(nullif(input, ''), nullif(output, ''), messages) IS NOT NULL"
_OTHER_TEXT = " OR ".join(f"given.{text} <> stored.{text}" for text in _TEXTS)
# The same row read with another mapping: each new text is one that the stored trace held in another field.
_SAME_ROW = "coalesce(given.messages = stored.messages, true) AND " + " AND ".join(
    f"""(stored.{text} IS NULL OR given.{text} IN (stored.{text}, coalesce(stored.{other}, stored.{text}))
         OR coalesce(json_contains(stored.metadata, to_json(given.{text})), false))"""
    for text, other in (("input", "output"), ("output", "input"))
)
_PLAIN_TURNS = "(coalesce(input, '') <> '')::INTEGER + (coalesce(output, '') <> '')::INTEGER"


def _load_traces(sql: Sql, replace: bool) -> tuple[int, int]:
    """Store the traces, and return how many got text for the first time and how many were duplicates."""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_lines AS
        SELECT position, line, key, id, is_new, had_text, has_text, has_details, input, output, messages,
               is_new AND position = min(position) OVER (PARTITION BY key) AS opens
        FROM (
            SELECT position, line, dataset, id, {_HAS_TEXT} AS has_text, {_hashes()},
                   timestamp IS NOT NULL OR metadata IS NOT NULL AS has_details
            FROM new_traces
        )
        JOIN trace_keys USING (dataset, id)
        """
    )
    _insert_new(sql)
    conflicting = 0
    if sql.value("SELECT count(*) FROM trace_lines WHERE NOT opens"):
        conflicting = _note_conflicts(sql)
        _merge(sql, replace)
        sql.run(
            f"""
            INSERT INTO mismatched_lines SELECT line, key FROM trace_lines given
            JOIN (SELECT key, {_hashes()} FROM traces SEMI JOIN conflicting_traces USING (key)) stored USING (key)
            WHERE {_OTHER_TEXT}
            """
        )
        repeated = """
            SELECT key AS trace, import_id, has_details FROM trace_lines ANTI JOIN mismatched_lines USING (line, key)
            JOIN (SELECT key, import_id FROM traces) USING (key) WHERE has_text AND NOT is_new
        """
        journal.note_repeats(sql, repeated, "if(has_details, 'text and details', 'text')")
    added, with_text = sql.rows(
        "SELECT count(DISTINCT key) FILTER (NOT had_text), count(*) FROM trace_lines WHERE has_text"
    )[0]
    return added, max(0, with_text - added - conflicting)


def _hashes() -> str:
    return ", ".join(f"CASE WHEN {text} IS NOT NULL THEN hash({text}) END AS {text}" for text in _TEXTS)


def _insert_new(sql: Sql) -> None:
    sql.run(
        f"""
        INSERT INTO traces BY NAME
        SELECT key, dataset, id, timestamp, $now AS added_at, {_HAS_TEXT} AS has_text, input, output, messages,
               metadata, duration_ms, coalesce(turns, {_PLAIN_TURNS}) AS turns,
               coalesce(tool_calls, 0) AS tool_calls, coalesce(tool_errors, 0) AS tool_errors, tools,
               place_of(id) AS place, text_hash_of(input, output, messages) AS text_hash
        FROM new_traces JOIN (SELECT position, key FROM trace_lines WHERE opens) USING (position)
        """,
        now=now(),
    )


def _insert_mentioned(sql: Sql, with_lines: bool) -> None:
    """Insert, without text, the traces that only results or labels name."""
    sql.run(
        f"""
        INSERT INTO traces BY NAME
        SELECT key, dataset, id, $now AS added_at, false AS has_text, 0 AS turns, 0 AS tool_calls, 0 AS tool_errors,
               place_of(id) AS place
        FROM trace_keys {"ANTI JOIN trace_lines USING (key)" if with_lines else ""} WHERE is_new ORDER BY key
        """,
        now=now(),
    )


def _note_conflicts(sql: Sql) -> int:
    firsts = ", ".join(f"arg_min({text}, position) AS {text}" for text in _TEXTS)
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE conflicting_traces AS
        WITH later AS (FROM trace_lines WHERE NOT opens),
        standing AS (
            SELECT key, {firsts}
            FROM (
                SELECT key, -1 AS position, {_hashes()} FROM traces SEMI JOIN later USING (key)
                UNION ALL SELECT key, position, input, output, messages FROM later
            )
            GROUP BY key
        )
        SELECT position, line, key, id FROM later given JOIN standing stored USING (key) WHERE {_OTHER_TEXT}
        """
    )
    conflicting: int = sql.value(
        "INSERT INTO conflicts SELECT line, 'Trace ' || id || ' already has other text.' FROM conflicting_traces"
    )
    return conflicting


def _merge(sql: Sql, replace: bool) -> None:
    """Rewrite the stored traces that later rows add to. When replacing, the last row wins."""
    pick = "arg_max" if replace else "arg_min"
    wins, loses = ("given", "stored") if replace else ("stored", "given")
    merged = {field: f"coalesce({wins}.{field}, {loses}.{field})" for field in _FIELDS}
    # A results export gives a trace that has no time the moment when it was stored.
    merged["timestamp"] = f"nullif({merged['timestamp']}, stored.added_at)"
    # Counts belong to the messages that they were taken from.
    for count in ("turns", "tool_calls", "tool_errors"):
        merged[count] = f"if({wins}.messages IS NULL, {loses}.{count}, {wins}.{count})"
    merged["metadata"] = f"""
        CASE WHEN {wins}.metadata IS NULL OR {loses}.metadata IS NULL OR stored.metadata = given.metadata
             THEN coalesce({wins}.metadata, {loses}.metadata)
             ELSE json_merge_patch({loses}.metadata, {wins}.metadata)::TEXT END
    """
    changed = " OR ".join(
        f"{merged[field]} IS DISTINCT FROM stored.{field}"
        for field in (*_TEXTS, "timestamp", "duration_ms", "metadata")
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE merged_traces AS
        WITH given AS (
            SELECT key, {", ".join(f"{pick}({field}, position) AS {field}" for field in merged)}
            FROM new_traces
            JOIN (SELECT position, key FROM trace_lines WHERE NOT opens) USING (position)
            {"" if replace else "ANTI JOIN conflicting_traces USING (position)"}
            GROUP BY key
        )
        SELECT key, dataset, id, added_at, {", ".join(f"{value} AS {field}" for field, value in merged.items())}
        FROM traces stored JOIN given USING (key) WHERE {changed}
        """
    )
    journal.before_rewriting(sql, "merged_traces", f"({_OTHER_TEXT}) AND NOT ({_SAME_ROW})")
    # Labels and imported answers are about the row. A model that ran here read only the wrong column.
    corrected = f"SELECT key FROM traces stored JOIN merged_traces given USING (key) WHERE {_OTHER_TEXT}"
    if replace and sql.value(f"SELECT count(*) FROM ({corrected})"):
        ran_here = "SELECT id FROM versions WHERE definition IS NOT NULL"
        journal.take_out(sql, "results", f"trace IN ({corrected}) AND version IN ({ran_here})")
    replace_traces(
        sql,
        "merged_traces",
        f"""
        SELECT * REPLACE (if(messages IS NULL, {_PLAIN_TURNS}, turns) AS turns,
                          coalesce(tool_calls, 0) AS tool_calls, coalesce(tool_errors, 0) AS tool_errors),
               {_HAS_TEXT} AS has_text
        FROM merged_traces
        """,
    )


# Results: their versions, label order, scores and outcomes.

# These mirror `score_of` and `outcome_of` in the model, and a test holds them together.
# `choice` and `expected` are places in the version's label order.
_SCORES: dict[Kind, str] = {
    "choice": """coalesce(probabilities[expected],
                          CASE WHEN expected IS NOT NULL AND list_sum(probabilities) >= 0.95 THEN 0 END)""",
    "noul": "coalesce(probabilities[1], 1 - probabilities[2], (choice = 1)::DOUBLE)",
    "score": """coalesce(
        CASE WHEN list_sum(probabilities) >= 0.9 THEN
            list_sum(list_transform(probabilities, lambda p, i: p * (i - 1))) / list_sum(probabilities) END,
        choice - 1
    ) / nullif($width - 1, 0)""",
}
_OUTCOME = f"""CASE
    WHEN error IS NOT NULL THEN 'error'
    WHEN expected IS NULL THEN 'classified'
    WHEN choice IS DISTINCT FROM expected THEN 'disagreement'
    WHEN min_confidence > 0 AND coalesce({{sureness}} < min_confidence - {FLOOR_SLACK}, true) THEN 'weak'
    ELSE 'pass' END"""


def _load_results(sql: Sql, spool: Spool, replace: bool) -> tuple[int, int, list[str]]:
    groups = sql.records(
        """
        SELECT classifier AS key, kind, version AS number, if(version IS NULL, model, NULL) AS model,
               any_value(question) AS question, max(model) AS any_model
        FROM new_results GROUP BY ALL ORDER BY number, min(position)
        """
    )
    models = defaultdict(set)
    for group in groups:
        if group["model"] is not None:
            models[group["key"]].add(group["model"])
    added = repeated = 0
    for group in groups:
        classifier = ensure_classifier(sql, group["key"], group["kind"], group["question"])
        named = models[group["key"]]
        only_model = min(named) if len(named) == 1 else None
        if group["number"] is None and group["model"] is None and only_model is not None:
            continue
        group |= {"only_model": only_model, "question": classifier.question}
        new, known = _load_version(sql, spool, group, replace)
        added, repeated = added + new, repeated + known
    return added, repeated, list(dict.fromkeys(group["key"] for group in groups))


def _load_version(sql: Sql, spool: Spool, group: dict[str, Any], replace: bool) -> tuple[int, int]:
    version, order = find_or_add_version(sql, group)
    wanted = _rows_of(sql, group, version)
    mentioned = [*(NOUL_LABELS if group["kind"] == "noul" else ()), *mentioned_labels(rows_at(spool, wanted))]
    names = _extend_order(sql, order, label_ids(sql, group["question"], mentioned))
    if len(order) > MAX_LABELS:
        raise InputError(
            f"{group['key']} would have {len(order):,} labels or more, and the limit is {MAX_LABELS}.",
            Remedy("If another column is the choice", option="map", value="choice=COLUMN"),
        )
    sql.run("UPDATE versions SET label_ids = $order WHERE id = $id", order=order, id=version)

    sureness = "list_max(probabilities)" if group["kind"] == "noul" else "confidence"
    columns = f"""
        $version::INTEGER AS version, trace, trial, ($order::INTEGER[])[given.choice] AS choice,
        ($order::INTEGER[])[given.expected] AS expected, confidence,
        probabilities[given.choice] AS top_probability, probabilities,
        coalesce(probability_source, if(probabilities IS NULL, NULL, 'imported')) AS probability_source,
        CASE WHEN error IS NULL AND outcome IS DISTINCT FROM 'skipped'
             THEN coalesce(score, {_SCORES[group["kind"]]}) END AS score,
        min_confidence, coalesce(outcome, {_OUTCOME.format(sureness=sureness)}) AS outcome,
        reason, error, model, duration_ms, cost, input_tokens, output_tokens,
        coalesce(turns_omitted, 0) AS turns_omitted, coalesce(turns_cut, 0) AS turns_cut,
        $now::TIMESTAMP AS created_at, dataset AS trace_dataset, trace_time, trace_is_timed, trace_place, trace_added
    """
    values = {"version": version, "order": order, "width": len(order), "now": now()}
    alone, contested = wanted.filter(pc.invert(wanted["contested"])), wanted.filter(wanted["contested"])
    if len(alone):
        with sql.using(given=arranged(rows_at(spool, alone), names)):
            sql.run(f"INSERT INTO results BY NAME SELECT {columns} FROM given", **values)
    if not len(contested):
        return len(alone), 0
    with sql.using(given=arranged(rows_at(spool, contested), names)):
        lines = f"SELECT position, line, trace_id, {columns} FROM given"
        sql.run(f"CREATE OR REPLACE TEMP TABLE result_lines AS {lines}", **values)
    inserted, repeated = _resolve_duplicates(sql, version, len(order), group["key"], replace)
    return len(alone) + inserted, repeated


def _rows_of(sql: Sql, group: dict[str, Any], version: int) -> pa.Table:
    """Return a version's rows, and whether each shares its trace and trial with another or a stored one.

    A row without a model, such as an error, joins its file's only model.
    """
    return sql.table(
        """
        WITH given AS MATERIALIZED (
            SELECT position, key AS trace, trial
            FROM new_results JOIN trace_keys ON trace_keys.dataset = new_results.dataset AND id = trace_id
            ANTI JOIN mismatched_lines USING (line, key)
            WHERE classifier = $key AND version IS NOT DISTINCT FROM $number
              AND (version IS NOT NULL OR coalesce(model, $only_model) IS NOT DISTINCT FROM $model)
        ),
        shared AS (
            SELECT trace, trial, count(*) AS answers
            FROM (SELECT trace, trial FROM given UNION ALL SELECT trace, trial FROM results
                  WHERE version = $stored AND trace IN (SELECT key FROM trace_keys WHERE NOT is_new))
            GROUP BY ALL HAVING count(*) > 1
        )
        SELECT position, trace, trace_time, trace_is_timed, trace_place, trace_added, answers IS NOT NULL AS contested
        FROM given JOIN trace_copies USING (trace) LEFT JOIN shared USING (trace, trial) ORDER BY position
        """,
        stored=version,
        **group,
    )


def find_or_add_version(sql: Sql, group: dict[str, Any]) -> tuple[int, list[int]]:
    found = sql.rows(
        """
        SELECT id, label_ids FROM versions WHERE classifier = $key
        AND if($number IS NULL, definition IS NULL AND model IS NOT DISTINCT FROM $model, number = $number)
        ORDER BY number DESC
        """,
        **group,
    ) or sql.rows(
        """
        INSERT INTO versions (classifier, number, model, label_ids, labels_inferred, created_at)
        SELECT $key, coalesce($number, max(number) + 1, 1), $any_model, [], $kind <> 'noul', $now
        FROM versions WHERE classifier = $key
        RETURNING id, label_ids
        """,
        now=now(),
        **group,
    )
    version, order = found[0]
    return version, order


def _extend_order(sql: Sql, order: list[int], ids: dict[str, int]) -> list[str | None]:
    """Add new labels to the version's order, and give the file's name for each place in it."""
    today = dict(sql.rows("SELECT id, current_id FROM current_labels"))
    by_id = {label: name for name, label in ids.items()}
    names = [by_id.pop(label, None) for label in order]
    for label, name in by_id.items():
        # The file may use a name that the label had before it was renamed.
        renamed = (i for i, held in enumerate(order) if names[i] is None and today[held] == today[label])
        place = next(renamed, None) if today[label] != label else None
        if place is None:
            order.append(label)
            names.append(name)
        else:
            names[place] = name
    return names


def _resolve_duplicates(sql: Sql, version: int, width: int, key: str, replace: bool) -> tuple[int, int]:
    """Store the first answer for each trace and trial of `result_lines`. Others are duplicates or conflicts."""
    answer = f"""hash(chosen.current_id, wanted.current_id, confidence, nullif(reason, ''), error, min_confidence,
                      if(list_count(probabilities) > 0, list_resize(probabilities, {width}), NULL),
                      if(choice IS NULL, score, NULL))"""
    named = """LEFT JOIN current_labels chosen ON chosen.id = choice
               LEFT JOIN current_labels wanted ON wanted.id = expected"""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE repeats AS
        WITH answers AS (
            SELECT trace, trial, position, line, trace_id, {answer} AS answer FROM result_lines {named}
            UNION ALL
            SELECT trace, trial, -1, NULL, NULL, {answer}
            FROM results SEMI JOIN result_lines USING (trace, trial) {named} WHERE version = $version
        )
        SELECT *, position = min(position) OVER same AS is_first, position = max(position) OVER same AS is_last,
               answer <> arg_min(answer, position) OVER same AS differs,
               $replace AND arg_max(answer, position) OVER same <> arg_min(answer, position) OVER same AS replaced
        FROM answers WINDOW same AS (PARTITION BY trace, trial)
        """,
        version=version,
        replace=replace,
    )
    sql.run(
        """
        INSERT INTO conflicts
        SELECT line, 'Trace ' || trace_id || ' already has another result from ' || $key || '.'
        FROM repeats WHERE differs
        """,
        key=key,
    )
    same = "(FROM repeats WHERE NOT (is_first OR differs OR replaced)) USING (trace, trial)"
    stored = f"FROM results SEMI JOIN {same} WHERE version = {version:d}"
    journal.note_repeats(sql, stored, journal.IDENTITIES["results"])
    losers = "(trace, trial) IN (SELECT trace, trial FROM repeats WHERE replaced AND position = -1)"
    overwritten = journal.take_out(sql, "results", f"version = {version:d} AND {losers}") if replace else 0
    inserted = sql.value(
        """
        INSERT INTO results BY NAME
        SELECT * EXCLUDE (position, line, trace_id) FROM result_lines
        ANTI JOIN (FROM repeats WHERE NOT if(replaced, is_last, is_first)) USING (position)
        """
    )
    return inserted - overwritten, sql.value(
        "SELECT count(*) FROM repeats WHERE NOT is_first AND NOT differs"
    )


# Gold labels, and the reviews in one of our own label exports.


def _side(label: str) -> str:
    """Return SQL that does what `side_of` does. A label that is no word for yes or no stays as it is."""
    cases = (f"WHEN '{word}' THEN '{side}'" for word, side in SIDES.items())
    return f"CASE lower(trim({label})) {' '.join(cases)} ELSE {label} END"


def _map_labels(sql: Sql, table: str, in_order: str) -> None:
    """Create the table `label_map`, with the id of each label that `table` gives to a question."""
    sql.run("CREATE OR REPLACE TEMP TABLE label_map (question TEXT, label TEXT, label_id INTEGER)")
    for question, names in sql.rows(
        f"""
        SELECT question, list(label ORDER BY first)
        FROM (SELECT question, label, min({in_order}) AS first FROM {table} WHERE label IS NOT NULL GROUP BY ALL)
        GROUP BY ALL
        """
    ):
        ids = label_ids(sql, question, names)
        insert = "INSERT INTO label_map SELECT $question, unnest($names), unnest($ids)"
        sql.run(insert, question=question, names=list(ids), ids=list(ids.values()))


def _load_labels(sql: Sql, replace: bool, notes: list[Finding]) -> tuple[int, int]:
    asked = f"""(
        SELECT * REPLACE (
            if(question IN (SELECT question FROM classifiers WHERE kind = 'noul'), {_side("label")}, label) AS label
        )
        FROM (
            SELECT given.* REPLACE (coalesce(classifiers.question, given.question, classifier, '') AS question)
            FROM new_labels given
            LEFT JOIN classifiers ON classifiers.key = classifier AND given.question IS NULL
        )
    )"""
    if blanks := sql.column(
        f"""
        SELECT DISTINCT label FROM {asked} given
        WHERE lower(label) IN {_NO_LABEL} AND source IS NULL
          AND label NOT IN (SELECT name FROM labels WHERE given.question IN (question, ''))
          AND (lower(label) <> 'none' OR question IN (SELECT question FROM classifiers EXCEPT {_MAY_SKIP}))
        ORDER BY label
        """
    ):
        words = ", ".join(f"'{word}'" for word in blanks)
        asked = f"(FROM {asked} WHERE label IS NULL OR label NOT IN ({words}))"
        notes.append(
            Finding(f"{listed(map(repr, blanks))} is read as no gold label, since no classifier offers it.")
        )
    _map_labels(sql, asked, in_order="position")
    notes += gold.resolve_numbers(
        sql,
        f"""(
            SELECT key AS trace, label_id AS label FROM {asked} given JOIN label_map USING (question, label)
            JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        )""",
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_lines AS
        SELECT position, line, trace_id, key AS trace, given.question, today.current_id AS label,
            coalesce(picked, false) AS picked,
               reviewer, source, blind, note, created_at, draw, sample
        FROM {asked} given
        JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        ANTI JOIN mismatched_lines USING (line, key)
        LEFT JOIN label_map ON label_map.question = given.question AND label_map.label = given.label
        LEFT JOIN current_labels today ON today.id = label_id
        """
    )
    sql.run(
        """
        CREATE OR REPLACE TEMP TABLE file_labels AS
        SELECT trace, question, draw, source IS NULL AND sample IS NULL AND NOT picked AS plain
        FROM label_lines WHERE label IS NOT NULL
        """
    )
    for table, reviewer in (
        ("imported_labels", "if(superseded, '', NULL)"),
        ("reviews", "lower(stored.reviewer)"),
    ):
        stored = f"""
            FROM (FROM {table} WHERE trace IN (SELECT key FROM trace_keys WHERE NOT is_new)) stored
            SEMI JOIN (FROM label_lines JOIN current_labels USING (question) WHERE current_id = label) given
                ON given.trace = stored.trace AND given.id = stored.label
                AND lower(given.reviewer) IS NOT DISTINCT FROM {reviewer}
        """
        journal.note_repeats(sql, stored, journal.IDENTITIES[table])
    # A results export repeats the gold label without its source. As an import, one given in view would count.
    echoes: int = sql.value("SELECT count(*) FROM label_lines WHERE source = 'export' AND reviewer IS NULL")
    if echoes:
        echoes = sql.value(
            """
            DELETE FROM label_lines USING gold
            WHERE source = 'export' AND reviewer IS NULL AND gold.trace = label_lines.trace
              AND gold.question = label_lines.question AND gold.label = label_lines.label
            """
        )
    imported, conflicting = _load_imported(sql, replace)
    added = imported + _load_reviews(sql)
    notes += gold.differences(sql)
    return added, max(0, sql.value("SELECT count(*) FROM label_lines") + echoes - added - conflicting)


def _load_imported(sql: Sql, replace: bool) -> tuple[int, int]:
    pick = "arg_max" if replace else "arg_min"
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_winners AS
        WITH given AS (
            SELECT trace, question, {pick}(label, position) AS label, arg_min(label, position) AS first,
                   bool_or(picked) AS picked, min(created_at) AS created_at
            FROM label_lines WHERE reviewer IS NULL AND label IS NOT NULL GROUP BY ALL
        ),
        stored AS (
            SELECT trace, imported.question, current_id AS label, picked
            FROM imported_labels imported JOIN current_labels ON id = label WHERE NOT superseded
        )
        SELECT given.* REPLACE (given.picked OR coalesce(stored.picked, false) AS picked),
            stored.label IS NULL AS is_new, coalesce(stored.label, first) AS standing,
               $replace AND stored.label <> given.label AS replaces
        FROM given LEFT JOIN stored USING (trace, question)
        """,
        replace=replace,
    )
    conflicting = sql.value(
        """
        INSERT INTO conflicts
        SELECT line, 'Trace ' || trace_id || ' already has the gold label ' || name || '.'
        FROM label_lines JOIN label_winners USING (trace, question) JOIN labels ON labels.id = standing
        WHERE reviewer IS NULL AND label_lines.label <> standing
        """
    )
    sql.run(
        """
        UPDATE imported_labels SET superseded = true FROM label_winners winner
        WHERE replaces AND winner.trace = imported_labels.trace AND winner.question = imported_labels.question
        """
    )
    sql.run(
        """
        INSERT INTO imported_labels (trace, question, label, picked, superseded, created_at)
        SELECT trace, question, label, picked, false, coalesce(created_at::TIMESTAMP, $now)
        FROM label_winners WHERE is_new OR replaces ORDER BY question, trace
        """,
        now=now(),
    )
    return sql.value("SELECT count(*) FROM label_winners WHERE is_new"), conflicting


def _load_reviews(sql: Sql) -> int:
    """Store the labels that name a reviewer, unless that reviewer has the same or a newer one stored."""
    added: int = sql.value(
        """
        INSERT INTO reviews BY NAME
        WITH latest AS (
            SELECT trace, reviews.question, lower(reviewer) AS who, blind, max(created_at) AS stored_at,
                   arg_max_null(current_id, reviews.id) AS stored_label
            FROM kept_reviews reviews LEFT JOIN current_labels ON current_labels.id = label GROUP BY ALL
        )
        SELECT trace, question, label, reviewer, coalesce(source, 'import') AS source, blind, note, sample,
               picked AND coalesce(source = 'import', true) AS picked,
               coalesce(created_at::TIMESTAMP, $now) AS created_at
        FROM (
            SELECT * REPLACE (coalesce(blind, true) AS blind), lower(reviewer) AS who FROM label_lines
            WHERE reviewer IS NOT NULL
            QUALIFY position = max(position) OVER (PARTITION BY trace, question, who, blind, created_at)
        ) label_lines
        LEFT JOIN latest USING (trace, question, who, blind)
        WHERE stored_at IS NULL OR coalesce(label_lines.created_at > stored_at, label IS DISTINCT FROM stored_label)
        ORDER BY label_lines.created_at, position
        """,
        now=now(),
    )
    return added


def attach_waiting_labels(sql: Sql) -> list[Finding]:
    """Copy labels that came without a question to each classifier that answers their traces.

    A classifier takes them only if it knows some of the same labels, and only a choice takes new ones.
    """
    labels = sql.rows("SELECT question, name FROM labels")  # Most batches need none of the three steps.
    if any(side_of(name) not in (None, name) for _, name in labels):
        _merge_side_words(sql)
    if any(not question for question, _ in labels):
        _attach(sql)
    return gold.resolve_numbers(sql, _STORED_LABELS) if any(whole(name) for _, name in labels) else []


def _attach(sql: Sql) -> None:
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE attached AS
        WITH waiting AS (
            SELECT trace, name, picked, created_at, NULL AS reviewer
            FROM imported_labels JOIN labels ON id = label WHERE labels.question = '' AND NOT superseded
            UNION ALL
            SELECT trace, name, picked, review.created_at, reviewer
            FROM (FROM standing_reviews(false) WHERE question = '') review JOIN labels ON labels.id = label
        ),
        spelled AS (
            SELECT DISTINCT trace, question, kind, picked, reviewer, waiting.created_at, waiting.name AS written,
                   if(kind = 'noul', {_side("waiting.name")}, waiting.name) AS name
            FROM waiting JOIN results USING (trace)
            JOIN versions ON versions.id = results.version JOIN classifiers ON key = versions.classifier
        ),
        offered AS (
            SELECT spelled.*, known.id IS NOT NULL OR (
                -- A number that is no classifier's label may stand for one.
                NOT bool_or(known.id IS NOT NULL) OVER (PARTITION BY written)
                AND (question, try_cast(written AS DOUBLE)) IN (
                    SELECT (question, coalesce(number, try_cast(name AS DOUBLE))) FROM labels
                    WHERE coalesce(number, try_cast(name AS DOUBLE)) IS NOT NULL
                )
            ) IS true AS is_known
            FROM spelled LEFT JOIN labels known USING (question, name)
            WHERE known.id IS NOT NULL OR lower(written) NOT IN {_NO_LABEL}
        )
        SELECT DISTINCT trace, question, name AS label, picked, reviewer, created_at
        FROM (
            FROM offered QUALIFY is_known OR (kind = 'choice' AND bool_or(is_known) OVER (PARTITION BY question))
        ) given
        ANTI JOIN (
            SELECT trace, question, NULL AS who, 'infinity'::TIMESTAMP AS until FROM imported_labels
            UNION ALL SELECT trace, question, lower(reviewer), created_at FROM reviews
        ) taken ON taken.trace = given.trace AND taken.question = given.question
            AND who IS NOT DISTINCT FROM lower(reviewer) AND until >= given.created_at
        """
    )
    _map_labels(sql, "attached", in_order="label")
    sql.run(
        """
        INSERT INTO imported_labels (trace, question, label, picked, superseded, created_at)
        SELECT trace, question, label_id, picked, false, created_at
        FROM attached JOIN label_map USING (question, label) WHERE reviewer IS NULL
        """
    )
    sql.run(
        """
        INSERT INTO reviews (trace, question, label, reviewer, source, blind, picked, created_at)
        SELECT trace, question, label_id, reviewer, 'import', true, picked, created_at
        FROM attached JOIN label_map USING (question, label) WHERE reviewer IS NOT NULL
        """
    )


def _merge_side_words(sql: Sql) -> None:
    """Merge labels such as `passed` into true or false, once their question is known to be yes or no."""
    sql.run(
        f"""
        UPDATE labels SET merged_into = side.current_id FROM current_labels word, current_labels side
        WHERE word.id = labels.id AND side.question = word.question
          AND side.name = {_side("word.name")} AND side.name <> word.name
          AND word.question IN (SELECT question FROM classifiers GROUP BY ALL HAVING bool_and(kind = 'noul'))
        """
    )


def _label_notes(
    sql: Sql, classifiers: list[str], mapped: list[str], results: int, with_labels: bool
) -> list[Finding]:
    """Return warnings about labels that were stored as written, but look like a slip."""
    asked = "SELECT question FROM classifiers WHERE list_contains($keys::TEXT[], key)"
    notes = gold.lookalikes(sql, list({*mapped, *sql.column(asked, keys=classifiers)}))
    given = f"(FROM {_STORED_LABELS} WHERE trace IN (SELECT key FROM trace_keys))"
    if with_labels:
        return notes + gold.never_offered(sql, given) + gold.unused(sql, given)
    if not classifiers:
        return notes
    # Labels that came first have had their chance only once a classifier's first results are in.
    is_first = not sql.rows(f"SELECT 1 FROM results LIMIT 1 OFFSET {results:d}")
    graded = _STORED_LABELS if is_first else given
    if not sql.rows(f"SELECT 1 FROM {graded} LIMIT 1"):
        return notes
    return notes + gold.never_offered(sql, given) + gold.unused(sql, graded)
