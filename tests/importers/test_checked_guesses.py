"""A guess at what columns mean is held against the file's own values."""

import json
from pathlib import Path

import pandas as pd
import pytest

from closecall.model.errors import InputError
from support.reading import read

INPUTS = Path(__file__).with_name("inputs")
SAVERS = {
    "as given": None,
    "semicolons": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture(params=SAVERS)
def saved(request, tmp_path):
    """An input, as it was given or as pandas saves it again."""

    def save(name):
        if (saver := SAVERS[request.param]) is None:
            return read(INPUTS, None, name)
        frame = (
            pd.read_json(INPUTS / name, lines=True, precise_float=True)
            if name.endswith("l")
            else pd.read_csv(INPUTS / name)
        )
        with (tmp_path / "run").open("wb") as file:
            saver(frame, file)
        return read(tmp_path, None, "run")

    return save


@pytest.fixture
def file(tmp_path):
    def write(content, name="desk.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


def tops(found):
    return [row["probabilities"][row["choice"]] for row in found.results]


def test_a_lone_number_that_is_low_for_one_label_is_the_others(saved):
    found = saved("binary-probability.csv")
    assert (tops(found), found.column("choice")) == ([0.9] * 8, ["0"] * 4 + ["1"] * 4)
    assert "as the probability of '1'" in found.notes


@pytest.mark.parametrize(
    ("text", "top"),
    [
        ("pred,prob\nham,0.08\nspam,0.9", [0.92, 0.9]),
        ("pred,p_spam\nham,0.08\nspam,0.9", [0.92, 0.9]),
        ("pred,y_score\nyes,0.35\nno,0.1\nyes,0.9", [0.35, 0.9, 0.9]),  # With a threshold of 0.3.
        ("pred,prob\n0,0.9\n1,0.2", [0.9, 0.8]),
        ("gold,pred,prob\n1,0,12%\n0,0,20%", [0.88, 0.8]),
        ("pred,prob\n0,0.9\n1,0.8", [0.9, 0.8]),
        ("pred,prob\na,0.9\nb,0.4\nc,0.4", [0.9, 0.4, 0.4]),
        ("pred,confidence\n" + "0,0.1\n1,0.8\n" * 4, [0.9, 0.8] * 4),
    ],
)
def test_whose_probability_a_lone_number_is(tmp_path, text, top):
    assert tops(read(tmp_path, text + "\n")) == top


def test_a_lone_number_that_fits_no_reading_is_refused(tmp_path):
    text = "pred,prob\n0,0.1\n0,0.9\n1,0.2\n1,0.8\n"
    with pytest.raises(InputError, match=r"under 0.5 in 2 of 4 rows.*--map confidence=prob"):
        read(tmp_path, text)
    assert tops(read(tmp_path, text, mapping={"top_probability": "prob"})) == [0.1, 0.9, 0.2, 0.8]
    assert read(tmp_path, text.replace("prob", "score")).column("score") == [0.1, 0.9, 0.2, 0.8]


@pytest.mark.parametrize(
    "text",
    ["pred,p_a,p_b\n" + "a,0.1,0.9\nb,0.8,0.2\n" * 2, "pred,p_true\n" + "true,0.1\nfalse,0.8\n" * 2],
)
def test_a_choice_that_is_rarely_the_likeliest_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="are not one answer"):
        read(tmp_path, text)
    assert "as you mapped it" in read(tmp_path, text, mapping={"choice": "pred"}).notes


def test_classes_may_count_from_one(saved):
    found = saved("classes-from-one.csv")
    assert (found.results[0]["labels"], tops(found)) == (["1", "2", "3"], [0.8] * 5)


@pytest.mark.parametrize(("low", "high"), [("-1", "1"), ("ham", "spam"), ("spam", "ham")])
def test_the_choices_name_a_bare_list(tmp_path, low, high):
    found = read(tmp_path, [{"pred": low, "proba": [0.8, 0.2]}, {"pred": high, "proba": [0.3, 0.7]}])
    assert found.column("probabilities")[0] == {low: 0.8, high: 0.2}


def test_the_choices_show_which_column_a_number_is(saved, tmp_path):
    found = saved("named-columns.csv")
    assert found.column("choice") == found.gold == ["positive", "negative"] * 2
    three = read(tmp_path, "pred,p_c,p_a,p_b\n0,0,1,0\n1,0,0,1\n2,1,0,0\n")
    assert three.column("choice") == ["a", "b", "c"]


def test_a_number_names_no_label_in_a_ranking(tmp_path):
    with pytest.raises(InputError, match=r"differs by row.*--label-order"):
        read(INPUTS, None, "sorted-labels.jsonl")
    found = read(INPUTS, None, "sorted-labels.jsonl", label_order="bags,seats,refund")
    assert (found.gold, found.traces[0]["input"]) == (["bags", "refund", "bags"], "My suitcase never came")
    quiz = [
        {"options": ["a", "b"], "probs": [0.9, 0.1], "gold": 1},
        {"options": ["c", "d"], "probs": [0.2, 0.8], "gold": 0},
    ]
    assert read(tmp_path, quiz).gold == ["b", "c"]


def test_whole_numbers_lose_the_decimal_that_pandas_gave_them(saved, tmp_path):
    assert saved("float-gold.csv").gold == ["1", "2", "0", "1"]
    found = read(tmp_path, "id,pred,gold\n1.0,007,1.0\n2.0,1.5,1.10\n")
    assert (found.column("trace_id"), found.column("choice"), found.gold) == (
        ["1.0", "2.0"],
        ["007", "1.5"],
        ["1.0", "1.10"],
    )


@pytest.mark.parametrize("form", [".2f", ".6f", ".18e", ".2E"])
def test_whole_numbers_are_read_as_numpy_and_spreadsheets_format_them(tmp_path, form):
    found = read(tmp_path, "id,y_true,y_pred\n" + "".join(f"t{n},{n:{form}},{n}\n" for n in (0, 1, 12)))
    assert found.gold == ["0", "1", "12"]


@pytest.mark.parametrize("flags", [[], ["--classifier", "desk"]], ids=["waiting", "named"])
@pytest.mark.parametrize("gold_first", [False, True])
@pytest.mark.parametrize(
    ("answers", "gold", "meant"),
    [
        ("id,pred,p_positive,p_negative\na,1,0.9,0.1\nb,0,0.2,0.8", "1.0 1.0", ["positive"] * 2),
        ("id,p_bags,p_seats,p_meals\na,1,0,0\nb,0,1,0", "2 1", ["meals", "seats"]),
        ("id,pred,p_x,p_y,p_z\na,1,1,0,0\nb,2,0,1,0", "2 1", ["y", "x"]),
        ("id,pred\na,1\nb,2", "2.0 1.0", ["2", "1"]),
        ("id,pred\na,x\nb,none", "x N/A", ["x", None]),
        ("id,pred\na,x\nb,y", "x #N/A", ["x", None]),
    ],
)
def test_gold_resolves_alike_beside_the_answers_and_in_its_own_file(
    closecall, store, file, answers, gold, meant, gold_first, flags
):
    apart = [answers, "id,gold\na,{}\nb,{}".format(*gold.split())]
    for text in apart[::-1] if gold_first else apart:
        closecall("import", file(text + "\n"), *flags)
    together = [
        f"{line},{label}" for line, label in zip(answers.split(), ["gold", *gold.split()], strict=True)
    ]
    closecall("import", file("\n".join(together), "both.csv"), "--dataset", "other")
    for key in ("desk", "both"):
        rows = sorted(closecall("results", key, "--format", "jsonl").rows, key=lambda row: row["trace_id"])
        assert [row["gold"] for row in rows] == meant
    assert closecall("import", file(apart[1]), *flags, "--json").json["labels"] == 0


def test_metrics_are_classifiers_of_their_own(saved, tmp_path):
    found = saved("several-metrics.jsonl")
    assert found.column("classifier") == ["factuality", "politeness"] * 3
    assert (found.column("score"), found.column("choice")) == ([0.6, 0.2, 0.3, 0.1, 1, 0], [None] * 6)
    assert read(tmp_path, "id,scores.Tone,scores.ms\na,0.2,310\n").column("score") == [0.2]
    beside = read(tmp_path, [{"pred": "x", "scores": {"Tone": 0.9, "Facts": 0.8}}])
    assert beside.column("choice") == ["x"] and "Not imported: 'scores'" in beside.notes


def test_a_failed_grader_gives_an_error(saved):
    found = saved("judge-failed.csv")
    assert found.column("error") == [None, None, "The grader timed out", "The grader gave no score."]
    assert "failed in 2 rows" in found.notes


def test_a_likely_gold_column_is_pointed_out(saved):
    found = saved("prefixed-columns.csv")
    assert (found.column("choice"), tops(found)) == (["no", "yes", "yes"], [0.91, 0.77, 0.58])
    assert "--map gold=churned" in found.notes


def test_rows_inside_a_document(tmp_path):
    found = read(INPUTS, None, "rows-inside.json")
    assert (len(found.traces), found.gold, found.traces[0]["metadata"]) == (2, ["bags", "refund"], None)
    assert "--map choice=scores.desk.answer" in found.notes
    mapped = read(INPUTS, None, "rows-inside.json", mapping={"choice": "scores.desk.answer"})
    assert mapped.column("choice") == ["bags", "bags"]
    several = json.dumps({"run": {"dev": [{"text": "a"}], "test": [{"text": "b"}]}})
    with pytest.raises(InputError, match=r"run.dev, run.test.*--rows run.dev"):
        read(tmp_path, several)
    assert read(tmp_path, several, rows="run.test").traces[0]["input"] == "b"


def test_a_spreadsheets_leftovers_are_no_labels_or_errors(saved, tmp_path):
    found = saved("spreadsheet-leftovers.csv")
    assert (found.gold, found.column("error")) == (["bags", "refund"], [None] * 4)
    assert json.loads(found.traces[0]["metadata"]) == {"Problem area": "Airport"}
    assert read(tmp_path, "pred,gold\n+,-\n").gold == ["-"]
    assert read(tmp_path, "id,pred,error\na,x,0\nb,,1\n").column("error") == [None, "1"]


def test_a_word_for_nothing_is_a_label_where_a_classifier_offers_it(closecall, store, file):
    said = closecall("import", file("id,pred,gold\na,NA,NA\nb,none,none\nc,EU,N/A\n")).err
    assert {row["gold"] for row in closecall("results", "--format", "jsonl").rows} == {"NA", "none", None}
    assert "'N/A' is read as no gold label" in said


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


@pytest.mark.parametrize(
    "row",
    [
        {"input": 412, "output": 70, "text": "Hi", "response": "Hello"},
        {"input": ASKED, "output": ANSWERED},
        {"input": [ASKED], "output": "Hello"},
        {"input": str([ASKED]), "output": {"choices": [{"message": ANSWERED}]}},
        {"input": '"Hi"', "output": '"Hello"'},
        {"input": "Hi", "reply": "Hello", "output": str({"prediction": "x", "probs": {"x": 1}})},
    ],
)
def test_content_outranks_a_columns_name(tmp_path, row):
    (trace,) = read(tmp_path, [{"id": "a", "choice": "x"} | row]).traces
    assert (trace["input"], trace["output"]) == ("Hi", "Hello")


def test_cells_that_were_written_as_json_are_their_text(tmp_path):
    (trace,) = read(tmp_path, 'id,input,output\n"""a1""","""Caf\\u00e9\\nbar""",null\n').traces
    assert (trace["id"], trace["input"]) == ("a1", "Café\nbar")
    assert read(tmp_path, 'text\n"""Lost"" is the word"\n').traces[0]["input"] == '"Lost" is the word'


def test_columns_that_go_unused_are_named(tmp_path):
    found = read(tmp_path, "id,pred,Configuration,toxicity,isCorrect,logit\na,x,fast,0.31,1,2.5\n")
    assert json.loads(found.traces[0]["metadata"]).keys() == {"Configuration", "toxicity"}
    assert "Not imported: 'isCorrect', 'logit'" in found.notes and "may be scores: 'toxicity'" in found.notes


@pytest.mark.parametrize("gold_first", [False, True])
@pytest.mark.parametrize(
    ("gold", "flags", "note"),
    [
        ("7,x", ["--classifier", "desk"], "1 trace, such as '7'. Is it '007'?"),
        ("007,x\n008,z", ["--classifier", "desk"], "desk has never given 'z'"),
        ("007,z", [], "The gold labels of 1 trace grade nothing"),
    ],
)
def test_gold_that_grades_nothing_is_pointed_out(closecall, store, file, gold, flags, note, gold_first):
    texts = ["id,pred\n007,x\n008,y\n", f"id,gold\n{gold}\n"]
    said = [closecall("import", file(text), *flags).err for text in (texts[::-1] if gold_first else texts)]
    assert note in said[1]


@pytest.mark.parametrize(
    ("name", "accuracy", "ece"),
    [("binary-probability", 0.875, 0.025), ("classes-from-one", 0.8, 0), ("named-columns", 1, 0.175)],
)
def test_the_report_has_the_right_figures(closecall, store, name, accuracy, ece):
    closecall("import", INPUTS / f"{name}.csv")
    report = closecall("report", name, "--json").json
    assert (report["accuracy"], report["ece"]) == pytest.approx((accuracy, ece), abs=1e-9)
