"""Classifiers that score new traces, and the traces that they have yet to score."""

from datetime import datetime, timedelta

from closecall.model.base import now
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.results import MAY_BE_BILLED
from closecall.model.runs import Deployment, LiveSettings
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.runs.journal import bill_columns, every_call
from closecall.store.runs.work import COMPLETE, LIVE_RUN, SAMPLE_RANK

# A call that never reached a model cost nothing, so it is tried again for a while: outages pass.
_RETRY_EVERY = timedelta(minutes=10)
_RETRY_FOR = timedelta(days=1)
_LATEST = 10  # The results that say whether it is failing now.


def start_of_today() -> datetime:
    return now().replace(hour=0, minute=0, second=0, microsecond=0)


@reads
def list_deployments(sql: Sql) -> list[Deployment]:
    calls, values = every_call(sql)
    rows = sql.records(
        f"""
        WITH scored AS (
            SELECT v.classifier, r.error, r.created_at, r.trace FROM results r JOIN versions v ON v.id = r.version
            WHERE r.run = {LIVE_RUN} AND r.created_at >= $today - INTERVAL 1 DAY
        )
        SELECT d.*, c.definition ->> 'connection' AS named, failure,
               coalesce(scored_today, 0) AS scored_today, coalesce(errors_today, 0) AS errors_today
        FROM deployments d JOIN classifiers c ON c.key = d.classifier
        LEFT JOIN (
            SELECT classifier, count(*) - count(error) AS scored_today, count(error) AS errors_today
            FROM scored WHERE created_at >= $today GROUP BY ALL
        ) USING (classifier)
        LEFT JOIN (
            SELECT classifier, if(2 * count(error) > count(*), mode(error), NULL) AS failure FROM (
                FROM scored
                QUALIFY row_number() OVER (PARTITION BY classifier ORDER BY created_at DESC, trace DESC) <= {_LATEST}
            ) GROUP BY classifier
        ) USING (classifier)
        ORDER BY deployed_at
        """,
        today=start_of_today(),
    )
    bills = sql.records(
        f"""
        SELECT classifier, {bill_columns("cost / len(classifiers)")}
        FROM (SELECT *, unnest(classifiers) AS classifier FROM {calls} WHERE purpose = 'live' AND sent_at >= $today)
        GROUP BY classifier
        """,
        today=start_of_today(),
        **values,
    )
    today = {bill.pop("classifier"): bill for bill in bills}
    for row in rows:
        row |= {
            "connection": row.pop("named") or row["connection"],
            "today": today.get(row["classifier"], {}),
        }
    return [Deployment(**row) for row in rows]


@reads
def find_deployment(sql: Sql, key: str) -> Deployment | None:
    return next((found for found in list_deployments(sql) if found.classifier == key), None)


@writes
def put_deployment(sql: Sql, key: str, settings: LiveSettings) -> Deployment:
    """Deploy a classifier, or change its settings. A change keeps its start, and whether it is paused."""
    values = {"key": find_classifier(sql, key).key, "now": now(), **settings.model_dump()}
    changed = sql.value(
        """
        UPDATE deployments SET sample_rate = $sample_rate, daily_cap = $daily_cap, dataset = $dataset,
                               connection = $connection, problem = NULL, retry_at = NULL
        WHERE classifier = $key
        """,
        **values,
    )
    if not changed:
        sql.run(
            """
            INSERT INTO deployments
            VALUES ($key, $sample_rate, $daily_cap, $dataset, false, NULL, NULL, $now, $connection)
            """,
            **values,
        )
    return next(found for found in list_deployments(sql) if found.classifier == key)


@writes
def name_connection(sql: Sql, key: str, connection: str) -> None:
    sql.run("UPDATE deployments SET connection = $name WHERE classifier = $key", key=key, name=connection)


@writes
def set_paused(sql: Sql, key: str, paused: bool) -> None:
    query = "UPDATE deployments SET paused = $paused, problem = NULL, retry_at = NULL WHERE classifier = $key"
    if not sql.value(query, key=key, paused=paused):
        raise _not_live(key)


@writes
def remove_deployment(sql: Sql, key: str) -> None:
    if not sql.value("DELETE FROM deployments WHERE classifier = $key", key=key):
        raise _not_live(key)


@writes
def set_problem(sql: Sql, key: str, problem: str | None, retry_at: datetime | None) -> None:
    sql.run(
        "UPDATE deployments SET problem = $problem, retry_at = $retry_at WHERE classifier = $key",
        key=key,
        problem=problem,
        retry_at=retry_at,
    )


@reads
def waiting_traces(sql: Sql, deployment: Deployment, limit: int) -> list[int]:
    """List the traces that no version has scored, newest first, so that a backlog never hides today."""
    versions = sql.column("SELECT id FROM versions WHERE classifier = $key", key=deployment.classifier)
    return sql.column(
        f"""
        SELECT key FROM traces t
        ANTI JOIN (
            FROM results WHERE {key_list("version", versions)} AND created_at >= $deployed_at
        ) r ON r.trace = t.key AND (
            r.outcome <> 'error' OR r.model IS NOT NULL OR r.duration_ms IS NULL
            OR contains(r.details, '{MAY_BE_BILLED}')
            OR r.created_at > $retry_before OR t.added_at < $retry_since
        )
        WHERE t.added_at >= $deployed_at AND t.has_text AND {COMPLETE}
          AND ($dataset::TEXT IS NULL OR t.dataset = $dataset)
          AND {"true" if deployment.sample_rate == 1 else f"{SAMPLE_RANK} < $sample_rate"}
        ORDER BY key DESC LIMIT {limit:d}
        """,
        **deployment.model_dump(),
        retry_before=now() - _RETRY_EVERY,
        retry_since=now() - _RETRY_FOR,
    )


def _not_live(key: str) -> NotFoundError:
    return NotFoundError(f"{key} is not live.", Remedy("To deploy it", "live deploy", key))
