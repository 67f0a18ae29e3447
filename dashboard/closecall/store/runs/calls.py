"""The ledger of calls, and the bills that are summed from it."""

import json
from datetime import datetime

from closecall.model.calls import Call, Spending
from closecall.store.engine.sql import Sql, appends, reads, writes

# As JSON, since for the one call of a `decide` an Arrow table takes twice as long.
_COLUMNS = dict.fromkeys(Call.model_fields, "TEXT") | {"id": "UUID", "classifiers": "TEXT[]"}


def bill_columns(cost: str = "cost") -> str:
    """The fields of a `Bill`, over rows of `calls`."""
    return f"""
        count(*) FILTER (state = 'billed') AS calls,
        sum({cost}) FILTER (state = 'billed') AS cost,
        count(*) FILTER (state = 'billed' AND cost IS NULL) AS unpriced,
        count(*) FILTER (state = 'unanswered') AS unanswered,
        sum({cost}) FILTER (state = 'unanswered') AS may_be_billed
    """


@appends
def add_calls(sql: Sql, calls: list[Call]) -> None:
    """One that is there already is skipped. One that is still `sent` will never be answered now."""
    kept = [call.model_dump(mode="json") for call in calls if call.state != "refused"]
    if kept:
        sql.run(
            f"""
            INSERT INTO calls BY NAME
            SELECT * REPLACE (if(state = 'sent', 'unanswered', state) AS state)
            FROM (SELECT unnest(from_json($made, '[{json.dumps(_COLUMNS)}]'), max_depth := 2))
            WHERE id NOT IN (SELECT id FROM calls WHERE sent_at >= $first)
            """,
            made=json.dumps(kept),
            first=min(call.sent_at for call in calls),
        )


@writes
def add_recovered_calls(sql: Sql, calls: list[Call]) -> None:
    """In turn with other writers, since two processes may find the same journal."""
    add_calls(sql, calls)


@reads
def spending_since(sql: Sql, since: datetime | None) -> list[Spending]:
    rows = sql.records(
        f"""
        SELECT connection, purpose, {bill_columns()} FROM calls
        WHERE $since::TIMESTAMP IS NULL OR sent_at >= $since GROUP BY ALL ORDER BY connection, purpose
        """,
        since=since,
    )
    return [Spending(**row) for row in rows]
