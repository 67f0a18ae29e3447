import itertools
import random

import pytest
from fastapi.testclient import TestClient

import closecall as client
from closecall.api.app import create_api
from closecall.model.imports import ImportOptions
from closecall.model.review import NewReview
from closecall.store.engine.sql import reads
from closecall.store.loading.journal import ABOUT_TEXT
from closecall.workflows.data.deleting import undo_import
from closecall.workflows.data.importing import import_records
from closecall.workflows.monitoring.alerts import evaluate_alerts
from closecall.workflows.review.dealing import save_reviews

TABLES = ("traces", *ABOUT_TEXT, "labels", "versions", "classifiers")


@reads
def contents(sql, tables=(*TABLES, *(f"replaced_{table}" for table in TABLES[:4]))):
    return {table: sorted(sql.rows(f"FROM {table}"), key=repr) for table in tables}


@reads
def about(sql):
    """Each answer and label in these tests names the text that it is about."""
    given = "SELECT trace, choice AS label FROM results UNION ALL SELECT trace, label FROM gold"
    return sql.rows(
        f"SELECT input, name FROM ({given}) JOIN traces ON key = trace JOIN labels l ON l.id = label"
    )


def rows(text, ids=range(4), **more):
    return [
        {"id": n, "text": text, "choice": text, "probabilities": {text: 0.9}, "gold": text} | more
        for n in ids
    ]


def add(store, records, **options):
    report = import_records(store, records, ImportOptions(**{"classifier": "jev"} | options))
    assert report.stored, report.problems
    return report


def review(store, trace, label, question="jev"):
    saved = save_reviews(store, [NewReview(trace_id=trace, question=question, label=label, reviewer="Ada")])
    assert saved.saved == 1


def test_the_twin_tables_have_every_column(store):
    columns = reads(lambda sql, table: {row[:2] for row in sql.rows(f"DESCRIBE {table}")})
    for table in TABLES[:4]:
        assert columns(store, table) < columns(store, f"replaced_{table}")


@pytest.mark.parametrize(
    ("records", "options"),
    [
        (rows("wrong", range(4, 9)), {}),
        (rows("wrong", range(4, 9)), {"classifier": "other", "dataset": "more"}),
        (rows("bags", model="newer", choice="seats", probabilities=None), {}),
        (
            rows("bags", choice="seats", probabilities=None, gold="meals", channel="web", time="2026-01-01"),
            {"replace": True},
        ),
        (rows("seats", range(2, 6)), {"replace": True, "classifier": "other"}),
        ([{"id": n, "gold": "bags"} for n in range(2, 9)], {"classifier": None}),
        ([{"id": n, "output": "A reply"} for n in range(6)], {"classifier": None}),
    ],
)
def test_an_undo_leaves_every_table_as_it_was(store, records, options):
    add(store, rows("bags"))
    add(store, rows("bags", gold=None), classifier="nano")
    review(store, "3", "bags")
    before = contents(store)
    number = add(store, records, **options).import_id
    imported = contents(store)
    planned = undo_import(store, number, dry_run=True)
    assert contents(store) == imported != before
    assert undo_import(store, number) == planned.model_copy(update={"undone": True})
    assert contents(store) == before


def test_in_any_order_no_answer_is_on_another_text_and_nothing_is_left(store):
    empty = contents(store)
    chance = random.Random(1)
    for order in chance.sample(list(itertools.permutations(range(4))), 6):
        files = [
            rows(chance.choice(["bags", "seats"]), chance.sample(range(4), 3), confidence=chance.random())
            for _ in order
        ]
        numbers = [add(store, file, replace=True, classifier=chance.choice("ab")).import_id for file in files]
        for at in order:
            assert all(text == label for text, label in about(store))
            undo_import(store, numbers[at])
        assert contents(store) == empty


def test_reviews_stay_with_their_traces_and_the_command_says_so_first(store, closecall):
    number = add(store, rows("bags")).import_id
    add(store, rows("bags", [0], gold=None), classifier="nano")
    review(store, "1", "bags")
    asked = closecall("imports", "undo", number, code=2).err
    assert "Removes 2 traces, 4 results, 4 gold labels, and the classifier jev" in asked
    assert "Keeps 1 review by people.\nKeeps 2 traces" in asked
    closecall("imports", "undo", number, "--yes")
    assert about(store) == [("bags", "bags")] * 2
    assert "already undone" in closecall("imports", "undo", number, "--yes", code=2).err
    assert "There is no import 9" in closecall("imports", "undo", 9, "--yes", code=2).err
    assert "undone" in closecall("imports").out
    assert add(store, rows("bags")).results == 4


