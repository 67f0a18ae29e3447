"""True rates, what changed, weak slices and the weekly report, through the commands and Python."""

from datetime import timedelta

import numpy as np
import pytest

from closecall.client.project import Project
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.floors.report import accuracy_curves
from closecall.workflows.floors.slices import weak_slices
from support.seeding import seed
from support.worlds import OCTOBER, World

MARKUP = "<img src=x> $5 $6"
pytestmark = pytest.mark.usefixtures("store")


def seed_traffic(store, gold=True, size=1200):
    """`jev` is wrong on half of what is French, and `nano` on a tenth of everything."""
    random, traces, results, labels = np.random.default_rng(0), [], [], []
    for n in range(size):
        language, truth = random.choice(["en", "de", "fr"], p=[0.6, 0.3, 0.1]), random.choice(["a", MARKUP])
        metadata = {"language": str(language), "shard": str(n % 20)}
        when = OCTOBER + timedelta(14 * n / size)
        traces.append({"id": f"t{n}", "input": f"Secret {n}", "metadata": metadata, "timestamp": when})
        for key, error in {"jev": 0.5 if language == "fr" else 0.02, "nano": 0.1}.items():
            choice = "c" if random.random() < error else truth
            results.append(
                {
                    "trace_id": f"t{n}",
                    "classifier": key,
                    "question": "jev",
                    "choice": choice,
                    "confidence": 0.9,
                }
            )
        labels.append({"trace_id": f"t{n}", "question": "jev", "label": truth})
    seed(store, traces, results, labels if gold else [])


def test_the_largest_ticket_category_is_no_longer_drawn_as_the_smallest(closecall, shared_data):
    imported = closecall("import", shared_data / "jev-tickets" / "jev_synth.jsonl", "--classifier", "tickets")
    assert "--random" not in imported.err  # Each question has a label on every trace that it was asked of.
    found = closecall("rates", "tickets_choice", "--json").json
    rates = {one["label"]: (round(one["shown"], 3), round(one["estimate"], 3)) for one in found["labels"]}
    assert (rates["shipping"], rates["general"]) == ((0.313, 0.24), (0.203, 0.277))
    assert found["labels"][0]["label"] == "general"
    text = closecall("rates", "tickets_choice").out
    assert "True rate" in text and text.startswith("One of the commonest labels is general, in about 28%")
    assert "tickets_choice gives the label shipping to 31%" in text
    assert "but it really fits about 24% of traces (21% to 28%)." in text


def test_failure_modes_lead_with_how_often_anything_fails(store):
    modes = ["none"] * 240 + ["wrong_tool"] * 140 + ["rude"] * 20
    rows = [{"trace_id": f"t{n}", "question": "failure_mode"} for n in range(len(modes))]
    seed(
        store,
        results=[row | {"choice": mode} for row, mode in zip(rows, modes, strict=True)],
        labels=[row | {"label": mode} for row, mode in zip(rows, modes, strict=True)],
    )
    failing, commonest = Project().rates("jev").summary.split(". ")[:2]
    assert failing.startswith("A failure happens in about 40% of traces (")
    assert commonest.startswith("The commonest failure is wrong_tool, in about 35% of traces (")


def test_a_sample_that_is_smaller_than_asked_says_why(store, closecall):
    World(store).add(34)
    assert "It asks for 34 instead of 50" in closecall("sample", "jev", "--size", 50).out


def test_rates_wait_for_a_sample_and_hand_picked_labels_give_none(store, closecall):
    world = World(store)
    ids = world.add(2000, error=0.1)
    world.import_gold([name for name in ids if not world.rows[name]["wrong"]][:300])
    without = closecall("rates", "jev", "--json").json
    assert [(one["estimate"], one["interval"]) for one in without["labels"]] == [(None, None)] * 2
    assert "sample jev --size" in closecall("rates", "jev").err

    world.label(world.sample(size=100))
    truly_a, truly_b = Project().rates("jev").labels
    assert (truly_a.estimate, truly_b.estimate) == (1, 0)
    assert truly_b.interval[1] < 0.05 < 0.15 < truly_b.shown


def test_a_watch_gives_rates(store, closecall):
    world = World(store)
    world.add(600, start=OCTOBER)
    world.label(world.sample(size=50, every="7d"))
    assert closecall("rates", "jev", "--json").json["scope"]["labels"] == 50


