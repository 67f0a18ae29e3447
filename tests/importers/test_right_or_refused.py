"""A file imports rightly by itself, or by the command that its message prints."""

import json
import math
import shlex

import pytest

from closecall.model.errors import InputError
from support.reading import jsonl, read

TEXTS = [f"Locker {n} will not take my card" for n in range(6)]
GOLD = ["lock", "pay", "lost", "lock", "pay", "lost"]
SAID = ["lock", "pay", "lost", "lock", "lost", "lock"]  # Four of six are right.
LABELS = ["lock", "lost", "pay"]
CASES = [(f"c{n}", *case) for n, case in enumerate(zip(TEXTS, SAID, GOLD, strict=True))]


def shares(said, top=0.8):
    return {label: top if label == said else round((1 - top) / 2, 6) for label in LABELS}


def table(header, line):
    return "\n".join([header, *(line(*case) for case in CASES)]).lstrip("\n") + "\n"


def spread(said, change=lambda p: p):
    return ",".join(str(change(p)) for p in shares(said).values())


def batch(id, content, status=200, **choice):
    body = {"model": "m", "choices": [{"message": {"role": "assistant", "content": content}, **choice}]}
    body = body if status == 200 else {"error": {"message": "No room"}}
    return {
        "id": f"req-{id}",
        "custom_id": id,
        "response": {"status_code": status, "body": body},
        "error": None,
    }


def marked(label, **fields):
    return {"result": [{"from_name": "desk", "type": "choices", "value": {"choices": [label]}}], **fields}


BY_ITSELF = {
    "prefix.csv": table("id,gold,m_lock,m_lost,m_pay", lambda i, t, s, g: f"{i},{g},{spread(s)}"),
    "bare-labels.csv": table("id,gold,lock,lost,pay", lambda i, t, s, g: f"{i},{g},{spread(s)}"),
    "percent.csv": table(
        "id,gold,lock pct,lost pct,pay pct",
        lambda i, t, s, g: f"{i},{g},{spread(s, lambda p: round(100 * p))}",
    ),
    "logits.csv": table(
        "id,gold,logit_lock,logit_lost,logit_pay",
        lambda i, t, s, g: f"{i},{g},{spread(s, lambda p: math.log(p) + 2)}",
    ),
    "index.csv": table(",given_label,predicted_label", lambda i, t, s, g: f"{i[1]},{g},{s}"),
    "fasttext.csv": table("id,pred,prob,gold", lambda i, t, s, g: f"{i},__label__{s},1.00001,{g}"),
    "logprob.csv": table("id,pred,logprob,gold", lambda i, t, s, g: f"{i},{s},-0.22,{g}"),
    "numbered.csv": table(
        "id,pred,gold", lambda i, t, s, g: f"{i},LABEL_{LABELS.index(s)},{LABELS.index(g)}"
    ),
    "any-keys.jsonl": jsonl(
        *(
            {"id": i, "gold": g, "cats": [{"tag": k, "weight": p} for k, p in shares(s).items()]}
            for i, _, s, g in CASES
        )
    ),
    "pipeline.jsonl": jsonl(
        *(
            {"id": i, "gold": g, "prediction": [{"label": k, "score": p} for k, p in shares(s).items()]}
            for i, _, s, g in CASES
        )
    ),
    "keyed.json": json.dumps({"run": {i: {"pred": s, "gold": g} for i, _, s, g in CASES}}),
    "one-in-a-list.jsonl": jsonl(*({"id": i, "pred": s, "prob": 0.8, "gold": [g]} for i, _, s, g in CASES)),
    "lists.json": json.dumps({"y_true": GOLD, "y_pred": SAID}),
    "columns.json": json.dumps({"gold": dict(enumerate(GOLD)), "pred": dict(enumerate(SAID))}),
    "studio.json": json.dumps(
        [
            {
                "id": i,
                "data": {"review": t},
                "annotations": [marked(g)],
                "predictions": [marked(s, score=0.8)],
            }
            for i, t, s, g in CASES
        ]
    ),
}
BY_COMMAND = {
    "headless.csv": table("", lambda i, t, s, g: f"{i},{t},{s},{g}"),
    "odd-names.csv": table(
        "ref,blurb,human_says,bot_guess,sure", lambda i, t, s, g: f"{i},{t},{g},{s},0.{i[1]}9"
    ),
    "nested.jsonl": jsonl(
        *(
            {"meta": {"key": i}, "case": {"said": t, "truth": g}, "runs": [{"guess": s}]}
            for i, t, s, g in CASES
        )
    ),
    "likelihoods.jsonl": jsonl(
        *(
            {
                "doc_id": i,
                "doc": {"question": t, "choices": LABELS, "answer": LABELS.index(g)},
                "target": LABELS.index(g),
                "resps": [[str(math.log(p) - 30), "False"] for p in shares(s).values()],
            }
            for i, t, s, g in CASES
        )
    ),
    "pandas.json": json.dumps({"human_says": dict(enumerate(GOLD)), "bot_guess": dict(enumerate(SAID))}),
}


