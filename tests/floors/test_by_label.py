"""Floors for each label, and a threshold for recall."""

import numpy as np
import pytest

from closecall.client.project import Project
from closecall.workflows.classifiers.taxonomy import rename_label
from support.seeding import seed

pytestmark = pytest.mark.usefixtures("store")

# The choice, its confidence, the truth, and how many.
TRAFFIC = [
    ("easy", 0.3, "easy", 300),
    ("hard", 0.9, "hard", 300),
    ("hard", 0.5, "easy", 100),
    ("rare", 1, "rare", 5),
]


def seed_traffic(store, traffic=TRAFFIC, name="t", dataset="default"):
    rows = [row[:3] for row in traffic for _ in range(row[3])]
    own = [{"trace_id": f"{name}{n}", "dataset": dataset} for n in range(len(rows))]
    seed(
        store,
        [{"id": one["trace_id"], "dataset": dataset, "input": one["trace_id"]} for one in own],
        [one | {"choice": row[0], "confidence": row[1]} for one, row in zip(own, rows, strict=True)],
        [one | {"question": "jev", "label": row[2]} for one, row in zip(own, rows, strict=True)],
    )


def test_each_label_gets_its_own_floor_which_then_tags_and_counts(store, closecall, tmp_path):
    seed_traffic(store)
    found = closecall(
        "calibrate", "jev", "--per-label", "--apply", "--json", "--html", tmp_path / "r.html"
    ).json
    assert found["by_label"] == {"easy": 0, "hard": 0.51, "rare": None}
    assert "All results of rare go to review" in found["summary"]
    assert "Always to review" in (tmp_path / "r.html").read_text()
    floor = closecall("floor", "jev", "--json").json
    assert (floor["status"], floor["by_label"]) == ("proven", found["by_label"])
    assert "by label, proven" in closecall("classifiers").out

    tagged = Project().results("jev", low_confidence=True)
    assert tagged.choice.value_counts().to_dict() == {"hard": 100, "rare": 5}
    assert len(tagged) == found["to_review"]
    report = closecall("report", "jev", "--json").json
    assert (report["kept"], report["wrong"]) == (600, 0)
    assert "A floor for each label accepts 600" in closecall("report", "jev").out

    seed_traffic(store, [("new", 1, "new", 3)], "n")
    assert len(Project().results("jev", low_confidence=True)) == 108


def test_traffic_breaks_floors_by_label_only_where_they_accept(store, closecall):
    seed_traffic(store)
    closecall("calibrate", "jev", "--per-label", "--apply")
    seed_traffic(store, [("rare", 1, "easy", 100), ("easy", 0.2, "easy", 100)], "a", "november")
    assert closecall("floor", "jev", "--json").json["status"] == "proven"
    seed_traffic(store, [("easy", 0.2, "hard", 100)], "b", "december")
    assert closecall("recheck", "jev", "--json", code=1).json["status"] == "broken"


def test_floors_follow_a_rename(store, closecall):
    seed_traffic(store)
    closecall("calibrate", "jev", "--per-label", "--apply")
    rename_label(store, "jev", "hard", "tough")
    floor = closecall("floor", "jev", "--json").json
    assert (floor["status"], floor["by_label"]["tough"]) == ("proven", 0.51)
    assert len(Project().results("jev", low_confidence=True)) == 105


def test_with_no_labels_it_asks_for_a_sized_sample(store, closecall):
    seed(store, [], [{"trace_id": f"t{n}", "choice": "ab"[n % 2], "confidence": 0.9} for n in range(900)])
    done = closecall("calibrate", "jev", "--per-label", "--apply")
    assert "No floors yet" in done.out
    assert "Nothing was applied" in done.err
    assert "sample jev --size" in done.err


def seed_fraud(store, cases):
    random = np.random.default_rng(0)
    chances = np.concatenate([random.beta(5, 2, cases), random.beta(1, 12, 900)]).round(4)
    answers = [
        {
            "trace_id": f"t{n}",
            "choice": "fraud" if p > 0.5 else "fine",
            "probabilities": {"fraud": p, "fine": 1 - p},
        }
        for n, p in enumerate(chances)
    ]
    truths = [
        {"trace_id": f"t{n}", "question": "jev", "label": "fraud" if n < cases else "fine"}
        for n in range(len(chances))
    ]
    seed(store, [], answers, truths)
    return chances


def test_a_threshold_catches_the_label_and_says_how_much_it_flags(store, closecall):
    chances = seed_fraud(store, 100)
    asked = ("calibrate", "jev", "--label", "fraud", "--min-recall", "95%")
    found = closecall(*asked, "--json").json
    assert found["threshold"] == pytest.approx(np.sort(chances[:100])[1])  # 100 cases allow one miss.
    assert found["flagged"] == pytest.approx(np.mean(chances >= found["threshold"]))
    assert found["floor"] is None
    assert "not a floor" in closecall(*asked, "--apply", code=2).err
    assert "fine" in closecall("calibrate", "jev", "--label", "Fraud!", "--min-recall", "0.9", code=2).err
    assert "--min-recall" in closecall("calibrate", "jev", "--label", "fraud", code=2).err


def test_too_few_cases_say_how_many_more_labels_it_takes(store):
    seed_fraud(store, 40)
    found = Project().calibrate("jev", label="fraud", min_recall=0.95)
    assert (found.threshold, found.no_floor) == (None, "too_few_labels")
    assert "the labels hold 40" in found.summary
    assert found.labels_needed > 400
