"""Saved connections."""

import json

from closecall.model.base import now
from closecall.model.connections import Api, Connection
from closecall.store.engine.sql import Sql, reads, writes


@reads
def stored_connections(sql: Sql) -> list[Connection]:
    """List the saved connections, oldest first."""
    rows = sql.records(
        'SELECT * EXCLUDE (is_default, created_at), is_default AS "default" FROM connections ORDER BY created_at'
    )
    return [Connection(**row) for row in rows]


@writes
def put_connection(sql: Sql, connection: Connection) -> None:
    created_at = sql.value("SELECT created_at FROM connections WHERE name = $name", name=connection.name)
    delete_connection(sql, connection.name)
    sql.run(
        """
        INSERT INTO connections VALUES ($name, $url, $model, $key_env, $engine, false, $requests_per_minute,
                                        $input_price, $output_price, $created_at, $api, $extra)
        """,
        **connection.model_dump() | {"extra": json.dumps(connection.extra)},
        created_at=created_at or now(),
    )
    if connection.default:
        mark_default(sql, connection.name)


@writes
def remember_api(sql: Sql, tested: Connection, api: Api) -> None:
    """Save the wire format that a test found, unless the connection was edited during the test."""
    sql.run(
        "UPDATE connections SET api = $api WHERE (name, url, model) = ($name, $url, $model)",
        **tested.model_dump() | {"api": api},
    )


@writes
def mark_default(sql: Sql, name: str) -> None:
    sql.run("UPDATE connections SET is_default = (name = $name)", name=name)


@writes
def delete_connection(sql: Sql, name: str) -> None:
    sql.run("DELETE FROM connections WHERE name = $name", name=name)
