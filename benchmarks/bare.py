"""The plainest SQL that gives each page's figures, on Closecall's own tables.

It takes gold labels straight from the imported ones, and knows nothing of reviews, trials or merged labels.
"""

from pathlib import Path

import duckdb

from benchmarks.figures import seconds, typical

_OWN = "FROM results WHERE version = {a}"
_GOLD = "FROM results JOIN imported_labels USING (trace) WHERE version = {a}"
_PAIRS = f"FROM ({_OWN}) a JOIN (FROM results WHERE version = {{b}}) b USING (trace)"
_WEEK = "time_bucket(INTERVAL 7 DAY, trace_time)"
_BINS = ", ".join(f"histogram(floor(probabilities[{place}] * 20)::INTEGER)" for place in range(1, 9))
_MATCHING = f"{_OWN} AND trace IN (FROM found)"


def _results(source: str) -> list[str]:
    return [
        f"SELECT choice, count(*), count_if(confidence < 0.7), count(error) {source} GROUP BY ALL",
        f"SELECT count_if(choice <> label) FROM ({source}) JOIN imported_labels USING (trace)",
        f"SELECT floor(confidence * 20)::INTEGER, count(*) {source} GROUP BY ALL",
        f"SELECT {_BINS} {source}",
        f"""SELECT page.*, id, left(input, 240)
            FROM ({source} ORDER BY trace_time DESC LIMIT 25) page JOIN traces ON key = trace""",
    ]


_COMPARE = [
    f"""SELECT a.choice, b.choice, label, count(*) {_PAIRS} LEFT JOIN imported_labels USING (trace) GROUP BY ALL""",
    f"""SELECT floor(a.confidence * 100)::INTEGER, floor(b.confidence * 100)::INTEGER, count(*),
               count_if(a.choice = label), count_if(b.choice = label)
        {_PAIRS} LEFT JOIN imported_labels USING (trace) GROUP BY ALL""",
    "SELECT version, avg(cost), avg(duration_ms) FROM results WHERE version IN ({a}, {b}) GROUP BY ALL",
]
_CALIBRATE = [
    f"""SELECT choice, floor(confidence * 100)::INTEGER, count(*), count(label), count_if(choice <> label)
        FROM ({_OWN}) LEFT JOIN imported_labels USING (trace) GROUP BY ALL""",
    f"SELECT trace_time::DATE, count(*) {_OWN} GROUP BY ALL",
]
QUERIES = {
    "Overview": [
        f"SELECT min(trace_time), max(trace_time) {_OWN}",
        """SELECT version, count(*), avg(score), count_if(outcome = 'pass'), count_if(outcome = 'error'),
                  count_if(confidence < 0.7) FROM results GROUP BY ALL""",
        f"SELECT {_WEEK}, model, count(*), count_if(confidence < 0.7) {_OWN} GROUP BY ALL",
        f"SELECT {_WEEK}, choice, count(*) {_OWN} GROUP BY ALL",
    ],
    "Results": _results(_OWN),
    "Results, searching the text": [
        """CREATE OR REPLACE TEMP TABLE found AS SELECT key FROM traces
           WHERE regexp_matches(input, '{search}', 'il') OR regexp_matches(output, '{search}', 'il')""",
        *_results(_MATCHING),
    ],
    "Review": [
        f"SELECT count(*) {_OWN} AND confidence < 0.7 AND trace NOT IN (SELECT trace FROM imported_labels)",
        f"""SELECT page.*, id, input, output
            FROM ({_OWN} AND trace NOT IN (SELECT trace FROM imported_labels) ORDER BY confidence LIMIT 60) page
            JOIN traces ON key = trace""",
    ],
    "Compare": [
        *_COMPARE,
        f"SELECT trace {_PAIRS} WHERE a.choice <> b.choice ORDER BY least(a.confidence, b.confidence) DESC LIMIT 1",
    ],
    "Calibrate": [
        *_CALIBRATE,
        f"""SELECT ceil(top_probability * 10), label, count(*), count_if(choice = label), avg(top_probability)
            {_GOLD} GROUP BY ALL""",
        f"""SELECT choice, place, count(*) FROM (
                SELECT choice, top_probability, unnest(probabilities) AS other,
                       generate_subscripts(probabilities, 1) AS place
                {_OWN} AND top_probability <= 0.8
            ) WHERE other >= 0.2 AND top_probability + other >= 0.75 GROUP BY ALL""",
    ],
    "Data": [
        "SELECT dataset, count(*), count_if(has_text), min(timestamp), max(timestamp) FROM traces GROUP BY ALL",
        "SELECT version, count(*) FROM results GROUP BY ALL",
    ],
    "compare": _COMPARE,
    "calibrate": _CALIBRATE,
}
SEARCH = "lucm"


def bare_seconds(project: Path, names: list[str]) -> dict[str, float]:
    with duckdb.connect(project, read_only=True) as connection:
        ((a,), (b,)) = connection.execute("SELECT id FROM versions ORDER BY id LIMIT 2").fetchall()

        def run(name: str) -> float:
            queries = [query.format(a=a, b=b, search=SEARCH) for query in QUERIES[name]]
            return typical(
                lambda: seconds(lambda: [connection.execute(query).fetchall() for query in queries])
            )

        return {name: run(name) for name in names}
