"""What a run still has to ask, which run will ask it, and the answers as they come in."""

from typing import NamedTuple

import pyarrow as pa

from closecall.model.base import Model, now
from closecall.model.classifiers import Version
from closecall.model.results import TraceFilter
from closecall.model.runs import Call, Pending, Run, RunRequest, RunStatus
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.results.stored import Answered, add_each_versions_answers
from closecall.store.runs.history import close_dead_runs, find_run
from closecall.store.runs.journal import add_calls
from closecall.store.selection import TRACE_TIME, trace_conditions

LIVE_RUN = 0
# Spreads traces evenly from 0 to 1, and gives each the same place every time.
SAMPLE_RANK = "md5_number_lower(t.dataset || '/' || t.id) / 2 ** 64"
COMPLETE = "t.key NOT IN (SELECT trace FROM incomplete_traces)"
_FEWEST_REACHED = 30  # Fewer picked answers in a row than this may be luck.
_CLASSIFIER_DELETED = "Its classifier was deleted."


class OpenQuestion(NamedTuple):
    """A trace and trial, with the versions that have yet to answer it."""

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
def pending_traces(
    sql: Sql,
    request: RunRequest,
    versions: list[int],
    last_trace: int | None,
    chosen: list[int] | None = None,
) -> Pending:
    conditions, values = trace_conditions(sql, request.traces)
    conditions += [] if chosen is None else [key_list("t.key", chosen)]
    matching = f"FROM traces t WHERE {' AND '.join([*conditions, COMPLETE])}"
    with_text, without_text = sql.rows(
        f"SELECT count(*) FILTER (has_text), count(*) FILTER (NOT has_text) {matching}", **values
    )[0]
    drawn = f"ORDER BY {SAMPLE_RANK} LIMIT {request.sample:d}" if request.sample else ""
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
def open_questions(sql: Sql, request: RunRequest, versions: list[int], keys: list[int]) -> list[OpenQuestion]:
    """List the answers that these traces lack, in their order. An error counts as no answer."""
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
    return [OpenQuestion(*place, lacking) for place, lacking in grouped.items()]


@writes
def claim(
    sql: Sql, run: int, request: RunRequest, versions: list[int], keys: list[int], members: list[int]
) -> tuple[list[OpenQuestion], list[int], int]:
    """Claim questions for a run. Also return the traces that other runs hold, and how many were deleted.

    `members` are the versions that its cascades may pass on to.
    """
    close_dead_runs(sql)
    busy = sql.column(
        f"SELECT DISTINCT trace FROM run_claims WHERE {key_list('version', versions + members)} "
        f"AND {key_list('trace', keys)}"
    )
    there = set(sql.column(f"SELECT key FROM traces WHERE {key_list('key', keys)}"))
    questions = open_questions(
        sql, request, versions, [key for key in keys if key in there and key not in busy]
    )
    rows = [
        {"run": run, "version": version, "trace": trace, "trial": trial}
        for trace, trial, lacking in questions
        for version in lacking + members
    ]
    if rows:
        # Arrow loads pandas on first use. Here that is before any call, so no answer waits for it.
        with sql.using(claimed=pa.Table.from_pylist(rows)):
            sql.run("INSERT INTO run_claims BY NAME FROM claimed")
    return questions, busy, len(keys) - len(there)


class CheckIn(Model):
    """The calls, answers and state that a run reports at each check-in."""

    calls: list[Call]
    answers: list[tuple[Version, list[Answered]]]
    finished: list[int]  # Traces that it is done with.
    connections: list[str]  # The saved ones that it uses.
    waiting: str | None


class CheckInReply(Model):
    """The reply to a run's check-in: which traces it still holds, and whether to stop."""

    run: Run | None  # It goes when its classifiers are deleted.
    claimed: list[int]  # A trace that is no longer among these has been deleted.
    cancels: int = 0
    halt: tuple[RunStatus, str | None] | None = None


