"""`kill -9` in the middle of a write: nothing acknowledged is lost, and nothing is half written."""

import gzip
import itertools
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import httpx
import pytest

from closecall.model.connections import Connection
from closecall.store.engine.database import opened
from closecall.store.engine.sql import reads
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.connections import save_connection
from support import children, mishaps
from support.bills import assert_bills_agree
from support.engine_helpers import DESK
from support.fake_provider import FakeProvider
from support.fake_tools import PROJECT, FakePhoenix, ago
from support.seeding import seed

KILLS = 20


def moments(*phases):
    """Spread evenly over the phases of a write."""
    return [(phases[kill % len(phases)], kill / KILLS) for kill in range(KILLS)]


@reads
def rows(sql, query):
    return sql.rows(query)


def assert_killed(process):
    assert (process.wait(), "dying in" in process.log) == (-signal.SIGKILL, True), process.log
    assert "Traceback" not in process.log


def test_an_undo(child, project_store, tmp_path):
    acknowledged = set()
    for kill, moment in enumerate(moments("body", "commit", "close")):
        process = child(
            mishaps.killed_during, "undo_import", *moment, mishaps.undo_without_end, tmp_path, f"kill{kill}"
        )
        assert_killed(process)
        acknowledged |= set(re.findall(r"acknowledged (\S+)", process.log))

    stored = rows(
        project_store,
        """
        SELECT account ->> '$.datasets[0]', undone_at IS NOT NULL, count_if(input LIKE 'Message%'),
               count_if(confidence = 0.9), count_if(confidence = 0.1), count(gold.trace)
        FROM imports JOIN traces ON dataset = (account ->> '$.datasets[0]')
        LEFT JOIN results ON results.trace = key LEFT JOIN gold ON gold.trace = key
        WHERE (account ->> '$.options.replace') = 'true' GROUP BY ALL
        """,
    )
    size = mishaps.ROWS_IN_A_FILE
    assert {row[1:] for row in stored} == {(True, size, size, 0, size), (False, 0, 0, size, size)}
    assert acknowledged <= {row[0] for row in stored if row[1]}


def test_an_import(child, project_store, tmp_path):
    acknowledged = set()
    for kill, moment in enumerate(moments("body", "commit", "close")):
        importing = (mishaps.import_without_end, tmp_path, f"kill{kill}")
        process = child(mishaps.killed_during, "load", *moment, *importing)
        assert_killed(process)
        acknowledged |= set(re.findall(r"acknowledged (\S+)", process.log))

    stored = rows(
        project_store,
        """
        SELECT dataset, count(input), count(results.trace), count(gold.trace), count(DISTINCT key)
        FROM traces FULL JOIN results ON results.trace = key FULL JOIN gold ON gold.trace = key GROUP BY ALL
        """,
    )
    assert {row[1:] for row in stored} == {(mishaps.ROWS_IN_A_FILE,) * 4}
    assert acknowledged <= {row[0] for row in stored}
    assert len(acknowledged) >= KILLS
    assert len(stored) < len(list(tmp_path.glob("kill*.csv")))  # Some kills came before the commit.

    # Each process clears away the temporary files of the one before.
    child(children.command, "import", mishaps.results_file(tmp_path, "last"), "--classifier", "jev").wait()
    assert list(tmp_path.glob("tmp/*")) == []


def test_a_pull(child, project_store, closecall, monkeypatch):
    """A pull stores in parts and then notes how far it came, so a kill may fall between the two."""
    with FakePhoenix() as tool:
        monkeypatch.setenv("TOOL_KEY", tool.key)
        closecall(
            "link",
            "prod",
            "--to",
            "phoenix",
            "--url",
            tool.url,
            "--project",
            PROJECT,
            "--key-env",
            "TOOL_KEY",
        )
        for number in range(1, 25):
            tool.add_trace(number, ago(days=number))
            tool.add_score(number, "desk", "bags")
            tool.add_score(number, "desk", "seats", person="qa")
        steps = itertools.cycle(["load", "record_pulled", "set_state"])
        for moment in moments("body", "commit")[::3]:
            assert_killed(child(mishaps.killed_during, next(steps), *moment, mishaps.pull_without_end))
        closecall("pull", "prod")
    stored = """SELECT count(*), count(DISTINCT id), count(results.trace), count(gold.trace), count(link_traces.trace)
        FROM traces LEFT JOIN results ON results.trace = key LEFT JOIN gold ON gold.trace = key
        LEFT JOIN link_traces ON link_traces.trace = key"""
    assert rows(project_store, stored) == [(24,) * 5]


