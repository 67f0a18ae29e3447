"""Alert rules, the times that they fired and cleared, and the messages still to send."""

import json
from datetime import datetime

from closecall.model.base import now
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.monitoring import Alert, AlertEvent, AnyRule, Delivery
from closecall.store.engine.sql import Sql, reads, writes

_EVENTS = "SELECT * EXCLUDE (next_attempt_at) FROM alert_events"
# Whether a rule is paused is a key in its JSON.
_RULES = """
    SELECT id, secret, dashboard_url, json_merge_patch(rule, '{"paused": null}') AS rule,
           coalesce((rule -> 'paused')::BOOLEAN, false) AS paused
    FROM alert_rules
"""


@reads
def list_alerts(sql: Sql) -> list[Alert]:
    latest = {
        row["rule"]: row for row in sql.records(f"{_EVENTS} QUALIFY id = max(id) OVER (PARTITION BY rule)")
    }
    stuck = dict(
        sql.rows("SELECT rule, arg_min(failure, id) FROM alert_events WHERE delivery = 'waiting' GROUP BY 1")
    )
    return [
        Alert(
            **row | {"rule": json.loads(row["rule"])},
            last_event=AlertEvent(**latest[row["id"]]) if row["id"] in latest else None,
            failure=stuck.get(row["id"]) or latest.get(row["id"], {}).get("failure"),
        )
        for row in sql.records(f"{_RULES} ORDER BY id")
    ]


@reads
def find_alert(sql: Sql, alert_id: int) -> Alert:
    for alert in list_alerts(sql):
        if alert.id == alert_id:
            return alert
    raise NotFoundError(f"There is no alert rule {alert_id}.", Remedy("To see the rules", "alerts list"))


@writes
def save_rule(sql: Sql, rule: AnyRule, apart_from: list[int]) -> Alert:
    """Save a rule, or resume an equal one, so that a repeated script sends no message twice."""
    for alert in list_alerts(sql):
        if alert.rule == rule and alert.id not in apart_from:
            return set_alert_paused(sql, alert.id, False)
    query = "INSERT INTO alert_rules (rule, created_at) VALUES ($rule, $now) RETURNING id"
    return find_alert(sql, sql.value(query, rule=rule.model_dump_json(), now=now()))


@writes
def set_alert_paused(sql: Sql, alert_id: int, paused: bool) -> Alert:
    query = "UPDATE alert_rules SET rule = json_merge_patch(rule, $patch) WHERE id = $id"
    sql.run(query, id=alert_id, patch=json.dumps({"paused": paused or None}))
    return find_alert(sql, alert_id)


@writes
def set_webhook(sql: Sql, alert_id: int, secret: str | None, dashboard_url: str | None) -> None:
    """Change an alert's webhook. Waiting messages, and a firing that was never announced, go to it at once."""
    alert = find_alert(sql, alert_id)
    sql.run(
        "UPDATE alert_rules SET secret = $secret, dashboard_url = coalesce($url, dashboard_url) WHERE id = $id",
        secret=secret,
        url=dashboard_url,
        id=alert_id,
    )
    sql.run(
        "UPDATE alert_events SET failure = NULL WHERE rule = $id", id=alert_id
    )  # It was the old webhook's.
    sql.run(
        """
        UPDATE alert_events SET delivery = $delivery, attempts = 0, next_attempt_at = created_at
        WHERE rule = $id AND (delivery = 'waiting' OR (id = $firing AND delivery <> 'delivered'))
        """,
        delivery="waiting" if secret else "no_webhook",
        id=alert_id,
        firing=alert.last_event.id if alert.last_event and alert.firing else None,
    )


@writes
def delete_rule(sql: Sql, alert_id: int) -> None:
    sql.run("DELETE FROM alert_events WHERE rule = $id", id=alert_id)
    sql.run("DELETE FROM alert_rules WHERE id = $id", id=alert_id)


@writes
def record_change(
    sql: Sql,
    alert_id: int,
    firing: bool,
    ref: str,
    value: float,
    results: int,
    at: datetime,
    state: str | None = None,
) -> None:
    """Record that an alert fired or cleared, unless another check has recorded this change or a later one."""
    sql.run(
        """
        INSERT INTO alert_events BY NAME
        SELECT id AS rule, $firing AS firing, $ref AS ref, $value AS value, $results AS results, $at AS created_at,
               if(secret IS NULL, 'no_webhook', 'waiting') AS delivery, 0 AS attempts, $at AS next_attempt_at,
               $state::TEXT AS state
        FROM alert_rules
        WHERE id = $id AND (
            SELECT (coalesce(arg_max(firing, id), false) <> $firing
                    OR ($firing AND arg_max_null(state, id) IS DISTINCT FROM $state))
               AND coalesce(max(created_at) <= $at, true)
            FROM alert_events WHERE rule = $id
        )
        """,
        id=alert_id,
        firing=firing,
        ref=ref,
        value=value,
        results=results,
        at=at,
        state=state,
    )


@reads
def due_events(sql: Sql, at: datetime) -> list[AlertEvent]:
    """Return each rule's oldest waiting message if it is due, so that "cleared" never overtakes "firing"."""
    oldest = "SELECT min(id) FROM alert_events WHERE delivery = 'waiting' GROUP BY rule"
    due = f"id IN ({oldest}) AND next_attempt_at <= $at AND rule IN (SELECT id FROM ({_RULES}) WHERE NOT paused)"
    rows = sql.records(f"{_EVENTS} WHERE {due} ORDER BY id", at=at)
    return [AlertEvent(**row) for row in rows]


@writes
def claim_event(sql: Sql, event: AlertEvent, until: datetime) -> bool:
    """Claim a due message, and return True to only one of the checks that try. A dead check's claim lapses."""
    query = """
        UPDATE alert_events SET attempts = attempts + 1, next_attempt_at = $until
        WHERE id = $id AND attempts = $attempts AND delivery = 'waiting'
    """
    return bool(sql.value(query, id=event.id, attempts=event.attempts, until=until))


@writes
def record_delivery(
    sql: Sql, event_id: int, delivery: Delivery, failure: str | None, retry_at: datetime
) -> None:
    sql.run(
        "UPDATE alert_events SET delivery = $delivery, failure = $failure, next_attempt_at = $at WHERE id = $id",
        id=event_id,
        delivery=delivery,
        failure=failure,
        at=retry_at,
    )