def printed_command(output):
    (line,) = (line for line in output.splitlines() if line.startswith("  closecall import"))
    return shlex.split(line)[1:]


@pytest.mark.parametrize("name", BY_ITSELF)
def test_a_file_that_is_read_by_itself(tmp_path, name):
    found = read(tmp_path, BY_ITSELF[name], name)
    gold = {row["trace_id"]: row["label"] for row in found.labels}
    assert [row["choice"] == gold[row["trace_id"]] for row in found.results] == [True] * 4 + [False] * 2
    tops = [max(row["probabilities"].values()) for row in found.results if row["probabilities"]]
    assert (found.problems, tops) == (
        [],
        pytest.approx([1 if "fasttext" in name else 0.8] * len(tops), abs=0.01),
    )
    assert tops or name in ("index.csv", "numbered.csv", "keyed.json", "lists.json", "columns.json")


@pytest.mark.parametrize("name", BY_COMMAND)
def test_a_file_that_is_read_by_the_command_printed(closecall, store, tmp_path, name):
    (path := tmp_path / f"my {name}").write_text(BY_COMMAND[name])
    refused = closecall("import", path, "--classifier", "desk", code=2).err
    assert "each with an example" in refused
    assert closecall("imports", "--json").json["imports"] == []
    closecall(*printed_command(refused))
    rows = closecall("results", "desk", "--format", "jsonl").rows
    assert sorted((row["choice"], row["gold"]) for row in rows) == sorted(zip(SAID, GOLD, strict=True))


@pytest.mark.parametrize("named", [[], ["--classifier", "jev"]])
@pytest.mark.parametrize("labelled", [0, 20, 30])
@pytest.mark.parametrize(
    ("label", "number", "field"),
    [
        ("jev_label", "jev_confidence", "confidence"),
        ("jev_label", "jev_score", "top_probability"),
        ("tone", "tone_prob", "top_probability"),
        ("desk", "jev_confidence", "confidence"),
    ],
)
def test_a_number_beside_its_label_is_never_suggested_as_a_score(
    closecall, store, tmp_path, label, number, field, labelled, named
):
    lines = [f"{n},text {n},{'ab'[n % 2]},0.{60 + n},{'ab'[n % 2] * (n < labelled)}" for n in range(30)]
    (path := tmp_path / "jev.csv").write_text("\n".join([f"id,text,{label},{number},gold", *lines, ""]))
    command = printed_command(closecall("import", path, *named, code=2).err)
    assert {word for word in command if "=" in word} == {f"choice={label}", f"{field}={number}"}
    report = closecall(*command, "--json").json
    assert (report["results"], report["labels"]) == (30, labelled)


def test_a_second_classifier_is_not_suggested_as_the_truth(closecall, store, tmp_path):
    header = "id,text,nano_conf,jev_label,jev_conf,nano_label"
    (path := tmp_path / "two.csv").write_text(
        table(header, lambda i, t, s, g: f"{i},{t},0.{i[1]}5,{s},0.9{i[1]},{g}")
    )
    command = printed_command(closecall("import", path, code=2).err)
    assert {word for word in command if "=" in word} == {"choice=jev_label", "confidence=jev_conf"}