def test_a_run(child, project_store, closecall):
    with FakeProvider(latency=0.02) as provider:
        with project_store.hold():
            seed(project_store, [{"id": str(n), "input": f"My baggage #{n}"} for n in range(2500)])
            fake = Connection(name="fake", url=provider.url, model="jev-1.13.0", requests_per_minute=6000)
            save_connection(project_store, fake, provider.key)
            save_definition(project_store, DESK)
        acknowledged = {}
        for moment in moments("body", "commit"):
            running = (mishaps.run_and_report, "desk")
            process = child(mishaps.killed_during, "record_answers", *moment, *running)
            assert_killed(process)
            acknowledged |= {
                int(run): int(n) for run, n in re.findall(r"acknowledged (\d+) (\d+)", process.log)
            }

        with project_store.hold():
            runs = closecall("runs", "--json").json
            stored = dict(rows(project_store, "SELECT run, count(*) FROM results GROUP BY run"))
            assert [run["status"] for run in runs] == ["interrupted"] * KILLS
            for run in runs:
                assert acknowledged[run["id"]] <= run["answered"] == stored.get(run["id"], 0)
            assert sum(acknowledged.values()) > 0

            # The dead runs' claims are free again, and what they stored is not asked twice.
            closecall("run", "desk", "--limit", 30, "--yes")
            total = sum(stored.values()) + 30
            assert rows(project_store, "SELECT count(*), count(DISTINCT trace) FROM results") == [
                (total, total)
            ]
            assert rows(project_store, "FROM run_claims") == []
            assert_bills_agree(project_store, provider, unsent=8 * KILLS)


def test_a_review(child, project_store):
    seed(project_store, results=[{"trace_id": str(n), "choice": "a"} for n in range(3)])
    acknowledged = []

    def review_until_it_dies(http, reviewer):
        for number in itertools.count():
            note = f"{reviewer}-{number}"
            review = {"question": "jev", "reviewer": reviewer, "label": "a", "note": note}
            try:
                reply = http.post("/api/reviews", json={"reviews": [review | {"trace_id": n} for n in "012"]})
            except httpx.TransportError:
                return
            assert reply.json()["saved"] == 3
            acknowledged.append(note)

    for kill, moment in enumerate(moments("body", "commit")):
        server = child(mishaps.killed_during, "append_reviews", *moment, children.serve)
        with server.client() as http, ThreadPoolExecutor() as pool:
            list(pool.map(review_until_it_dies, [http] * 2, [f"ann{kill}", f"bob{kill}"]))
        assert_killed(server)

    stored = dict(rows(project_store, "SELECT note, count(*) FROM reviews GROUP BY note"))
    assert set(stored.values()) == {3}
    assert acknowledged
    assert set(acknowledged) <= set(stored)


def contents(db):
    with duckdb.connect(db, read_only=True) as connection:
        queries = (
            "SELECT table_name, column_name FROM duckdb_columns ORDER BY ALL",
            "SELECT number FROM closecall_migrations ORDER BY ALL",
            *(
                f"FROM {table} ORDER BY ALL"
                for table in ("traces", "results", "reviews", "imported_labels", "samples")
            ),
        )
        return [connection.execute(query).fetchall() for query in queries]


def test_the_upgrade_from_format_10(child, db, tmp_path):
    old = tmp_path / "old.duckdb"
    old.write_bytes(
        gzip.decompress((Path(__file__).parents[1] / "promises/format-10.duckdb.gz").read_bytes())
    )
    shutil.copy(old, db)
    seconds = float(child(mishaps.killed_migrating, None).wait_to_say(r"migrated in (\S+)\n")[1])
    with opened(shutil.copy(old, tmp_path / "new.duckdb")):
        pass
    before, after = contents(old), contents(tmp_path / "new.duckdb")
    assert before != after
    assert all(len(was) == len(now) > 0 for was, now in zip(before[2:], after[2:], strict=True))

    landed = 0
    while landed < KILLS:
        victim = tmp_path / "victim.duckdb"
        victim.with_suffix(".duckdb.wal").unlink(missing_ok=True)
        shutil.copy(old, victim)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CLOSECALL_DB", str(victim))
            process = child(mishaps.killed_migrating, seconds * landed / KILLS)
        assert process.wait() == -signal.SIGKILL
        if finished := re.search(r"migrated in (\S+)\n", process.log):  # Too late to count, so aim earlier.
            seconds = min(seconds * 0.9, float(finished[1]))
            assert contents(victim) == after
        else:
            landed += 1
            assert contents(victim) in (before, after)
    with opened(victim):
        pass
    assert contents(victim) == after
