"""Made-up traces and results. Every value is a hash of its row number, so each run gets the same data."""

import random
from dataclasses import dataclass
from pathlib import Path

import duckdb

from closecall.model.definitions import Definition
from closecall.store.classifiers.catalog import publish
from closecall.store.engine.database import opened

KEYS = ["topic", "rival", "third", "fourth"]
QUESTION = "topic"
MODEL = "seeded"
WEEK = 50_000  # Traces. The classifiers take turns a week at a time, so their results are interleaved.
_RANDOM_LABELS = 500  # The start of the random order, so that every page has its estimates.
_TIME = "TIMESTAMP '2026-01-01' + to_seconds(i * 12)"


@dataclass(frozen=True)
class Shape:
    """Every classifier answers every trace, and all share one question."""

    traces: int
    classifiers: int = 1
    labels: int = 8
    text: bool = True
    gold_every: int = 50
    reviews: int = 2_000


def label_names(count: int) -> list[str]:
    return [f"label_{place}" for place in range(count)]


def trace_id(row: str) -> str:
    return f"md5({row}::TEXT)"


def _uniform(*seeds: object) -> str:
    return f"(hash(hash(i) // 2 + hash({', '.join(map(str, seeds))}) // 2) % 1000000 / 1e6)"


def _truth(labels: int) -> str:
    return f"floor({labels} * {_uniform(0)} ** 2)::INTEGER"


def answers(rows: range, labels: int, seed: int = 1) -> str:
    """A query for (i, place, confidence, probabilities). The answer is right about as often as it claims."""
    return f"""
        SELECT i, place, confidence, list_transform(range({labels}), lambda k: round(CASE k
            WHEN place THEN confidence
            WHEN runner_up THEN (1 - confidence) * lead
            ELSE (1 - confidence) * (1 - lead) / {labels - 2} END, 6)) AS probabilities
        FROM (
            SELECT i, round(1 - 0.55 * {_uniform(seed, 1)} ** 3, 6) AS confidence,
                   0.4 + 0.4 * {_uniform(seed, 2)} AS lead,
                   ({_truth(labels)} + ({_uniform(seed, 3)} > confidence)::INTEGER) % {labels} AS place,
                   (place + 1 + floor(3 * {_uniform(seed, 4)})::INTEGER) % {labels} AS runner_up
            FROM range({rows.start}, {rows.stop}) numbers(i)
        )
    """


def traces(rows: int) -> str:
    """A query for (i, id, timestamp, input, output, metadata): 1 KB of text each, 50,000 to a week."""
    words = random.Random(0)
    vocabulary = ["".join(words.choices("etaoinshrdlucmfw", k=words.randint(2, 9))) for _ in range(3_000)]
    sentences = "|".join(" ".join(words.choices(vocabulary, k=30))[:99] + "." for _ in range(4_000))

    def text(places: range) -> str:
        pick = f"string_split('{sentences}', '|')[1 + (hash(i * 10 + n) % 4000)::INTEGER]"
        return f"array_to_string(list_transform({list(places)}, lambda n: {pick}), '')"

    return f"""
        SELECT i, {trace_id("i")} AS id, {_TIME} AS timestamp,
               {text(range(4))} AS input, {text(range(4, 10))} AS output,
               json_object('region', 'region_' || hash(i, 5) % 6, 'release', 'r' || i // 100000) AS metadata
        FROM range(1, {rows + 1}) numbers(i)
    """


def write_results(path: Path, rows: int, labels: int = 8) -> None:
    """As each format's users keep them: a column for each label in CSV, and else an object."""
    each = {name: f"probabilities[{place + 1}]" for place, name in enumerate(label_names(labels))}
    if path.suffix == ".csv":
        distribution = ", ".join(f"{value} AS p_{name}" for name, value in each.items())
    else:
        distribution = f"{{{', '.join(f'{name}: {value}' for name, value in each.items())}}} AS probabilities"
    columns = f"{trace_id('i')} AS trace_id, 'label_' || place AS choice, confidence, {distribution}"
    with duckdb.connect() as connection:
        connection.execute(
            f"COPY (SELECT {columns} FROM ({answers(range(1, rows + 1), labels)})) TO ?", [str(path)]
        )