def test_a_table_of_scores_is_not_taken_for_traces_alone(closecall, store, tmp_path):
    (path := tmp_path / "run.csv").write_text(
        table("id,text,grounded,polite", lambda i, t, s, g: f"{i},{t},0.{i[1]}5,0.9{i[1]}")
    )
    refused = closecall("import", path, code=2).err
    assert closecall("import", path, "--map", "choice=", "--dry-run", "--json").json["traces"] == 6
    report = closecall(*printed_command(refused), "--json").json
    assert (report["results"], report["classifiers"]) == (12, ["grounded", "polite"])


def test_ordinary_metadata_is_not_taken_for_answers(tmp_path):
    rows = table("id,text,ai_shown,temperature,plan", lambda i, t, s, g: f"{i},{t},{s == g},0.{i[1]},{g}")
    found = read(tmp_path, rows)
    assert (len(found.traces), found.results, found.notes) == (6, [], "")


def test_a_classifier_needs_results_or_labels(closecall, store, tmp_path):
    (traces := tmp_path / "traces.csv").write_text(table("id,text", lambda i, t, s, g: f"{i},{t}"))
    (gold := tmp_path / "gold.csv").write_text(table("id,gold", lambda i, t, s, g: f"{i},{g}"))
    (chat := tmp_path / "chat.jsonl").write_text(jsonl({"messages": [{"role": "user", "content": "Hi"}]}))
    for path in (traces, chat):
        assert (
            "No column was recognised as the answers"
            in closecall("import", path, "--classifier", "a", code=2).err
        )
    assert closecall("import", traces, gold, "--classifier", "a", "--json").json["labels"] == 6


def test_no_hint_offers_a_copy_that_would_score_100_percent(tmp_path):
    rows = [{"id": i, "input": t, "gold": g, "doc": {"answer": g}} for i, t, _, g in CASES]
    assert "doc.answer" not in read(tmp_path, rows).notes
    assert "gold=" not in read(tmp_path, table("id,pred,final", lambda i, t, s, g: f"{i},{s},{s}")).notes
    assert "gold=final" in read(tmp_path, table("id,pred,final", lambda i, t, s, g: f"{i},{s},{g}")).notes


def test_skipping_is_not_advised_for_rows_that_share_a_fault(closecall, store, tmp_path):
    def refusal(*confidences):
        lines = [f"{n},lock,{confidence}" for n, confidence in enumerate(confidences)]
        (tmp_path / "run.csv").write_text("\n".join(["id,pred,confidence", *lines, ""]))
        return closecall("import", tmp_path / "run.csv", code=2).err

    surest = refusal(1.2, 1.4, *[0.5] * 50)
    assert ("--skip-bad" in surest, "without 'confidence', add --map confidence=" in surest) == (False, True)
    assert "--skip-bad" not in refusal("high")
    closecall("import", tmp_path / "run.csv", "--skip-bad", code=2)
    assert "--skip-bad" in refusal("high", 0.5, 0.6)


@pytest.mark.parametrize(
    ("choices", "gold", "errors", "labelled"),
    [
        ("a NOT_PARSABLE b", "a b b", 1, 3),
        ("a API_ERROR b", "a b b", 1, 3),
        ("ERROR OK OK", "OK OK OK", 0, 3),
        ("a error b", "a b b", 0, 3),
        ("0 1 1", "0 -1 1", 0, 2),
        ("0 -1 2", "0 1 2", 1, 3),
        ("0 -1 1", "0 -1 1", 0, 3),
        ("1 1 1", "-1 1 1", 0, 3),
    ],
)
def test_a_placeholder_is_an_error_or_a_blank(tmp_path, choices, gold, errors, labelled):
    lines = [f"{n},{a},{b}" for n, (a, b) in enumerate(zip(choices.split(), gold.split(), strict=True))]
    found = read(tmp_path, "\n".join(["id,pred,gold", *lines]))
    failed = [row for row in found.results if row["error"] and row["choice"] is None]
    assert (len(found.results), len(failed), len(found.labels)) == (3, errors, labelled)


@pytest.mark.parametrize("minus_one", ["-1", "-1.0", "−1", "–1", "−1.0", "(1)", "(1.00)", "1-"])
def test_minus_one_is_the_same_however_it_is_written(tmp_path, minus_one):
    def gold(choices, labels):
        rows = zip(choices.split(), labels.replace("M", minus_one).split(), strict=True)
        found = read(
            tmp_path, "\n".join(["id,pred,gold", *(f"{n},{a},{b}" for n, (a, b) in enumerate(rows))])
        )
        return [row["label"] for row in found.labels]

    assert gold("0 1 2", "0 M 2") == ["0", "2"]
    assert gold("0 1 1", "M M M") == []
    assert gold("0 -1 1", "0 M 1") == ["0", "-1", "1"]


