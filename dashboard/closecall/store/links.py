"""Saved links, and what each has pulled and pushed."""

import json
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from closecall.model.links import Link, LinkState, SavedLink
from closecall.store.engine.sql import Sql, reads, writes

Spans = dict[str, list[str]]  # By trace id.


class LinkedTrace(NamedTuple):
    key: int
    id: str
    time: datetime
    label: str | None  # The gold label, if someone reviewed it here.
    environment: str | None


@reads
def stored_links(sql: Sql) -> list[SavedLink]:
    rows = sql.rows("SELECT settings, state FROM links ORDER BY name")
    return [SavedLink(**json.loads(settings), **json.loads(state)) for settings, state in rows]


@writes
def put_link(sql: Sql, link: Link) -> None:
    """Save a link. A new source clears its history, and a new dataset makes it pull from the start."""
    before = next((one for one in stored_links(sql) if one.name == link.name), None)
    settings = link.model_dump_json(include=set(Link.model_fields))
    if before is None or before.source != link.source:
        delete_link(sql, link.name)
        sql.run("INSERT INTO links VALUES ($name, $settings, '{}')", name=link.name, settings=settings)
        return
    sql.run("UPDATE links SET settings = $settings WHERE name = $name", name=link.name, settings=settings)
    if before.dataset != link.dataset:
        set_state(sql, link, LinkState(classifiers=before.classifiers))


@writes
def set_state(sql: Sql, link: Link, state: LinkState) -> None:
    """Save a link's progress, unless the link was pointed elsewhere during the pull."""
    if (link.name, link.source, link.dataset) in [(o.name, o.source, o.dataset) for o in stored_links(sql)]:
        sql.run(
            "UPDATE links SET state = $state WHERE name = $name",
            name=link.name,
            state=state.model_dump_json(),
        )


@writes
def delete_link(sql: Sql, name: str) -> None:
    sql.run("DELETE FROM links WHERE name = $name", name=name)
    for table in ("link_traces", "link_pushes"):
        sql.run(f"DELETE FROM {table} WHERE link = $name", name=name)


@reads
def stored_texts(sql: Sql, dataset: str, ids: list[str]) -> dict[str, bool]:
    """For each of these traces that has text, return whether it has a result or a label."""
    with sql.using(wanted=pa.table({"id": pa.array(ids, pa.string())})):
        return dict(
            sql.rows(
                """
                SELECT id, key IN (SELECT trace FROM results) OR key IN (SELECT trace FROM reviews)
                           OR key IN (SELECT trace FROM imported_labels)
                FROM traces SEMI JOIN wanted USING (id) WHERE dataset = $dataset AND has_text
                """,
                dataset=dataset,
            )
        )


@writes
def record_pulled(sql: Sql, link: str, dataset: str, spans: Spans) -> None:
    columns = [pa.array(spans, pa.string()), pa.array(spans.values(), pa.list_(pa.string()))]
    with sql.using(pulled=pa.table(columns, ["id", "spans"])):
        sql.run(
            """
            DELETE FROM link_traces
            WHERE link = $link
              AND trace IN (SELECT key FROM traces SEMI JOIN pulled USING (id) WHERE dataset = $dataset)
            """,
            link=link,
            dataset=dataset,
        )
        sql.run(
            """
            INSERT INTO link_traces
            SELECT $link, key, spans FROM traces JOIN pulled USING (id) WHERE dataset = $dataset
            """,
            link=link,
            dataset=dataset,
        )


@reads
def newest_spans(sql: Sql, link: str, dataset: str, traces: int) -> Spans:
    return dict(
        sql.rows(
            """
            SELECT id, spans FROM link_traces JOIN traces ON key = trace
            WHERE link = $link AND dataset = $dataset ORDER BY timestamp DESC LIMIT $traces
            """,
            link=link,
            dataset=dataset,
            traces=traces,
        )
    )


@reads
def linked_traces(
    sql: Sql, link: str, dataset: str, question: str, after: int, most: int
) -> list[LinkedTrace]:
    rows = sql.rows(
        """
        WITH reviewed AS (
            SELECT trace, name FROM gold JOIN current_labels ON id = label
            WHERE gold.question = $question AND trace > $after AND trace IN (
                SELECT trace FROM kept_reviews WHERE question = $question AND source <> 'import' AND label IS NOT NULL
            )
        )
        SELECT key, id, coalesce(timestamp, added_at), name, metadata ->> 'environment'
        FROM link_traces JOIN traces ON key = trace LEFT JOIN reviewed USING (trace)
        WHERE link = $link AND dataset = $dataset AND key > $after ORDER BY key LIMIT $most
        """,
        link=link,
        dataset=dataset,
        question=question,
        after=after,
        most=most,
    )
    return [LinkedTrace(*row) for row in rows]


@reads
def reviewed_questions(sql: Sql) -> list[str]:
    return sql.column("SELECT DISTINCT question FROM kept_reviews WHERE source <> 'import' ORDER BY ALL")


@reads
def undone_among(sql: Sql, imports: list[int]) -> list[int]:
    query = (
        "SELECT id FROM imports WHERE undone_at IS NOT NULL AND id IN (SELECT unnest($imports::INTEGER[]))"
    )
    return sql.column(query, imports=imports)


@reads
def pushed_digests(sql: Sql, link: str, ids: list[str]) -> dict[str, str]:
    query = "SELECT id, digest FROM link_pushes WHERE link = $link AND id IN (SELECT unnest($ids::TEXT[]))"
    return dict(sql.rows(query, link=link, ids=ids))


@writes
def record_pushed(sql: Sql, link: str, digests: dict[str, str]) -> None:
    values = {"link": link, "ids": list(digests), "digests": list(digests.values())}
    sql.run("DELETE FROM link_pushes WHERE link = $link AND id IN (SELECT unnest($ids::TEXT[]))", **values)
    sql.run("INSERT INTO link_pushes SELECT $link, unnest($ids::TEXT[]), unnest($digests::TEXT[])", **values)
