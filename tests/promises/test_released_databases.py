"""A database written by a release opens, whole, in every later one. `write_database.py` wrote these."""

import gzip
import json
import re
from pathlib import Path

import duckdb
import pytest

HERE = Path(__file__).parent


# What format 11 says otherwise, as the changelog tells. Partial gold no longer counts unless it is vouched for.
RENAMED_TABLES = {"sample_members": None, "training_traces": "learned_texts"}
ESTIMATES = ("report", "calibrate", "compare")
# The sentences of estimates have been reworded since. Each pair is a pattern and what it reads as today.
REWORDED = [
    (r"This is for (the [^,]*), by ([^.]*)\.", r"Based on \2, for \1."),
    ("stored on 2026-12-30", "added on 30 Dec 2026"),
    (r"81 imported labels \(sample", "81 random imported labels (sample"),
    (
        r"(\(sample 2\), for [^.]*\.)",
        r"\1 1 other label is not part of the same random sample, and so not in this estimate. "
        "Improve can still learn from such labels.",
    ),
    (r"\(sample 2\)", "(sample 2, which reuses other labels)"),
    (
        "Set minConfidence to 0: 100.0% of results are accepted, at most 10% of those",
        "Use a floor of 0. It accepts 100.0% of results, and at most 10% of the accepted ones",
    ),
    (", and none go to review", ". None go to review"),
    ('"The floor applies to the confidence that the engine reported."', ""),
]


def parsed(command, output):
    return json.loads(output) if "--json" in command else [json.loads(line) for line in output.splitlines()]


def assert_still_says(now, then, place):
    """A later release may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_still_says(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        for index, (new, old) in enumerate(zip(now, then, strict=True)):
            assert_still_says(new, old, f"{place}[{index}]")
    elif isinstance(then, str):  # "By 81 labels" was reworded, and a stored proof keeps its old words.
        assert now.replace(", based on ", ", by ") == then.replace(", based on ", ", by "), place
    else:
        assert now == pytest.approx(then), place


@pytest.mark.parametrize("fixture", sorted(HERE.glob("format-*.duckdb.gz")), ids=lambda path: path.name)
def test_it_opens_whole_and_takes_new_rows(fixture, db, closecall, tmp_path):
    db.write_bytes(gzip.decompress(fixture.read_bytes()))
    recorded = json.loads(
        gzip.decompress(fixture.with_name(fixture.name.replace("duckdb", "json")).read_bytes())
    )
    is_before_0_3 = fixture.name < "format-12"
    for command, output in recorded["readings"].items():
        for pattern, today in REWORDED if command.startswith(ESTIMATES) and is_before_0_3 else ():
            output = re.sub(pattern, today, output)
        then, now = parsed(command, output), parsed(command, closecall(*command.split()).out)
        if "format-10" in fixture.name and command.startswith(ESTIMATES):
            then = {
                key: then[key] for key in ("results", "graded", "paired", "agree", "confusion") if key in then
            }
        if "format-10" in fixture.name and command.startswith("labels"):
            then = [{key: value for key, value in row.items() if key != "representative"} for row in then]
        if is_before_0_3 and command.startswith("floor"):
            # Its sentence now names the version, and says when it was last checked.
            said = then.pop("summary").replace("proven on 2026-12-30", "proven on 30 Dec 2026")
            assert said.partition(" has ")[2] in now["summary"]
        assert_still_says(now, then, command)
    rows = {RENAMED_TABLES.get(name, name): count for name, count in recorded["rows"].items()}
    with duckdb.connect(db) as connection:
        assert rows.pop(None, 0) in (0, len(connection.sql("FROM draw_traces WHERE drawn")))
        assert {name: len(connection.table(name)) for name in rows} == rows

    (tmp_path / "more.csv").write_text("id,text,choice,gold\nnew,Hello,red,red\n")
    added = closecall("import", tmp_path / "more.csv", "--classifier", "desk", "--json").json
    assert (added["traces"], added["results"], added["labels"]) == (1, 1, 1)


def test_format_10_samples_keep_counting_and_its_floors_get_a_status(db, closecall, tmp_path):
    """0.1.0 wrote this: 600 invented answers for each classifier, and a floor applied to the first three."""
    db.write_bytes(gzip.decompress((HERE / "samples-in-format-10.duckdb.gz").read_bytes()))
    floors = {key: closecall("floor", key, "--json").json for key in ("sampled", "full", "partial")}
    assert [floor["status"] for floor in floors.values()] == ["proven", "proven", "stale"]
    assert {floor["floor"] for floor in floors.values()} == {0}
    assert "not a known random draw" in floors["partial"]["reason"]
    assert [sample["state"] for sample in closecall("samples", "--json").json] == ["done", "done"]
    verdict = closecall("compare", "paired", "rival", "--json").json
    assert (verdict["better"], verdict["scope"]["labels"]) == ("a", 60)

    (tmp_path / "more.csv").write_text("id,choice,confidence\n" + "".join(f"n{n},b,0.9\n" for n in range(50)))
    closecall("import", tmp_path / "more.csv", "--classifier", "sampled")
    found = closecall("calibrate", "sampled", "--json").json
    assert (found["floor"], found["labels_used"], found["scope"]["results"], found["uncovered"]) == (
        0,
        200,
        600,
        50,
    )


def test_a_floor_that_a_newer_version_made_stale_stays_so_until_it_is_restored(db, closecall):
    db.write_bytes(gzip.decompress((HERE / "format-11.duckdb.gz").read_bytes()))
    with duckdb.connect(db) as connection:  # As 0.2.0 stored another model's results.
        (added,) = connection.execute(
            "INSERT INTO versions BY NAME SELECT * EXCLUDE (id) "
            "REPLACE (9 AS number, 'new' AS model, now() AS created_at) "
            "FROM versions WHERE classifier = 'desk' AND number = 1 RETURNING id"
        ).fetchone()
        connection.execute(f"INSERT INTO results SELECT * REPLACE ({added} AS version) FROM results LIMIT 1")
    answer = ("decide", "desk", "--answer", '{"choice": "red", "confidence": 1}', "--json")
    assert closecall(*answer).json["reason"] == "stale"
    stale = closecall("floor", "desk", "--json").json
    assert "desk@9 had taken the place of desk@1" in stale["reason"]
    assert closecall("floor", "desk", "--restore", stale["id"], "--json").json["status"] == "proven"
    assert closecall(*answer).json["action"] == "accept"


def test_format_11_answers_that_a_cascade_picked_and_labels_from_before_an_option_stop_counting(
    db, closecall
):
    """0.2.0 wrote this: 40 invented traces with gold labels, of which two cascades each passed 10 on."""
    db.write_bytes(gzip.decompress((HERE / "picked-in-format-11.duckdb.gz").read_bytes()))
    reports = {key: closecall("report", key, "--json").json for key in ("dear", "everywhere", "wider")}
    assert {key: (one["results"], one["graded"], one["labelled"]) for key, one in reports.items()} == {
        "dear": (10, 0, 0),
        "everywhere": (40, 40, 40),  # A later run answered the other 30.
        "wider": (40, 40, 0),
    }
    assert "before the option green existed" in reports["wider"]["summary"]


def test_each_released_format_has_a_fixture():
    released = re.findall(
        r"database format (\d+)", (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8").split("\n## 0", 1)[1]
    )
    assert released
    for number in released:
        assert (HERE / f"format-{number}.duckdb.gz").exists(), "Run tests/promises/write_database.py."