@writes
def record_answers(sql: Sql, run: int, progress: CheckIn) -> CheckInReply:
    """Store calls and their answers together. A call is kept even if its trace or classifier has gone."""
    add_calls(sql, progress.calls)
    found = sql.rows("SELECT live, cancels, versions FROM runs WHERE id = $run", run=run)
    if not found:
        return CheckInReply(run=None, claimed=[], halt=("failed", _CLASSIFIER_DELETED))
    live, cancels, ids = found[0]
    there = dict(sql.rows("SELECT id, classifier FROM versions"))
    keys = {version: there[version] for version in ids if version in there}
    # A claim goes when its trace is deleted or gets another text, and the answer is then about nothing.
    held = set(sql.column("SELECT DISTINCT trace FROM run_claims WHERE run = $run", run=run))
    batches = [
        (
            version,
            [one for one in answers if one.trace_key in held and (one.answer.error is not None) == failed],
        )
        for version, answers in progress.answers
        if version.id in there
        for failed in (False, True)
    ]
    counts = add_each_versions_answers(sql, batches, LIVE_RUN if live else run)
    for version, answers in batches:
        correct_picked(sql, version, answers, LIVE_RUN if live else run)
    # The answers of a cascade's members are kept, and are no part of its progress.
    stored = [count * (version.id in keys) for count, (version, _) in zip(counts, batches, strict=True)]
    sql.run(
        """
        UPDATE runs SET answered = answered + $answered, errors = errors + $errors, waiting = $waiting
        WHERE id = $run
        """,
        run=run,
        answered=sum(stored[::2]),
        errors=sum(stored[1::2]),
        waiting=progress.waiting,
    )
    if progress.finished:
        sql.run(
            f"DELETE FROM run_claims WHERE run = $run AND {key_list('trace', progress.finished)}", run=run
        )
    halt: tuple[RunStatus, str | None] | None = None
    if len(keys) < len(ids):
        halt = "failed", _CLASSIFIER_DELETED
    elif removed := set(progress.connections) - set(sql.column("SELECT name FROM connections")):
        halt = "failed", f"Its connection {min(removed)} was removed."
    elif live and set(keys.values()) - set(sql.column("SELECT classifier FROM deployments WHERE NOT paused")):
        halt = "cancelled", None
    claimed = sql.column("SELECT DISTINCT trace FROM run_claims WHERE run = $run", run=run)
    return CheckInReply(run=find_run(sql, run), claimed=claimed, cancels=cancels, halt=halt)


def correct_picked(sql: Sql, version: Version, answers: list[Answered], run: int | None) -> None:
    """Mark which of these new answers are picked, where that depends on what else asks this version."""
    keys = [one.trace_key for one in answers]
    from_run = "run IS NULL" if run is None else f"run = {run:d}"
    these = f"version = {version.id:d} AND {from_run} AND {key_list('trace', keys)}"
    with sql.touching(keys):
        if any(one.is_picked for one in answers):
            # Live classification would have asked about these traces anyway, and now never will.
            wanted = f"""
                SELECT key FROM traces t JOIN deployments d ON classifier = $key AND NOT paused
                WHERE {key_list("key", keys)} AND added_at >= deployed_at AND {SAMPLE_RANK} < sample_rate
                  AND t.dataset = coalesce(d.dataset, t.dataset)
            """
            sql.run(
                f"UPDATE results SET is_picked = false WHERE {these} AND trace IN ({wanted})", key=version.key
            )
        elif answers and run != LIVE_RUN:
            # A run skips the picked answers, so what it asks about is the untypical rest.
            skipped = f"SELECT trace_dataset FROM results WHERE version = {version.id:d} AND is_picked"
            sql.run(f"UPDATE results SET is_picked = true WHERE {these} AND trace_dataset IN ({skipped})")


@writes
def count_reached_answers(sql: Sql, request: RunRequest, versions: list[int]) -> None:
    """Let the picked answers count among a run's traces, up to the first trace that has no result.

    The filter and chance chose those traces, and every one of them is answered, so together they are typical.
    """
    conditions, values = trace_conditions(sql, request.traces)
    drawn = f"ORDER BY {SAMPLE_RANK} LIMIT {request.sample:d}" if request.sample else ""
    wanted = (
        f"SELECT key, dataset FROM traces t WHERE {' AND '.join([*conditions, COMPLETE, 'has_text'])} {drawn}"
    )
    for version in sql.column(
        f"SELECT DISTINCT version FROM results WHERE {key_list('version', versions)} AND is_picked"
    ):
        sql.run(
            f"""
            UPDATE results SET is_picked = false, asked_at = created_at, created_at = $now
            WHERE version = {version:d} AND is_picked AND trace IN (
                SELECT key FROM (
                    SELECT *, min(key) FILTER (key NOT IN (SELECT trace FROM results WHERE version = {version:d}))
                              OVER (PARTITION BY dataset) AS gap
                    FROM ({wanted})
                )
                WHERE gap IS NULL OR key < gap
                QUALIFY gap IS NULL OR count(*) OVER (PARTITION BY dataset) >= {_FEWEST_REACHED}
            )
            """,
            now=now(),
            **values,
        )
