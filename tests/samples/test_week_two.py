"""Ordinary uses under which a promise could be false. Each gets a true statement about a named scope, or none."""

import csv
import io
from datetime import timedelta

import pytest

from closecall.model.samples import Scope
from closecall.workflows.compare.comparing import compare
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.floors.recheck import recheck
from closecall.workflows.floors.report import report
from support.seeding import seed
from support.worlds import DECEMBER, OCTOBER, World


@pytest.fixture
def world(store):
    return World(store)


def test_a_labelled_set_does_not_speak_for_harder_production(store, world):
    world.add(400, dataset="labelled", gold=True)
    world.add(4_000, error=0.15, dataset="production")
    found = calibrate(store, "jev", apply=True)
    assert (found.floor, found.no_floor, found.applied, found.uncovered) == (
        None,
        "not_covered",
        False,
        4_000,
    )
    assert "is proven only for the 400 results in labelled" in found.summary
    assert report(store, "jev").accuracy is None

    world.label(world.sample(size=100))
    found, figures = calibrate(store, "jev"), report(store, "jev")
    assert (found.floor, found.scope.results, found.uncovered) == (None, 4_400, 0)
    assert figures.accuracy_interval[0] < 1 - world.error(0) < figures.accuracy_interval[1]
    assert figures.on_labelled.labelled == 500 > figures.labelled


def test_octobers_sample_does_not_speak_for_december(store, world):
    october = world.add(600, error=0, start=OCTOBER)
    sample = world.sample(size=300)
    world.label(sample)
    proven = calibrate(store, "jev")
    assert world.error(proven.floor, october) <= 0.05
    world.add(3_000, error=0.2, start=DECEMBER)
    assert (calibrate(store, "jev").floor, report(store, "jev").accuracy) == (None, None)
    for narrowed in (
        calibrate(store, "jev", sample=sample.id),
        calibrate(store, "jev", scope=Scope(until=DECEMBER)),
    ):
        assert narrowed.floor == proven.floor
        assert (
            "300 random labels from qa (sample 1), for the 600 results in default from 1 to 6 Oct 2026"
            in narrowed.summary
        )


def test_disagreements_labelled_at_two_rates_are_not_pooled(store, world):
    world.add(500, rival=0.35)
    world.label(world.sample(against="nano", size=150))
    assert compare(store, "jev", "nano").better == "a"
    world.add(5_000, error=0.2, rival=0.03)
    found = compare(store, "jev", "nano")
    assert (found.better, found.no_verdict, found.difference) == (None, "not_covered", None)
    assert "jev is proven better only for the 500 traces" in found.verdict

    assert world.label(world.sample(against="nano"), batch=20).better == "nano@1"
    found = compare(store, "jev", "nano")
    truth = sum(row["rival"] - row["wrong"] * 1 for row in world.rows.values()) / 5_500
    assert found.better == "b"
    assert found.interval[0] <= truth <= found.interval[1]


