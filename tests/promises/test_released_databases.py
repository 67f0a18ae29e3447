"""A database written by a release opens, whole, in every later one. `write_database.py` wrote these."""

import gzip
import json
from pathlib import Path

import duckdb
import pytest

import closecall.store

HERE = Path(__file__).parent
FORMAT = max(int(file.name[:3]) for file in Path(closecall.store.__path__[0]).glob("migrations/*.sql"))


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
    else:
        assert now == pytest.approx(then), place


@pytest.mark.parametrize("fixture", sorted(HERE.glob("format-*.duckdb.gz")), ids=lambda path: path.name)
def test_it_opens_whole_and_takes_new_rows(fixture, db, closecall, tmp_path):
    db.write_bytes(gzip.decompress(fixture.read_bytes()))
    recorded = json.loads(
        gzip.decompress(fixture.with_name(fixture.name.replace("duckdb", "json")).read_bytes())
    )
    for command, output in recorded["readings"].items():
        assert_still_says(parsed(command, closecall(*command.split()).out), parsed(command, output), command)
    with duckdb.connect(db) as connection:
        assert {name: len(connection.table(name)) for name in recorded["rows"]} == recorded["rows"]

    (tmp_path / "more.csv").write_text("id,text,choice,gold\nnew,Hello,red,red\n")
    added = closecall("import", tmp_path / "more.csv", "--classifier", "desk", "--json").json
    assert (added["traces"], added["results"], added["labels"]) == (1, 1, 1)


def test_the_current_format_has_a_fixture():
    assert (HERE / f"format-{FORMAT}.duckdb.gz").exists(), "Run tests/promises/write_database.py."