def test_a_label_in_the_middle_of_a_version_goes_without_moving_a_probability(store, closecall):
    numbers = [add(store, rows(text, [text])).import_id for text in ("bags", "slip", "seats")]
    undo_import(store, numbers[1])
    found = closecall("results", "--format", "jsonl").rows
    assert [row["probabilities"] for row in found] == [{"bags": 0.9}, {"seats": 0.9}]
    assert [table for table, kept in contents(store).items() if "slip" in repr(kept)] == []


def test_replace_counts_what_it_takes_out_and_a_new_text_that_was_reviewed_stays(store):
    add(store, rows("bags"))
    review(store, "0", "bags")
    report = add(store, [*rows("meals", [0]), *rows("seats", [0, 1])], classifier="nano", replace=True)
    assert report.overwritten.model_dump() == {"traces": 2, "results": 2, "labels": 2, "reviews": 1}
    assert "1 of them a person's review" in " ".join(report.notes)
    review(store, "1", "seats", "nano")
    undo = undo_import(store, report.import_id)
    assert (undo.restored.traces, undo.restored.reviews, undo.kept_traces) == (1, 1, 1)
    assert sorted(about(store)) == [("bags", "bags")] * 6 + [("seats", "seats")]


def test_the_three_doors_agree_and_a_repeat_is_no_import(store, closecall, tmp_path):
    api = create_api()
    api.state.store = store
    http, project = TestClient(api), client.open()
    for name in ("jev.csv", "jev (1).csv", "jev - Copy.csv"):
        (tmp_path / name).write_text("text,choice\nMy bag,bags\n")
        report = closecall("import", tmp_path / name, "--json").json
        assert (report["import_id"], report["results"]) == ((1, 1) if name == "jev.csv" else (None, 0))
    assert http.post("/api/results", json=rows("seats", classifier="jev")).json()["import_id"] == 2
    listed = closecall("imports", "--json").json
    assert listed == http.get("/api/imports").json()
    assert listed["imports"] == [one.model_dump(mode="json") for one in project.imports()]
    planned = http.post("/api/imports/2/undo?dry_run=true").json()
    assert planned == project.undo_import(2, dry_run=True).model_dump()
    assert closecall("imports", "undo", 2, "--yes", "--json").json == planned | {"undone": True}
    assert [http.post(f"/api/imports/{n}/undo").status_code for n in (1, 1, 3)] == [200, 409, 404]


def test_a_deletion_leaves_no_empty_classifier_stray_label_or_firing_alert(store, closecall):
    add(store, rows("bags"))
    before = contents(store)
    add(store, rows("wrong"), dataset="slip")
    add(store, rows("wrong"), dataset="slip", classifier="only")
    save_reviews(
        store, [NewReview(trace_id="0", dataset="slip", question="jev", label="bags", reviewer="Ada")]
    )
    for key in ("jev", "only"):
        closecall(
            "alerts", "add", key, "label_share=wrong", "--above", "10%", "--min-count", 3, "--dataset", "slip"
        )
    evaluate_alerts(store)
    asked = closecall("delete", "--dataset", "slip", code=2).err
    assert "8 gold labels, 1 of them a person's review; also only, left with no results" in asked
    closecall("delete", "--dataset", "slip", "--yes")
    assert contents(store) == before
    assert [alert["firing"] for alert in closecall("alerts", "check", "--json").json["alerts"]] == [False]


@pytest.mark.parametrize(
    ("more", "options"),
    [
        ({}, {}),
        ({"reviewer": "Ada"}, {}),
        ({"channel": "web"}, {"replace": True}),
        ({"time": "2026-01-01"}, {}),
    ],
)
def test_a_row_stays_while_any_import_that_brought_it_stands(store, more, options):
    empty = contents(store)
    monday, tuesday, wednesday = (
        add(store, rows("bags", range(start, start + 100), **more), **options).import_id
        for start in (0, 50, 75)
    )
    undo = undo_import(store, monday)
    assert undo.removed.model_dump(exclude={"reviews"}) == {"traces": 50, "results": 50, "labels": 50}
    assert "Kept what another import also brought: 50 results, 50 gold labels." in undo.sentences
    assert about(store) == [("bags", "bags")] * 2 * 125
    undo_import(store, tuesday)
    assert about(store) == [("bags", "bags")] * 2 * 100
    undo_import(store, wednesday)
    assert contents(store) == empty


def test_a_text_and_a_label_without_a_question_stay_with_the_other_import_too(store):
    add(store, [{"id": n, "choice": "bags"} for n in range(6)])
    before = contents(store)
    monday, tuesday = (
        add(store, [{"id": n, "text": "bags", "gold": "bags"} for n in ids], classifier=None).import_id
        for ids in (range(4), range(2, 6))
    )
    undo_import(store, monday)
    assert sorted(about(store), key=repr) == [("bags", "bags")] * 12 + [(None, "bags")] * 2
    undo_import(store, tuesday)
    assert contents(store) == before