def test_one_of_120_labels_that_jumps_comes_first(store, closecall):
    random = np.random.default_rng(1)
    choices = [f"l{7 if n >= 1000 and n % 2 else random.integers(120)}" for n in range(2000)]
    seed(
        store,
        [{"id": f"t{n}", "timestamp": OCTOBER + timedelta(14 * n / 2000)} for n in range(2000)],
        [{"trace_id": f"t{n}", "choice": choice} for n, choice in enumerate(choices)],
    )
    first = closecall("rates", "jev", "--json").json["changes"]["shifts"][0]
    assert first["label"] == "l7"
    assert first["before"] < 0.02 < 0.48 < first["after"]


def test_only_the_slice_that_is_worse_is_called_so(store, closecall):
    seed_traffic(store)
    slices = closecall("report", "jev", "--by", "language", "--json").json["slices"]
    assert [(one["value"], one["worse"]) for one in slices] == [("fr", True), ("en", False), ("de", False)]
    assert sum(one["results"] for one in slices) == sum(one["labelled"] for one in slices) == 1200
    assert slices[0]["accuracy_interval"][0] < 0.5 < slices[0]["accuracy_interval"][1]
    assert [one.name for one in weak_slices(accuracy_curves(load_calibration_data(store, "jev")))] == [
        "language = fr"
    ]
    assert "worse" in closecall("report", "jev", "--by", "language").out
    assert "language" in closecall("report", "jev", "--by", "langauge", code=2).err

    pairs = closecall("compare", "jev", "nano", "--by", "language", "--json").json["slices"]
    assert {one["value"]: one["better"] for one in pairs} == {"en": "a", "de": "a", "fr": "b"}


def test_a_slices_own_sample_speaks_for_it_alone(store, closecall):
    seed_traffic(store, gold=False, size=3000)
    project = Project()

    def label(**request):
        sample = project.sample("jev", **request)
        rows = project.next_to_label(sample.id).trace_id
        answers = project.results("nano").set_index("trace_id").choice
        seed(
            store,
            labels=[
                {"trace_id": t, "question": "jev", "label": answers[t], "sample": sample.id, "reviewer": "qa"}
                for t in rows
            ],
        )
        return sample.id

    label(size=100)
    before = project.report("jev")
    own = label(size=100, metadata={"language": "fr"})
    after = project.report("jev", by="language")
    assert after.accuracy == before.accuracy
    assert (after.slices[0].value, after.slices[0].worse, after.slices[0].sample) == ("fr", True, own)
    assert after.slices[0].labelled >= 100


def test_the_weekly_report_opens_with_what_a_manager_asks(store, closecall, tmp_path, db):
    seed_traffic(store)
    closecall("calibrate", "jev", "--max-error", "15%", "--apply")
    closecall("weekly", "jev", tmp_path / "week.html")
    text = (tmp_path / "week.html").read_text().partition("<script>")[0]
    order = ["from 7 to 14 Oct 2026", "floor is proven", "The period before", "language = fr", "ECE"]
    places = [text.index(words) for words in order]
    assert places == sorted(places)
    assert "<img" not in text
    assert "Secret" not in (tmp_path / "week.html").read_text()
    assert "is the database" in closecall("weekly", "jev", db, code=2).err


@pytest.mark.parametrize("scope", [{}, {"since": "2030-01-01"}, {"since": "0001-01-02"}])
def test_the_weekly_report_says_what_it_cannot_know(store, tmp_path, scope):
    World(store).add(50)
    text = Project().weekly("jev", tmp_path / "week.html", **scope).read_text().partition("<script>")[0]
    assert "There is no confidence floor yet" in text
    assert "Nobody can tell yet" in text
    assert "Truly" not in text


def test_findings_are_short_in_a_notebook_and_have_a_table(store):
    seed_traffic(store, size=300)
    project = Project()
    calibration = project.calibrate("jev", 0.2, apply=True)
    report, rates = project.report("jev"), project.rates("jev")
    for found in (
        report,
        rates,
        calibration,
        project.compare("jev", "nano"),
        project.recheck("jev"),
        project.floor("jev"),
    ):
        assert len(repr(found)) < 600
        assert "<table" in found._repr_html_()
        assert "<img" not in found._repr_html_()
    assert set(report.to_frame().label) == set(rates.to_frame().label) == {"a", "c", MARKUP}
    assert calibration.to_frame().floor[0] == calibration.floor
