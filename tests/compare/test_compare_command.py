"""`closecall compare`, against the published figures of three classifiers on CLINC150."""

import csv
import json

import pytest

from support.seeding import seed


@pytest.fixture
def published(shared_data):
    lines = (shared_data / "jev-vs-llms-clinc150" / "results_b1.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture
def import_rows(closecall, store, tmp_path):
    def run(rows, *flags):
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        closecall("import", path, *flags)

    return run


def figures(found):
    return [found[key] for key in ("paired", "agree", "kappa", "only_a_right", "only_b_right", "p_value")]


def expected(paired, agree, kappa, only_a, only_b, p):
    return [paired, agree, pytest.approx(kappa, abs=5e-5), only_a, only_b, pytest.approx(p, rel=2e-3)]


def test_the_published_figures(closecall, import_rows, published):
    import_rows(published)
    jev_nano, jev_terra, nano_terra = (
        closecall("compare", *pair, "--json").json
        for pair in (("jev", "nano"), ("jev", "terra"), ("nano", "terra"))
    )
    assert figures(jev_nano) == expected(200, 171, 0.8518, 20, 5, 0.00408)
    assert figures(jev_terra) == expected(200, 188, 0.9383, 0, 9, 0.00391)
    assert figures(nano_terra) == expected(200, 170, 0.8465, 2, 26, 3.03e-6)
    assert (jev_nano["a"]["accuracy"], jev_nano["b"]["accuracy"]) == (0.87, 0.795)
    for found, passed_on in ((jev_terra, 0.22), (nano_terra, 0.485)):
        assert (
            min(step["passed_on"] for step in found["a"]["cascade"] if step["accuracy"] >= 0.905) == passed_on
        )
    text = closecall("compare", "nano", "jev").out
    assert text.startswith("jev is better, by about 7.5 points of accuracy. The true lead is between 2.")
    assert "jev is right on 20 and nano on 5. Neither wins the other 4." in text
    assert "kappa" not in text and "measure each classifier alone" in text
    explained = closecall("compare", "nano", "jev", "--explain").out
    assert "kappa) is 0.8518" in explained and "p-value of 0.00408" in explained


def test_bare_label_names_against_described_ones(closecall, import_rows, shared_data):
    with (shared_data / "jev-clinc150" / "decisions.csv").open() as file:
        rows = list(csv.DictReader(file))
    for key, column in (("bare", "predicted"), ("described", "described_predicted")):
        answers = [
            {"id": row["id"], "choice": row[column], "gold": row["gold"]} for row in rows if row[column]
        ]
        import_rows(answers, "--classifier", key)
    found = closecall("compare", "bare", "described", "--json").json
    assert figures(found) == expected(40, 33, 0.7119, 0, 7, 0.0156)
    assert (found["a"]["unpaired"], found["b"]["unpaired"]) == (960, 0)


def test_the_29_disagreements_labelled_alone_give_the_same_difference(closecall, import_rows, published):
    said = {(row["method"], row["i"]): row["pred"] for row in published}
    import_rows([{key: row[key] for key in ("i", "method", "pred", "conf")} for row in published])
    before = closecall("compare", "jev", "nano", "--json").json
    assert (before["difference"], before["p_value"], before["labels_needed"]) == (None, None, 29)

    gold = {row["i"]: row["gold"] for row in published if said["jev", row["i"]] != said["nano", row["i"]]}
    import_rows([{"id": trace, "gold": label} for trace, label in gold.items()], "--classifier", "jev")
    found = closecall("compare", "jev", "nano", "--json").json
    assert (found["labels_used"], found["difference"], found["better"]) == (29, 0.075, "a")
    assert found["a"]["accuracy"] is None  # Disagreements alone say nothing of the rest.


@pytest.fixture
def two_vocabularies(store):
    answers = {"fine": ["refund", "a=b", "<b>bags</b>\x1b[2J"], "coarse": ["billing", "billing", "bags"]}
    rows = [
        {"trace_id": str(trace), "classifier": key, "choice": choice}
        for key, choices in answers.items()
        for trace, choice in enumerate(choices)
    ]
    seed(store, results=rows)


def test_a_label_map_is_remembered_in_both_directions_until_cleared(closecall, two_vocabularies):
    assert "map one onto the other" in closecall("compare", "fine", "coarse").err
    closecall("compare", "fine", "coarse", "--map-label", "refund = billing")
    closecall("compare", "fine", "coarse", "--map-label", "a=b=billing")
    found = closecall("compare", "coarse", "fine", "--json").json
    assert (found["agree"], found["mapping"]) == (2, {"a=b": "billing", "refund": "billing"})
    assert closecall("compare", "fine", "coarse", "--clear-label-map", "--json").json["agree"] == 0


def test_bad_input_names_its_cause_and_changes_nothing(closecall, two_vocabularies, db):
    for flags, cause in [
        (["--map-label", "refund"], "LABEL=OTHER"),
        (["--map-label", "refunds=billing"], 'Did you mean "refund"?'),
        (["--map-label", "refund=billing", "--map-label", "refund=bags"], "Keep one"),
        (["--map-label", "refund=billing", "--map-label", "billing=bags"], "itself mapped"),
        (["--dataset", "nowhere"], "no dataset called nowhere"),
        (["--html", db], "is the database"),
    ]:
        assert cause in closecall("compare", "fine", "coarse", *flags, code=2).err
    assert "Did you mean coarse?" in closecall("compare", "fine", "corse", code=2).err
    assert closecall("compare", "fine", "coarse", "--json").json["mapping"] == {}


def test_labels_stay_text_in_the_terminal_and_the_report(closecall, two_vocabularies, store, tmp_path):
    gold = ["refund", "a=b", "<b>bags</b>\x1b[2J"]
    seed(store, labels=[{"trace_id": str(n), "classifier": "fine", "label": gold[n]} for n in range(3)])
    output = closecall("compare", "fine", "coarse", "--html", tmp_path / "report.html")
    assert "<b>bags</b>" in output.out
    assert "\x1b" not in output.out
    report = (tmp_path / "report.html").read_text()
    assert "Too close to call" in report
    assert "&lt;b&gt;bags" in report
    assert "<b>bags" not in report


def test_two_versions_say_whether_an_edit_did_its_job_with_no_gold(closecall, store):
    torn = {"choice": "a", "confidence": 0.3, "probabilities": {"a": 0.5, "b": 0.45, "c": 0.05}}
    sure = {"choice": "a", "confidence": 0.9, "probabilities": {"a": 0.94, "b": 0.03, "c": 0.03}}
    for model, unsure in (("before", 4), ("after", 1)):
        seed(
            store,
            results=[
                {"trace_id": str(n), "model": model} | (torn if n < unsure else sure) for n in range(10)
            ],
        )
    seed(store, results=[{"trace_id": "unpaired", "model": "after"} | torn])
    edit = closecall("compare", "jev@2", "jev@1", "--json").json["edit"]
    assert (edit["above_before"], edit["above_after"]) == (0.6, 0.9)
    assert edit["overlaps"] == [{"labels": ["a", "b"], "before": 0.4, "after": 0.1}]
    assert "went from 60.0% to 90.0%" in closecall("compare", "jev@1", "jev@2").out