def write_traces(path: Path, rows: int) -> None:
    with duckdb.connect() as connection:
        connection.execute(f"COPY (SELECT * EXCLUDE (i) FROM ({traces(rows)})) TO ?", [str(path)])


def write_project(path: Path, shape: Shape) -> None:
    """Fills the tables directly, which is many times quicker than importing."""
    options = dict.fromkeys(label_names(shape.labels))
    with opened(path) as database:
        for key in KEYS[: shape.classifiers]:
            publish(database, Definition(key=key, question=QUESTION, prompt="Which topic?", options=options))
    with duckdb.connect(path) as connection:
        _add_traces(connection, shape)
        connection.begin()
        versions = connection.execute("SELECT id, label_ids FROM versions ORDER BY id").fetchall()
        for first in range(1, shape.traces + 1, WEEK):
            for seed, (version, ids) in enumerate(versions, 1):
                week = range(first, min(first + WEEK, shape.traces + 1))
                _add_results(connection, version, ids, week, seed)
        connection.commit()
        _add_gold(connection, shape, versions[0][1])


def _add_traces(connection: duckdb.DuckDBPyConnection, shape: Shape) -> None:
    texts = "input, output, metadata," if shape.text else ""
    connection.execute(
        f"""
        INSERT INTO traces BY NAME
        SELECT i AS key, 'default' AS dataset, id, timestamp, {texts} now() AS added_at,
               {shape.text} AS has_text, 2 AS turns, 0 AS tool_calls, 0 AS tool_errors,
               place_of(id) AS place, if({shape.text}, i, NULL) AS text_hash
        FROM ({traces(shape.traces)})
        """
    )


def _add_results(
    connection: duckdb.DuckDBPyConnection, version: int, ids: list[int], rows: range, seed: int
) -> None:
    connection.execute(
        f"""
        INSERT INTO results BY NAME
        SELECT {version} AS version, i AS trace, 0 AS trial, {ids}[place + 1] AS choice, confidence,
               confidence AS top_probability, probabilities, 'imported' AS probability_source,
               'classified' AS outcome, '{MODEL}' AS model, 200 + hash(i, 6) % 300 AS duration_ms,
               0.00002 AS cost, 0 AS turns_omitted, 0 AS turns_cut, now() AS created_at,
               'default' AS trace_dataset, {_TIME} AS trace_time, true AS trace_is_timed,
               place_of({trace_id("i")}) AS trace_place, (SELECT min(added_at) FROM traces WHERE key = 1) AS trace_added
        FROM ({answers(rows, len(ids), seed)})
        """
    )


def _add_gold(connection: duckdb.DuckDBPyConnection, shape: Shape, ids: list[int]) -> None:
    labelled = f"""
        SELECT i AS trace, '{QUESTION}' AS question, {ids}[{_truth(shape.labels)} + 1] AS label, now() AS created_at
        FROM range(1, {shape.traces + 1}) numbers(i)
    """
    connection.execute(
        f"""
        INSERT INTO imported_labels BY NAME
        SELECT *, false AS picked, false AS superseded FROM ({labelled})
        WHERE trace % {shape.gold_every} = 0 OR trace IN (SELECT key FROM traces ORDER BY place LIMIT {_RANDOM_LABELS})
        """
    )
    connection.execute(
        f"""
        INSERT INTO reviews BY NAME
        SELECT *, 'seeded' AS reviewer, 'filtered' AS source, false AS blind
        FROM ({labelled}) ORDER BY hash(trace, 7) LIMIT {min(shape.reviews, shape.traces // 100)}
        """
    )