@pytest.mark.parametrize("labels", ["(1) (2) (3)", "(0) (1) (2)", "1 1- 2", "0 1- 1+"])
def test_options_and_grades_are_not_negative_numbers(tmp_path, labels):
    lines = [f"{n},{label},{label}" for n, label in enumerate(labels.split())]
    found = read(tmp_path, "\n".join(["id,pred,gold", *lines]))
    assert [row["label"] for row in found.labels] == found.column("choice") == labels.split()


def test_a_yes_no_probability_may_be_zero(tmp_path):
    assert read(tmp_path, "id,p_true\na,0\nb,1\n").column("choice") == ["false", "true"]


def test_numbered_gold_in_another_file_matches_prefixed_answers(closecall, store, tmp_path):
    (tmp_path / "desk.csv").write_text("id,pred\na,LABEL_1\nb,LABEL_0\n")
    (tmp_path / "gold.csv").write_text("id,gold\na,1\nb,1\n")
    for name in ("desk.csv", "gold.csv"):
        closecall("import", tmp_path / name)
    assert [row["gold"] for row in closecall("results", "desk", "--format", "jsonl").rows] == ["LABEL_1"] * 2


def test_a_header_can_be_stated_and_no_row_is_lost_in_silence(tmp_path):
    mapping = {"id": "1", "choice": "2"}
    assert read(tmp_path, "x,pay\ny,lock\n", no_header=True, mapping=mapping).column("trace_id") == ["x", "y"]
    titled = "id,label\n\nref,said\nx,pay\n"
    assert read(tmp_path, titled, header=3, mapping={"id": "ref", "choice": "said"}).column("choice") == [
        "pay"
    ]
    assert "leaves out 1 row above it" in read(tmp_path, "May\nid,pred\nx,pay\n").notes
    with pytest.raises(InputError, match=r"1  t1\n  2  text"):  # `text` is a label here, and no header.
        read(tmp_path, "t1,text\nt2,image\nt3,text\n")
    with pytest.raises(InputError, match="no line 9"):
        read(tmp_path, titled, header=9)


def test_words_are_shown_as_they_were_read(tmp_path):
    found = read(tmp_path, "id,label\na,señal\n".encode("cp1252"))
    assert f"which gives {found.gold[0]!r}" in found.notes
    assert found.gold == ["señal"] or "should be 'señal', add --encoding cp1252" in found.notes


def test_a_batch_gives_answers_and_errors(tmp_path):
    sure = {"logprobs": {"content": [{"logprob": math.log(0.5)}]}}
    found = read(tmp_path, [batch("a", "lock", **sure), batch("b", "", 400), batch("c", "pay\n")])
    assert [(row["trace_id"], row["choice"], row["error"]) for row in found.results] == [
        ("a", "lock", None),
        ("b", None, "No room"),
        ("c", "pay", None),
    ]
    assert found.results[0]["probabilities"] == {"lock": 0.5}
    replies = ['{"desk": "lock", "confidence": 0.7}', '```json\n{"desk": "pay"}\n```', "Sorry, I cannot"]
    found = read(tmp_path, [batch(str(n), reply) for n, reply in enumerate(replies)])
    assert (found.column("choice"), found.column("confidence")) == (["lock", "pay", None], [0.7, None, None])
    prose = read(tmp_path, [batch("a", "Hold the door shut and try the card again.")])
    assert (prose.results, prose.traces[0]["output"][:4]) == ([], "Hold")


def test_prodigys_answer_decides_what_its_label_means(tmp_path):
    answers = [("lock", "accept"), ("pay", "reject"), ("lost", "ignore")]
    found = read(
        tmp_path, [{"text": TEXTS[0], "label": label, "answer": answer} for label, answer in answers]
    )
    assert [(row["question"], row["label"]) for row in found.labels] == [("lock", "true"), ("pay", "false")]
    assert len({row["id"] for row in found.traces}) == 1
    tasks = [
        {"text": answer, "accept": [label], "answer": answer, "options": []} for label, answer in answers
    ]
    assert read(tmp_path, tasks).gold == ["lock"]


