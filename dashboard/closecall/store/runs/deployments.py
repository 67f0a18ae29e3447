"""Classifiers that score new traces, and the traces that they have yet to score."""

from datetime import datetime, timedelta

from closecall.model.base import now
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.runs import Deployment, LiveSettings
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.runs.work import COMPLETE, DRAW, LIVE_RUN

# A call that never reached a model cost nothing, so it is tried again for a while: outages pass.
_RETRY_EVERY = timedelta(minutes=10)
_RETRY_FOR = timedelta(days=1)


def start_of_today() -> datetime:
    return now().replace(hour=0, minute=0, second=0, microsecond=0)


@reads
def list_deployments(sql: Sql) -> list[Deployment]:
    rows = sql.records(
        f"""
        SELECT d.*, coalesce(scored, 0) AS scored_today, coalesce(spent, 0) AS spent_today
        FROM deployments d SEMI JOIN classifiers c ON c.key = d.classifier
        LEFT JOIN (
            SELECT v.classifier, count(*) FILTER (outcome <> 'error') AS scored, sum(cost) AS spent
            FROM results r JOIN versions v ON v.id = r.version
            WHERE r.run = {LIVE_RUN} AND r.created_at >= $today GROUP BY ALL
        ) today USING (classifier)
        ORDER BY deployed_at
        """,
        today=start_of_today(),
    )
    return [Deployment(**row) for row in rows]


@reads
def find_deployment(sql: Sql, key: str) -> Deployment | None:
    return next((found for found in list_deployments(sql) if found.classifier == key), None)


@writes
def put_deployment(sql: Sql, key: str, settings: LiveSettings) -> Deployment:
    """Changing the settings keeps its start, and whether it is paused."""
    values = {"key": find_classifier(sql, key).key, "now": now(), **settings.model_dump()}
    changed = sql.value(
        """
        UPDATE deployments SET sample_rate = $sample_rate, daily_cap = $daily_cap, dataset = $dataset,
                               problem = NULL, retry_at = NULL
        WHERE classifier = $key
        """,
        **values,
    )
    if not changed:
        sql.run(
            "INSERT INTO deployments VALUES ($key, $sample_rate, $daily_cap, $dataset, false, NULL, NULL, $now)",
            **values,
        )
    return next(found for found in list_deployments(sql) if found.classifier == key)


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
    """Newest first, so that a backlog never hides today. An answer by any version counts."""
    versions = sql.column("SELECT id FROM versions WHERE classifier = $key", key=deployment.classifier)
    return sql.column(
        f"""
        SELECT key FROM traces t
        ANTI JOIN (
            FROM results WHERE {key_list("version", versions)} AND created_at >= $deployed_at
        ) r ON r.trace = t.key AND (
            r.outcome <> 'error' OR r.model IS NOT NULL OR r.duration_ms IS NULL
            OR r.created_at > $retry_before OR t.added_at < $retry_since
        )
        WHERE t.added_at >= $deployed_at AND t.has_text AND {COMPLETE}
          AND ($dataset::TEXT IS NULL OR t.dataset = $dataset)
          AND {"true" if deployment.sample_rate == 1 else f"{DRAW} < $sample_rate"}
        ORDER BY key DESC LIMIT {limit:d}
        """,
        **deployment.model_dump(),
        retry_before=now() - _RETRY_EVERY,
        retry_since=now() - _RETRY_FOR,
    )


def _not_live(key: str) -> NotFoundError:
    return NotFoundError(f"{key} is not live.", Remedy("To deploy it", "live deploy", key))
