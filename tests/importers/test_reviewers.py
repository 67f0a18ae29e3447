"""Several people's labels in one file."""

from pathlib import Path

import pytest

from closecall.model.review import NewReview
from closecall.store.review.history import reviewer_agreement
from closecall.store.review.queues import count_conflicts
from closecall.workflows.review.dealing import save_reviews

THREE = Path(__file__).with_name("inputs") / "three-reviewers.csv"


@pytest.fixture
def load(closecall, store, tmp_path):
    def run(text, *flags, name="labels.csv"):
        (tmp_path / name).write_text(text)
        return closecall("import", tmp_path / name, "--json", *flags).json

    return run


@pytest.fixture
def answer(load):
    return lambda: load("id,pred\nt1,bags\nt2,refund\nt3,seats\n", name="desk.csv")


@pytest.fixture
def gold(closecall):
    return lambda: [
        row["gold"]
        for row in sorted(closecall("results", "--format", "jsonl").rows, key=lambda row: row["trace_id"])
    ]


@pytest.mark.parametrize("flags", [[], ["--classifier", "desk", "--map", "reviewer=annotator"]])
@pytest.mark.parametrize("labels_first", [False, True])
def test_a_majority_stands_and_a_tie_is_a_conflict(load, answer, gold, closecall, store, flags, labels_first):
    labels_first or answer()
    report = load(THREE.read_text(), *flags)
    labels_first and answer()
    assert (gold(), count_conflicts(store, "desk", None)) == (["bags", "refund", None], 1)
    assert "majority stands on 1, and 1 is a conflict" in " ".join(report["notes"])
    assert load(THREE.read_text(), *flags)["import_id"] is None
    assert closecall("imports", "undo", report["import_id"], "--yes", "--json").json["removed"]["labels"] == 8
    assert (gold(), count_conflicts(store, "desk", None)) == ([None] * 3, 0)


def test_a_review_here_has_one_vote_and_a_settlement_is_no_agreement(load, answer, gold, store):
    def review(trace_id, label, **more):
        save_reviews(
            store, [NewReview(trace_id=trace_id, question="desk", reviewer="qa", label=label, **more)]
        )

    answer()
    load(THREE.read_text())
    review("t3", "seats", source="settled")
    found = reviewer_agreement(store, "desk", "default")
    assert (found.shared, found.unanimous, len(found.pairs)) == (3, 1, 3)
    review("t1", "seats")
    review("t2", "refund")
    assert gold() == ["bags", "refund", "seats"]


def test_what_differs_by_reviewer_is_not_the_traces(load, answer, gold):
    text = """id,text,rater,label,created_at,lead_time,region
t1,My bag,Kim,seats,2026-03-01 10:00,31,EU
t1,My bag,kim,bags,2026-03-02 10:00,12,EU
t1,My bag,Lee,bags,2026-03-01 11:00,45,EU
t2,Money,Lee,,2026-03-01 11:05,2,US
"""
    answer()
    report = load(text)
    assert (report["traces"], report["rejected"], gold()) == (2, 0, ["bags", None, None])
    assert "rows differ there: 'lead_time'" in " ".join(report["notes"])


def test_a_reviewers_last_row_stands_however_often_it_is_imported(load, answer, gold):
    answer()
    for added in (1, 0):
        assert load("id,reviewer,gold\nt1,kim,seats\nt1,kim,bags\n")["labels"] == added
        assert gold()[0] == "bags"


def test_rows_without_ids_are_joined_on_their_text(load):
    assert load("text,annotator,label\nMy bag,a,bags\nMy bag,b,bags\n", "--question", "desk")["traces"] == 1


@pytest.mark.parametrize(("flags", "counts"), [([], True), (["--not-random"], False)])
def test_hand_picked_reviews_make_no_estimate(load, closecall, flags, counts):
    load("id,pred\n" + "".join(f"t{n},bags\n" for n in range(40)), name="desk.csv")
    load("id,reviewer,gold\n" + "".join(f"t{n},kim,bags\n" for n in range(40)), *flags)
    assert (closecall("report", "desk", "--json").json["accuracy"] is not None) == counts