def test_gold_filled_into_a_low_confidence_export_decides_nothing(store, world, closecall, tmp_path):
    world.add(1_000, rival=0.2)
    rows = list(
        csv.DictReader(io.StringIO(closecall("results", "jev", "--low-confidence", "--format", "csv").out))
    )
    with (tmp_path / "filled.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writerows([dict(zip(rows[0], rows[0], strict=True)), *(row | {"gold": "a"} for row in rows)])
    assert closecall("import", tmp_path / "filled.csv", "--json").json["labels"] == len(rows) > 200
    found = compare(store, "jev", "nano")
    assert (found.better, found.difference, found.labels_left_out) == (None, None, len(rows))
    assert "unlike those on the rest" in closecall("import", tmp_path / "filled.csv", "--random", code=2).err


def test_gold_on_the_rows_that_someone_checked_proves_nothing_wherever_it_moves(
    store, world, closecall, tmp_path
):
    world.add(1_000, error=0.15)
    checked = [name for name, row in world.rows.items() if not row["wrong"]][::2]
    (note,) = world.import_gold(checked).notes
    assert "Were those picked at random?" in note.text
    world.import_gold(checked, replace=True)
    figures = report(store, "jev")
    assert (calibrate(store, "jev").floor, figures.accuracy) == (None, None)
    assert (figures.on_labelled.right, figures.on_labelled.labelled) == (len(checked), len(checked))

    (tmp_path / "results.jsonl").write_bytes(closecall("results", "--format", "jsonl").raw)
    (tmp_path / "labels.csv").write_bytes(closecall("labels", "--format", "csv").raw)
    closecall("export", tmp_path / "folder")
    for number, files in enumerate(
        [["results.jsonl"], ["results.jsonl", "labels.csv"], ["results.jsonl", "folder/gold.parquet"]]
    ):
        copy = tmp_path / f"copy{number}.duckdb"
        for file in files:
            closecall("import", tmp_path / file, "--db", copy)
        assert closecall("calibrate", "jev", "--db", copy, "--json").json["floor"] is None


def test_skipping_the_hard_traces_neither_confirms_nor_breaks_a_floor(store, world):
    world.add(400, gold=True, start=OCTOBER)
    calibrate(store, "jev", apply=True)
    new = world.add(1_000, error=0.12, start=DECEMBER)
    sample = world.label(world.sample(size=300, since=DECEMBER), skip=lambda row: row["wrong"])
    assert (sample.state, sample.remaining) == ("waiting", 0)
    found = recheck(store, "jev")
    assert (found.status, found.wrong) == ("undecided", 0)
    assert found.interval[0] <= world.error(found.floor, new) <= found.interval[1]
    assert calibrate(store, "jev", sample=sample.id).floor is None


def test_old_traffic_does_not_hide_a_break_and_the_next_floor_is_for_the_new(store, world):
    world.add(4_000, start=OCTOBER)
    world.label(world.sample(max_error=0.05), most=400)
    old = calibrate(store, "jev", apply=True)
    assert "No results have come since" in recheck(store, "jev").summary
    new = world.add(800, error=0.01, start=DECEMBER)
    worse = [name for name in new if world.rows[name]["confidence"] < 0.95][::2]
    for name in worse:
        world.rows[name]["wrong"] = True
    rows = [{"trace_id": name, "choice": "b", "confidence": world.rows[name]["confidence"]} for name in worse]
    seed(store, results=rows, replace=True)
    assert (recheck(store, "jev").status, recheck(store, "jev").uncovered) == ("undecided", 800)

    world.label(world.sample(size=80, since=DECEMBER))
    assert recheck(store, "jev").status == floor_in_force(store, "jev").status == "broken"
    sample = world.sample(max_error=0.05)
    assert sample.population == 800
    world.label(sample)
    renewed = calibrate(store, "jev", apply=True)
    assert renewed.floor > old.floor
    assert world.error(renewed.floor, new) <= 0.05
    assert floor_in_force(store, "jev").status == "proven"
    again = calibrate(store, "jev")
    assert (again.floor, again.scope.results, again.uncovered) == (renewed.floor, 800, 0)


def test_a_floor_says_where_it_is_not_proven_and_goes_stale_with_its_answers(store, world, closecall):
    easy = world.add(400, dataset="easy", gold=True)
    world.add(400, error=0.35, dataset="hard")
    found = calibrate(store, "jev", scope=Scope(dataset="easy"), apply=True)
    assert any("also be used on hard" in note for note in found.notes)
    told = closecall("floor", "jev", "--json").json
    assert (told["status"], told["scope"]["datasets"], told["by_label"]) == ("proven", ["easy"], {})
    assert "also used on hard, where it is not proven" in told["summary"]

    rows = [{"trace_id": name, "dataset": "easy", "choice": "a", "confidence": 0.999} for name in easy[:60]]
    seed(store, results=rows, replace=True)
    assert floor_in_force(store, "jev").status == "stale"
    assert closecall("classifiers", "--json").json[0]["floor_status"] == "stale"
    assert "changed or withdrawn" in closecall("recheck", "jev", "--strict", code=1).out


def test_a_side_that_often_fails_is_not_called_better(store, world):
    world.add(600, rival=0.25, gold=True)
    assert compare(store, "jev", "nano").better == "a"
    failed = [{"trace_id": name, "error": "Timed out"} for name in list(world.rows)[:234]]
    seed(store, results=failed, replace=True)
    found = compare(store, "jev", "nano")
    assert (found.better, found.labels_needed) == (None, None)
    assert "not once its errors count as wrong" in found.verdict
    assert "jev failed on 39.0% of its traces, and nano on 0.0%" in found.verdict


def test_copies_of_a_text_are_not_more_labels(store, world):
    world.add(500, error=0, gold=True, copies=10)
    assert calibrate(store, "jev").floor is None
    low, high = report(store, "jev").accuracy_interval
    assert high - low > 0.1


def test_a_watch_samples_each_week_and_finds_the_break(store, world, closecall):
    world.add(500, gold=True, start=OCTOBER)
    calibrate(store, "jev", apply=True)
    watch = world.sample(size=50, every="7d")
    assert (watch.kind, watch.remaining) == ("watch", 0)  # The first week has its labels.
    for week, error in enumerate([0.01, 0.01, 0.3, 0.3], 1):
        assert floor_in_force(store, "jev").status == "proven" or week == 4
        world.add(400, error, start=OCTOBER + timedelta(7 * week))
        assert world.label(watch).remaining == 0
    assert "is broken" in closecall("recheck", "jev", code=1).out
    periods = [one for one in closecall("samples", "--json").json if one["watch"] == watch.id]
    assert [one["labelled"] for one in periods] == [0, 50, 50, 50, 50]
    assert world.sample(max_error=0.05).population <= 1_200  # The first good week, at least, is left behind.
