"""The layouts that people save results in, and the names that mean different things in each."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from closecall.model.errors import InputError
from support.reading import read

SPREAD = {"bags": 0.7, "seats": 0.3}


@pytest.mark.parametrize(
    "layout",
    [
        {"probabilities": SPREAD},
        {"probs": json.dumps(SPREAD)},
        {"probs": str(SPREAD)},
        {"probs": {"bags": "70%", "seats": "0,3"}},
        {"probs": "bags: 0.7; seats: 0.3"},
        {"p_bags": 0.7, "p_seats": 0.3},
        {"probabilities.bags": 0.7, "probabilities.seats": 0.3},
        {"options": ["bags", "seats"], "probs": [0.7, 0.3]},
        {"labels": ["bags", "seats"], "scores": [0.7, 0.3]},
        {"top_3": [["bags", 0.7], ["seats", 0.3]]},
        {"scores": [{"label": "bags", "score": 0.7}, {"label": "seats", "score": 0.3}]},
        {"top1": "bags", "p1": 0.7, "top2": "seats", "p2": 0.3, "top3": None, "p3": None},
        {"result": {"probabilities": SPREAD}},
    ],
    ids=lambda layout: str(layout)[:40],
)
def test_each_layout_gives_the_distribution_and_its_winner(tmp_path, layout):
    (result,) = read(tmp_path, [{"id": "a"} | layout]).results
    assert (result["probabilities"], result["choice"], result["kind"]) == (SPREAD, "bags", "choice")


@pytest.mark.parametrize(
    "column",
    [
        pa.array([SPREAD], pa.map_(pa.string(), pa.float64())),
        pa.array([SPREAD], pa.map_(pa.string(), pa.float32())),
        pa.array([SPREAD]),
        pa.array([[0.7, 0.3]]),
    ],
    ids=["map", "float32", "struct", "list"],
)
def test_parquet_holds_distributions_in_its_own_types(tmp_path, column):
    pq.write_table(pa.table({"id": [1], "options": [list(SPREAD)], "probs": column}), tmp_path / "a.parquet")
    assert read(tmp_path, None, "a.parquet").column("probabilities") == [SPREAD]


def test_the_returned_choice_and_raw_probabilities_are_kept(tmp_path):
    row = {"id": "a", "choice": "seats", "probabilities": {"bags": 0.49, "seats": 0.48}}
    (result,) = read(tmp_path, [row]).results
    assert (result["choice"], result["probabilities"], result["confidence"]) == (
        "seats",
        row["probabilities"],
        None,
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"probs": {"a": 0.9, "b": 0.9}}, "add up to 1.8"),
        ({"probs": {"a": 0, "b": 0}}, "Every probability is 0"),
        ({"probs": {"a": -0.1, "b": 1}}, "not from 0 to 1"),
        ({"probs": {"a": "most"}}, "not a number"),
        ({"probs": {"a": float("nan")}}, "not a number"),
        ({"probs": [0.5, 0.5]}, "--map options=COLUMN"),
        ({"probs": [0.5, 0.5], "options": ["a", "b", "c"]}, "2 probabilities for 3 options"),
        ({"probs": {f"l{at}": 0.001 for at in range(256)}}, "over 255 labels"),
        ({"choice": "x" * 501}, "over 500 characters"),
        ({"trial": 1.5}, "whole number"),
    ],
)
def test_what_cannot_be_an_answer_is_rejected(tmp_path, fields, reason):
    rows = [{"id": "good", "choice": "a", "probs": {"a": 1}}, {"id": "bad", "choice": "a"} | fields]
    found = read(tmp_path, rows)
    assert found.column("trace_id") == ["good"]
    assert reason in found.problems[0][1]


def test_gold_may_be_a_position_or_one_hot(tmp_path):
    row = {"options": ["bags", "seats"], "probs": [0.7, 0.3]}
    assert read(tmp_path, [row | {"gold": 1}, row | {"gold": [1, 0]}]).gold == ["seats", "bags"]
    assert read(tmp_path, [{"options": ["1", "0"], "probs": [0.7, 0.3], "gold": 1}]).gold == ["1"]


@pytest.mark.parametrize(
    ("text", "meanings"),
    [
        ("id,label,pred\na,x,y", {"gold": "label", "choice": "pred"}),
        ("id,label,confidence\na,x,0.9", {"choice": "label", "confidence": "confidence"}),
        ("id,label,score\na,POSITIVE,0.9", {"choice": "label", "top_probability": "score"}),
        ("id,label,score\na,1,0.9\nb,0,0.2", {"gold": "label", "probabilities": "score"}),
        ("id,label,p_x,p_y\na,x,0.1,0.9", {"gold": "label", "probabilities": "p_x, p_y"}),
        ("id,text,label\na,hi,x", {"input": "text", "gold": "label"}),
        ("id,text,category,score\na,hi,web,4", {"input": "text"}),
        ("id,score,reasoning\na,0.2,Rude", {"score": "score", "reason": "reasoning"}),
        ("id,question,answer\na,Is it far?,No it is not", {"input": "question", "output": "answer"}),
        ("id,type,time,pred\na,email,0.31,x", {"choice": "pred"}),
        (
            "id,pred,confidence,jev_confidence\na,x,0.9,0.8",
            {"choice": "pred", "confidence": "jev_confidence", "top_probability": "confidence"},
        ),
    ],
)
def test_a_name_is_read_by_what_stands_beside_it(tmp_path, text, meanings):
    assert read(tmp_path, text + "\n").mapping == {"id": "id"} | meanings


def test_the_user_is_told_which_confidence_was_taken(tmp_path):
    text = "id,pred,confidence,b_pred,b_confidence\na,x,0.9,y,0.6\n"
    assert "'confidence' is read as the confidence, not 'b_confidence'" in read(tmp_path, text).notes
    assert read(tmp_path, text, mapping={"choice": "b_pred"}).column("confidence") == [0.6]


def test_a_mapping_follows_dotted_paths_and_can_leave_a_field_out(tmp_path):
    row = {"ref": {"n": 7}, "out": {"picks": [{"a/b": "bags"}]}, "confidence": "high"}
    mapping = {"id": "ref.n", "choice": "out.picks[0].a/b", "confidence": ""}
    (result,) = read(tmp_path, [row], mapping=mapping).results
    assert (result["trace_id"], result["choice"], result["confidence"]) == ("7", "bags", None)
    with pytest.raises(InputError, match="Did you mean 'confidence'"):
        read(tmp_path, [row], mapping={"confidence": "confidense"})


@pytest.mark.parametrize(("header", "pattern"), [("s.bags,s.seats", "s.*"), ("bags,seats", "bags, seats")])
def test_any_columns_can_be_mapped_as_the_probabilities(tmp_path, header, pattern):
    found = read(tmp_path, f"id,{header}\na,0.7,0.3\n", mapping={"probabilities": pattern})
    assert found.column("probabilities") == [SPREAD]


def test_a_top_probability_alone_is_a_partial_distribution(tmp_path):
    assert read(tmp_path, "id,pred,prob\na,x,0.6\n").column("probabilities") == [{"x": 0.6}]


@pytest.mark.parametrize(
    "text",
    [
        "id,p_true,gold\na,0.9,yes\nb,0.2,no\n",
        "id,pred,prob,gold\na,true,0.9,1\nb,false,0.2,0\n",
        "id,pred,prob,gold\na,TRUE,0.9,TRUE\nb,FALSE,0.8,FALSE\n",
        "id,kind,pred,confidence,gold\na,noul,yes,0.9,yes\nb,noul,no,0.8,no\n",
    ],
)
def test_a_noul_is_read_from_either_side(tmp_path, text):
    found = read(tmp_path, text)
    assert found.column("probabilities") == [{"true": 0.9, "false": 0.1}, {"true": 0.2, "false": 0.8}]
    assert found.column("choice") == found.gold == ["true", "false"]
    assert (found.column("kind"), found.column("confidence")) == (["noul"] * 2, [None] * 2)


def test_a_bare_score_needs_its_scale(tmp_path):
    assert "--score-range" in read(tmp_path, "id,score\na,4\n").problems[0][1]
    (result,) = read(tmp_path, "id,score\na,4\n", score_range="1:5").results
    assert (result["score"], result["choice"], result["kind"]) == (0.75, None, "score")


def test_numbered_levels_go_from_the_lowest_up(tmp_path):
    assert read(tmp_path, "id,pred\na,10\nb,2\n", kind="score").column("labels") == [["2", "10"]] * 2
    (result,) = read(
        tmp_path, [{"kind": "score", "probs": {"2": 0.6, "0": 0, "1": 0.4}, "score": 1.6}]
    ).results
    assert (result["labels"], result["score"]) == (["0", "1", "2"], 0.8)


def test_a_mixed_file_is_split_into_classifiers(tmp_path):
    rows = [{"id": "a", "method": "GPT 4.1", "pred": "x"}, {"id": "a", "method": "Jév", "pred": "y"}]
    assert read(tmp_path, rows).column("classifier") == ["gpt_4_1", "jev"]
    assert read(tmp_path, rows, classifier="may").column("classifier") == ["may_gpt_4_1", "may_jev"]
    assert read(tmp_path, rows[:1], classifier="may").column("classifier") == ["may"]
    kinds = [{"type": "choice", "pred": "x"}, {"type": "noul", "pred": "no"}]
    assert read(tmp_path, kinds, "My Run.jsonl").column("classifier") == ["my_run_choice", "my_run_noul"]


def test_a_header_record_describes_the_rows(tmp_path):
    header = {"run": "may", "model": "jev-1.13.0", "options": ["bags", "seats"]}
    (result,) = read(tmp_path, [header, {"id": "a", "probs": [0.7, 0.3]}]).results
    assert (result["model"], result["probabilities"], result["line"]) == ("jev-1.13.0", SPREAD, 2)


def test_rows_without_ids_are_paired_by_text_and_occurrence(tmp_path):
    one = read(tmp_path, "text,pred\nhi,x\nhi,x\nbye,y\n").column("trace_id")
    other = read(tmp_path, [{"text": text, "choice": "z"} for text in ("bye", "hi", "hi")]).column("trace_id")
    assert len(set(one)) == 3
    assert other == [one[2], one[0], one[1]]


ANPORD = {"name": "picked a queue", "model": "jev-latest", "choice": "bags", "expected": "bags"}
ANPORD |= {"probabilities": SPREAD, "confidence": 0.4, "minConfidence": 0.8, "durationMs": 310, "error": None}


def test_anpord_results_are_read_alone_or_inside_cases(tmp_path):
    failed = ANPORD | {"choice": None, "confidence": None, "probabilities": {}, "error": "timed out"}
    found = read(tmp_path, json.dumps([ANPORD, failed]))
    assert found.column("classifier") == ["picked_a_queue"] * 2
    assert (found.column("min_confidence"), found.column("error")) == ([0.8, 0.8], [None, "timed out"])
    assert not found.labels
    assert read(tmp_path, [ANPORD], expected_as_gold=True).gold == ["bags"]

    case = {"name": "lost bag", "prompt": "Where is it?", "trials": [{"classifiers": [ANPORD]}] * 2}
    found = read(tmp_path, json.dumps({"cases": [case]}))
    assert (found.column("trace_id"), found.column("trial")) == (["lost bag"] * 2, [0, 1])
    assert found.traces[0]["input"] == "Where is it?"


RESPONSE = {
    "model": "jev-1.13.0",
    "answers": {
        "desk": {"type": "choice", "choice": "bags", "confidence": 0.4, "probabilities": SPREAD},
        "help": {
            "type": "score",
            "score": 1.1,
            "confidence": 0.55,
            "legend": {"0": "Not met", "1": "Partly", "2": "Fully"},
            "probabilities": {"2": 0.2, "0": 0.1, "1": 0.7},
        },
        "rude": {"type": "noul", "noul": 0.03},
        "where": {"type": "box"},
    },
    "usage": {"input_tokens": 412, "output_tokens": 70},
}


def test_a_raw_response_gives_a_classifier_for_each_question(tmp_path):
    found = read(tmp_path, json.dumps(RESPONSE, indent=1))
    assert found.column("classifier") == ["desk", "help", "rude"]
    assert found.column("choice") == ["bags", "Partly", "false"]
    assert (found.results[1]["labels"], found.results[1]["score"]) == (["Not met", "Partly", "Fully"], 0.55)
    assert found.column("input_tokens") == [412, None, None]
    assert len(set(found.column("trace_id"))) == 1


def test_a_saved_call_brings_its_text_gold_and_failures(tmp_path):
    request = {"model": "jev-latest", "state": {"user": "My bag is lost", "agent": "Let me look."}}
    call = {"id": "a", "request": request, "response": RESPONSE, "gold": {"desk": "seats", "help": 2}}
    found = read(tmp_path, [call, {"id": "b", "error": "429"}], classifier="jev")
    assert found.column("classifier") == ["jev_desk", "jev_help", "jev_rude"] * 2
    assert found.column("error") == [None] * 3 + ["429"] * 3
    assert [(row["question"], row["label"]) for row in found.labels] == [("desk", "seats"), ("help", "Fully")]
    assert (found.traces[0]["input"], found.traces[0]["output"]) == ("My bag is lost", "Let me look.")


def test_messages_beside_an_answer_give_both(tmp_path):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    row = {"id": "a", "system": "Be kind.", "messages": messages, "pred": "x", "gold": "y", "correct": False}
    found = read(tmp_path, [row | {"plan": 2}])
    (trace,) = found.traces
    assert [message["content"] for message in json.loads(trace["messages"])] == ["Be kind.", "Hi", "Hello"]
    assert (trace["input"], trace["output"], json.loads(trace["metadata"])) == ("Hi", "Hello", {"plan": 2})
    assert (found.column("choice"), found.gold) == (["x"], ["y"])


def test_a_conversation_without_an_id_has_the_same_one_with_or_without_an_answer(tmp_path):
    rows = [{"messages": [{"role": "user", "content": "Hi"}]}] * 2
    alone = [trace["id"] for trace in read(tmp_path, rows).traces]
    assert read(tmp_path, [row | {"pred": "x"} for row in rows]).column("trace_id") == alone


def test_a_long_file_keeps_each_answer_with_its_row(tmp_path, closecall):
    """Its JSON is parsed on several threads."""
    shares = {str(n): 0.5 + n / 2**16 for n in range(20_000)}
    rows = [{"id": n, "choice": "a", "probs": {"a": p, "b": 1 - p}} for n, p in shares.items()]
    (tmp_path / "long.jsonl").write_text("\n".join(map(json.dumps, rows)))
    closecall("import", tmp_path / "long.jsonl", "--classifier", "long")
    stored = closecall("results", "long", "--format", "jsonl").rows
    assert {row["trace_id"]: row["probabilities"]["a"] for row in stored} == shares
