"""The real model, through the engine."""

import shutil

import pytest
from huggingface_hub import hf_hub_download

from closecall.engines.local import LocalClassifier
from closecall.engines.local_embedding import MODEL, REVISION
from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.traces import Trace

DESKS = {"baggage": "Lost or damaged bags", "seating": "Choosing a seat", "meal_order": None}
LOST_BAG = Trace(id="1", input="My suitcase never arrived")


def desks(model_dir=None, **fields):
    definition = Definition(key="desk", prompt="Which desk?", options=DESKS, engine="local", **fields)
    return LocalClassifier(definition, model_dir)


def conversation(*messages):
    return Trace(id="1", messages=[{"role": role, "content": text} for role, text in messages])


def test_answers_with_a_whole_distribution_and_no_reason():
    answer = desks().classify(LOST_BAG)
    assert (answer.choice, answer.model, answer.reason) == ("baggage", "Xenova/all-MiniLM-L6-v2", None)
    assert list(answer.probabilities) == list(DESKS)
    assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert answer.confidence == pytest.approx((3 * answer.probabilities["baggage"] - 1) / 2, abs=1e-5)


def test_the_system_prompt_and_tool_results_are_not_read():
    bare = conversation(("user", "A window seat, please"), ("assistant", "You are in 14A."))
    padded = conversation(
        ("system", "Rules about lost bags. " * 300),
        ("user", "A window seat, please"),
        ("tool", "baggage " * 300),
        ("assistant", "You are in 14A."),
    )
    assert desks().classify(padded).probabilities == desks().classify(bare).probabilities


def test_tool_names_count_as_evidence():
    calls = [{"name": "order_meal"}]
    trace = Trace(
        id="1", messages=[{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}]
    )
    assert desks().classify(trace).choice == "meal_order"


def test_counts_the_turns_that_it_did_not_read():
    exchange = [("user", "bag " * 100), ("assistant", "I see.")]
    answer = desks().classify(conversation(*exchange * 5))
    # Two user turns fit and the third is cut. Of the agent's five, only the last is read.
    assert (answer.turns_omitted, answer.turns_cut) == (2 + 4, 1)
    short = desks().classify(conversation(*exchange))
    assert (short.turns_omitted, short.turns_cut) == (0, 0)


def test_reads_only_the_evidence_asked_for():
    trace = Trace(id="1", input="My suitcase never arrived", output="Your vegan dinner is ordered.")
    assert desks(evidence=["input"]).classify(trace).choice == "baggage"
    assert desks(evidence=["output"]).classify(trace).choice == "meal_order"
    assert "no output" in desks(evidence=["output"]).classify(LOST_BAG).error


@pytest.mark.parametrize("text", ["\0\u200b", "🧳" * 5, "x" * 1_000_000], ids=["invisible", "emoji", "huge"])
def test_odd_text_gets_an_answer(text):
    assert desks().classify(Trace(id="1", input=text)).choice in DESKS


def test_skips_what_fits_no_label_when_allowed():
    classifier = desks(allow_no_match=True)
    assert classifier.classify(Trace(id="1", input="Prove Fermat's last theorem")).skipped
    assert classifier.classify(LOST_BAG).choice == "baggage"


def test_a_model_folder_needs_no_download(tmp_path, monkeypatch):
    expected = desks().classify(LOST_BAG).probabilities
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(hf_hub_download(MODEL, name, revision=REVISION), tmp_path)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setenv("CLOSECALL_MODEL_DIR", str(tmp_path))
    assert desks().classify(LOST_BAG).probabilities == expected


def test_a_wrong_model_folder_says_how_to_fill_it(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read tokenizer\.json.*hf download"):
        desks(tmp_path)
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="another model"):
        desks(tmp_path)


def test_examples_draw_a_label_towards_them_and_not_for_pushes_it_away():
    def chance(description):
        definition = Definition(key="desk", prompt="Which?", options={"north": description, "south": None})
        return LocalClassifier(definition).classify(LOST_BAG).probabilities["north"]

    assert (
        chance('{"not_for": "Lost luggage"}')
        < chance(None)
        < 0.99
        < chance('{"examples": ["My bag is lost"]}')
    )