def test_label_studio_keeps_each_annotator_and_no_cancelled_annotation(tmp_path):
    people = [marked("lock", completed_by=1), marked("pay", completed_by={"email": "b"})]
    skipped = marked("lost", completed_by=3, was_cancelled=True)
    found = read(tmp_path, json.dumps([{"id": 1, "data": {"text": "Hi"}, "annotations": [*people, skipped]}]))
    assert [(row["reviewer"], row["label"]) for row in found.labels] == [("1", "lock"), ("b", "pay")]
    assert read(tmp_path, "annotation_id,annotator,desk,id,lead_time,text\n7,1,pay,3,1.5,Hi\n").gold == [
        "pay"
    ]


def test_opik_gives_a_classifier_for_each_score(tmp_path):
    header = "id,dataset.input,output,feedback_scores.Tone,feedback_scores.Tone_reason,feedback_scores.Facts"
    found = read(tmp_path, f"{header}\na,Hi,Hello,0.5,Curt,1\nb,Bye,Farewell,-,-,0\n")
    assert [(row["classifier"], row["score"], row["reason"]) for row in found.results] == [
        ("tone", 0.5, "Curt"),
        ("facts", 1, None),
        ("facts", 0, None),
    ]
    assert found.traces[0]["input"] == "Hi"


def test_both_halves_of_a_tools_file_are_read(tmp_path):
    span = {
        "id": "o",
        "traceId": "t",
        "type": "SPAN",
        "startTime": "2026-01-01",
        "input": "Hi",
        "output": "Yes",
    }
    score = {"name": "desk", "dataType": "CATEGORICAL", "value": 0, "stringValue": "pay", "traceId": "t"}
    found = read(tmp_path, json.dumps({"observations": [span], "scores": [score]}))
    assert (found.traces[0]["input"], found.column("choice")) == ("Hi", ["pay"])
    post, patch = (
        {"id": "r", "run_type": "chain", "inputs": {"q": "Hi"}},
        {"id": "r", "outputs": {"a": "Yes"}},
    )
    (trace,) = read(tmp_path, json.dumps({"patch": [patch], "post": [post]})).traces
    assert (trace["input"], trace["output"]) == ("Hi", "Yes")


def test_a_log_of_turns_is_one_trace_for_each_conversation(tmp_path):
    turns = [
        {
            "uuid": f"u{n}",
            "sessionId": "s",
            "message": {"role": ("user", "assistant")[n % 2], "content": text},
        }
        for n, text in enumerate(TEXTS)
    ]
    (trace,) = read(tmp_path, [{"type": "summary", "summary": "Cards"}, *turns]).traces
    assert (trace["id"], trace["turns"]) == ("s", 6)
    rows = "ticket_id,speaker,text\n1,Customer,Hi\n1,Agent,Hello\n2,Customer,Help\n"
    assert [trace["turns"] for trace in read(tmp_path, rows).traces] == [2, 1]
    assert len(read(tmp_path, rows, mapping={"input": "text", "id": ""}).traces) == 3


def test_correcting_the_text_column_keeps_peoples_labels(closecall, store, tmp_path):
    def labels():
        return [row["label"] for row in closecall("labels", "--format", "jsonl").rows]

    (path := tmp_path / "desk.csv").write_text(
        'id,text,details,pred\na,Web form,"My ""café"" card failed",pay\n'
    )
    closecall("import", path)
    closecall("review", "a", "--question", "desk", "--label", "pay", "--reviewer", "qa")
    corrected = closecall("import", path, "--map", "input=details", "--replace", "--json").json
    (result,) = closecall("results", "desk", "--format", "jsonl").rows
    assert (result["gold"], closecall("traces", "--format", "jsonl").rows[0]["input"][:2]) == ("pay", "My")
    closecall("imports", "undo", corrected["import_id"], "--yes")
    assert (labels(), closecall("traces", "--format", "jsonl").rows[0]["input"]) == (["pay"], "Web form")

    path.write_text("id,text,pred\na,Another customer's message,lock\n")
    closecall("import", path, "--replace")
    assert closecall("results", "desk", "--format", "jsonl").rows[0]["gold"] is None
