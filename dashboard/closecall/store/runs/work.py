"""What a run still has to ask, which run will ask it, and the answers as they come in."""

from typing import NamedTuple

from closecall.model.catalog import Version
from closecall.model.filters import TraceFilter
from closecall.model.runs import Pending, Run, RunRequest
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.results.stored import Answered, add_answers
from closecall.store.runs.history import close_dead_runs, stored_run
from closecall.store.selection import TRACE_TIME, trace_conditions

LIVE_RUN = 0
# Spreads traces evenly from 0 to 1, and gives each the same place every time.
DRAW = "md5_number_lower(t.dataset || '/' || t.id) / 2 ** 64"
COMPLETE = "t.key NOT IN (SELECT trace FROM incomplete_traces)"


class Question(NamedTuple):
    """One request's worth: the versions that have yet to answer a trace in a trial."""

    trace: int
    trial: int
    versions: list[int]


@reads
def recent_trace_keys(sql: Sql, wanted: TraceFilter, count: int) -> list[int]:
    conditions, values = trace_conditions(sql, wanted)
    return sql.column(
        f"""
        SELECT key FROM traces t WHERE {" AND ".join([*conditions, "t.has_text", COMPLETE])}
        ORDER BY {TRACE_TIME} DESC, key LIMIT {count:d}
        """,
        **values,
    )


@reads
def pending_traces(sql: Sql, request: RunRequest, versions: list[int], last_trace: int | None) -> Pending:
    conditions, values = trace_conditions(sql, request.traces)
    matching = f"FROM traces t WHERE {' AND '.join([*conditions, COMPLETE])}"
    with_text, without_text = sql.rows(
        f"SELECT count(*) FILTER (has_text), count(*) FILTER (NOT has_text) {matching}", **values
    )[0]
    drawn = f"ORDER BY {DRAW} LIMIT {request.sample:d}" if request.sample else ""
    wanted = len(versions) * request.trials
    # Errors go last, so that traces that always fail cannot keep a run from reaching new ones.
    ((keys, answers),) = sql.rows(
        f"""
        SELECT list(key ORDER BY retry, key), sum(missing) FROM (
            SELECT key, coalesce(failed, 0) > 0 AS retry,
                   {"failed" if request.only_failed else f"{wanted} - coalesce(answered, 0)"} AS missing
            FROM (SELECT key {matching} AND has_text {drawn})
            LEFT JOIN (
                SELECT trace, count(*) FILTER (outcome = 'error') AS failed,
                       count(*) FILTER (outcome <> 'error' AND trial < {request.trials:d}) AS answered
                FROM results WHERE {key_list("version", versions)} GROUP BY trace
            ) ON trace = key
            WHERE missing > 0 {"" if last_trace is None else f"AND key <= {last_trace:d}"}
            {f"ORDER BY retry, key LIMIT {request.limit:d}" if request.limit else ""}
        )
        """,
        **values,
    )
    return Pending(
        keys=keys or [],
        answers=answers or 0,
        matching=min(with_text, request.sample or with_text),
        without_text=without_text,
    )


@reads
def open_questions(sql: Sql, request: RunRequest, versions: list[int], keys: list[int]) -> list[Question]:
    """What these traces lack, in their order. An error counts as no answer."""
    stored = sql.rows(
        f"""
        SELECT trace, trial, version, outcome = 'error' FROM results
        WHERE {key_list("version", versions)} AND {key_list("trace", keys)}
        """
    )
    if request.only_failed:
        missing = {row[:3] for row in stored if row[3]}
    else:
        missing = {(key, trial, v) for key in keys for trial in range(request.trials) for v in versions}
        missing -= {row[:3] for row in stored if not row[3]}
    grouped: dict[tuple[int, int], list[int]] = {}
    places = {key: place for place, key in enumerate(keys)}
    for trace, trial, version in sorted(missing, key=lambda row: (places[row[0]], row)):
        grouped.setdefault((trace, trial), []).append(version)
    return [Question(*place, lacking) for place, lacking in grouped.items()]


@writes
def claim(
    sql: Sql, run: int, request: RunRequest, versions: list[int], keys: list[int]
) -> tuple[list[Question], list[int]]:
    """The questions that are now this run's to ask, and the traces that another run is busy with."""
    close_dead_runs(sql)
    busy = sql.column(
        f"SELECT DISTINCT trace FROM run_claims WHERE {key_list('version', versions)} AND {key_list('trace', keys)}"
    )
    questions = open_questions(sql, request, versions, [key for key in keys if key not in busy])
    rows = [f"({run:d}, {v:d}, {trace:d}, {trial:d})" for trace, trial, lacking in questions for v in lacking]
    if rows:
        sql.run(f"INSERT INTO run_claims VALUES {', '.join(rows)}")
    return questions, busy


@writes
def record_answers(
    sql: Sql, run: int, batches: list[tuple[Version, list[Answered]]], settled: list[int]
) -> tuple[Run, bool]:
    """Store answers with the run's progress, and free the `settled` traces. True if it is to be cancelled."""
    stored_run(sql, run)  # It goes when its classifier is deleted.
    live, cancelled = sql.rows("SELECT live, cancel_requested FROM runs WHERE id = $run", run=run)[0]
    for version, answers in batches:
        add_answers(sql, version, answers, LIVE_RUN if live else run)
    if given := [answered.answer for _, answers in batches for answered in answers]:
        costs = [answer.cost for answer in given if answer.cost is not None]
        errors = sum(answer.error is not None for answer in given)
        sql.run(
            """
            UPDATE runs SET answered = answered + $answered, errors = errors + $errors,
                            cost = coalesce(cost + $cost::DOUBLE, cost, $cost::DOUBLE)
            WHERE id = $run
            """,
            run=run,
            answered=len(given) - errors,
            errors=errors,
            cost=sum(costs) if costs else None,
        )
    if settled:
        sql.run(f"DELETE FROM run_claims WHERE run = $run AND {key_list('trace', settled)}", run=run)
    return stored_run(sql, run), cancelled
