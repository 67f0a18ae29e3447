"""The history of runs, and what their results say about the model."""

from closecall.model.base import now
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.runs import Run, RunPlan, RunRequest, RunStatus, Stability
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.data.traces import key_list
from closecall.store.engine.leases import is_held
from closecall.store.engine.sql import Sql, Store, cached_read, reads, writes
from closecall.store.runs.journal import bill_columns, every_call

_INTERRUPTED = "This run was interrupted. Resume it to classify the other traces."
# Counted afresh when a run ends, since some of its traces may have been deleted with their answers.
_ANSWERED = """
    SELECT count(*) FROM results
    WHERE run = $run AND outcome <> 'error' AND version IN (SELECT unnest(versions) FROM runs WHERE id = $run)
"""


@writes
def add_run(sql: Sql, plan: RunPlan, lease: str, live: bool) -> Run:
    run = sql.value(
        f"""
        INSERT INTO runs (id, request, versions, last_trace, chosen, live, lease, status, total, created_at)
        VALUES ({"-nextval('ids')" if live else "DEFAULT"}, $request, $versions, $last_trace, $chosen, $live,
                $lease, 'running', $total, $now)
        RETURNING id
        """,
        request=plan.request.model_dump_json(exclude_defaults=True),
        versions=[version.id for version in plan.versions],
        last_trace=max(plan.pending.keys, default=0),
        chosen=plan.chosen,
        live=live,
        lease=lease,
        total=plan.pending.answers,
        now=now(),
    )
    return find_run(sql, run)


def find_run(store: Store, run: int) -> Run:
    with store.hold():
        found = _runs(store, dead_runs(store), run=run) if abs(run) < 2**31 else []
    if not found:
        raise NotFoundError(f"There is no run {run}.", Remedy("To list them", "runs"))
    return found[0]


def list_runs(store: Store, key: str | None = None, limit: int = 20) -> list[Run]:
    """List runs, newest first."""
    with store.hold():
        return _runs(store, dead_runs(store), key=key and find_classifier(store, key).key, limit=limit)


@reads
def run_extent(sql: Sql, run: int) -> tuple[int, list[int] | None]:
    """Return the highest trace key that a run set out to answer, and its chosen keys, if it had any."""
    return sql.rows("SELECT last_trace, chosen FROM runs WHERE id = $run", run=run)[0]


@reads
def dead_runs(sql: Sql) -> list[int]:
    running = sql.rows("SELECT id, lease FROM runs WHERE status = 'running'")
    return [run for run, lease in running if not is_held(sql.path, lease)]


@writes
def close_dead_runs(sql: Sql) -> None:
    for run in dead_runs(sql):
        end_run(sql, run, "interrupted", _INTERRUPTED, [])


@writes
def end_run(sql: Sql, run: int, status: RunStatus, message: str | None, notes: list[str]) -> Run:
    sql.run("DELETE FROM run_claims WHERE run = $run", run=run)
    sql.run(f"UPDATE runs SET answered = ({_ANSWERED}) WHERE id = $run AND NOT live", run=run)
    # A finished run's total leaves out what another run answered meanwhile.
    sql.run(
        """
        UPDATE runs SET status = $status, message = $message, notes = $notes, finished_at = $now, waiting = NULL,
                        total = if($status = 'finished', answered + errors, total)
        WHERE id = $run
        """,
        run=run,
        status=status,
        message=message,
        notes=notes,
        now=now(),
    )
    if status == "finished":
        answered = "SELECT unnest(versions) FROM runs WHERE id = $run AND NOT live"
        sql.run(f"UPDATE versions SET unfinished = false WHERE unfinished AND id IN ({answered})", run=run)
    ended = find_run(sql, run)
    sql.run("DELETE FROM runs WHERE id = $run AND live", run=run)
    return ended


@writes
def cancel_run(sql: Sql, run: int) -> Run:
    """Cancel a run, in any process. It waits for the calls under way, unless cancelled a second time."""
    sql.run("UPDATE runs SET cancels = cancels + 1 WHERE id = $run", run=find_run(sql, run).id)
    return find_run(sql, run)


@cached_read
def latest_model(sql: Sql, version: int) -> str | None:
    """Return the resolved model of a version's newest answer."""
    model: str | None = sql.value(
        "SELECT arg_max(model, created_at) FROM results WHERE version = $version", version=version
    )
    return model


@cached_read
def stability(sql: Sql, version: int) -> Stability:
    (counts,) = sql.records(
        """
        SELECT count(*) AS traces, count(*) FILTER (labels > 1) AS changed FROM (
            SELECT count(DISTINCT coalesce(today.current_id, 0)) AS labels
            FROM results r LEFT JOIN current_labels today ON today.id = r.choice
            WHERE version = $version AND outcome <> 'error'
              AND trace IN (SELECT trace FROM results WHERE version = $version AND trial > 0)
            GROUP BY trace HAVING count(*) > 1
        )
        """,
        version=version,
    )
    return Stability(**counts)


@reads
def commonest_errors(sql: Sql, run: int) -> list[tuple[str, int]]:
    """Count a run's three commonest errors, among those that no later answer has replaced."""
    return sql.rows(
        "SELECT error, count(*) FROM results WHERE run = $run AND outcome = 'error' "
        "GROUP BY error ORDER BY 2 DESC, 1 LIMIT 3",
        run=run,
    )


@reads
def _runs(
    sql: Sql, dead: list[int], run: int | None = None, key: str | None = None, limit: int = 1
) -> list[Run]:
    """Read one run or the latest, showing the dead ones as `close_dead_runs` will store them.

    `dead` comes from an earlier transaction, so a run that ended well in between shows how it ended.
    """
    own = "list_has_any(versions, (SELECT list(id) FROM versions WHERE classifier = $key))" if key else "true"
    calls, call_values = every_call(sql)
    refs = dict(sql.rows("SELECT id, classifier || '@' || number FROM versions"))
    rows = sql.records(
        f"""
        SELECT * EXCLUDE (last_trace, chosen, live, lease, cancels), cancels > 0 AND status = 'running' AS cancelling
        FROM runs WHERE {f"NOT live AND {own}" if run is None else "id = $run"} ORDER BY id DESC LIMIT {limit:d}
        """,
        run=run,
        key=key,
    )
    ids = key_list("run", [row["id"] for row in rows])
    bills = {
        bill.pop("run"): bill
        for bill in sql.records(
            f"SELECT run, {bill_columns()} FROM {calls} WHERE {ids} GROUP BY run", **call_values
        )
    }
    for row in rows:
        row |= bills.get(row["id"], {})
        if row["status"] == "running" and row["id"] in dead:
            row |= {"status": "interrupted", "message": _INTERRUPTED, "waiting": None, "cancelling": False}
            row["answered"] = sql.value(_ANSWERED, run=row["id"])
        row["request"] = RunRequest.model_validate_json(row["request"])
        row["versions"] = [refs[version] for version in row["versions"] if version in refs]
    return [Run(**row) for row in rows]
