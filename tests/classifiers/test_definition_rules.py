import pytest
from pydantic import ValidationError

from closecall.model.classifiers import close_labels, warnings_for
from closecall.model.definitions import KEY_PATTERN, Definition, key_from
from closecall.model.errors import InputError

CHOICE = {"key": "desk", "prompt": "Which desk?", "options": {"baggage": "Lost bags", "seating": None}}
NOUL = {"key": "rude", "kind": "noul", "prompt": "Rude?", "criteria": {"true": "Hostile", "false": "Civil"}}
SCORE = {"key": "help", "kind": "score", "prompt": "How helpful?", "levels": ["poor", "fair", "good"]}
PLANTED = "sk-or-v1-" + "a1b2c3d4" * 4


def numbered(count):
    return {f"label {number}": None for number in range(count)}


@pytest.mark.parametrize(
    "fields",
    [
        CHOICE | {"options": numbered(255)},
        CHOICE | {"minConfidence": 0},
        CHOICE | {"minConfidence": 1, "timeoutMs": 300_000, "expect": "seating"},
        CHOICE | {"options": {"spam": None}, "allow_no_match": True},
        CHOICE | {"options": {"password": "Cannot sign in", "api_key": "Asks for a token: any kind"}},
        CHOICE | {"prompt": "Is it about sk-learn-2-errors, or a Bearer token?"},
        CHOICE | {"options": {}, "taxonomy": True},
        NOUL | {"expect": "false"},
        SCORE | {"levels": list("abcde"), "reason": True, "threshold": 0.5},
    ],
)
def test_the_limits_themselves_are_allowed(fields):
    assert Definition.parse(fields).key == fields["key"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (CHOICE | {"key": "My Desk"}, "lower-case"),
        (CHOICE | {"prompt": "  "}, "prompt: write"),
        (CHOICE | {"options": numbered(1)}, "at least 2"),
        (CHOICE | {"options": numbered(256)}, "at most 255"),
        (CHOICE | {"options": numbered(255), "allow_no_match": True}, "counting no match"),
        (CHOICE | {"options": {" ": None, "b": None}}, "empty"),
        (CHOICE | {"expect": "Baggage"}, "use one of baggage, seating"),
        (CHOICE | {"minConfidence": 80}, "0.8 for 80%"),
        (CHOICE | {"minConfidence": True}, "from 0 to 1"),
        (CHOICE | {"minConfidence": float("nan")}, "from 0 to 1"),
        (CHOICE | {"timeoutMs": 300_001}, "1 to 300000"),
        (CHOICE | {"levels": list("abc")}, "kind: score"),
        (CHOICE | {"threshold": 0.5}, "add expect"),
        (CHOICE | {"evidence": []}, "at least one"),
        (CHOICE | {"reason": True, "engine": "decisions"}, "only a chat model"),
        (CHOICE | {"taxonomy": True, "engine": "local"}, "at chance"),
        (NOUL | {"criteria": {"true": "Hostile"}}, "what counts as false"),
        (NOUL | {"criteria": {"true": "Hostile", "false": " hostile"}}, "same thing"),
        (NOUL | {"expect": "maybe"}, "true, false"),
        (SCORE | {"levels": ["bad", "good"]}, "kind: noul"),
        (SCORE | {"levels": list("abcdef")}, "hedge"),
        (SCORE | {"levels": ["Straße", " STRASSE ", "good"]}, "twice"),
    ],
)
def test_a_broken_rule_says_what_to_fix(fields, message):
    with pytest.raises(InputError, match=message):
        Definition.parse(fields)


@pytest.mark.parametrize(
    "extra",
    [
        {"apiKey": "hunter2"},
        {"prompt": f"Use {PLANTED} to decide"},
        {"expect": PLANTED},
        {"options": {PLANTED: None, "b": None}},
        {"headers": {"X": f"Bearer {PLANTED[3:]}"}},
        {"connection": "https://me:hunter2@127.0.0.1/v1"},
        {PLANTED: 1},
    ],
)
def test_a_credential_is_refused_and_not_repeated(extra):
    with pytest.raises(InputError, match="credential") as parsed:
        Definition.parse(CHOICE | extra)
    with pytest.raises(ValidationError) as built:
        Definition(**CHOICE | extra)
    for error in (parsed, built):
        assert "a1b2c3d4" not in str(error.value)
        assert "hunter2" not in str(error.value)


def test_close_labels_matter_only_without_descriptions():
    labels = ["refund", "refund_request", "cancellation", "cancelation", "urgent", "not_urgent", "p_1", "p_2"]
    assert close_labels(dict.fromkeys(labels)) == [
        ("refund", "refund_request"),
        ("cancellation", "cancelation"),
    ]
    assert close_labels({label: f"About {label}" for label in labels}) == []


@pytest.mark.parametrize(("model", "moves"), [("jev-latest", 1), ("~typesafe/jev", 1), ("jev-1.13.0", 0)])
def test_a_moving_alias_gets_a_warning(model, moves):
    assert sum("alias" in text for text in warnings_for(Definition(**CHOICE, model=model))) == moves


def test_any_name_gives_a_valid_key():
    assert key_from("Picked a café?") == "picked_a_cafe"
    assert KEY_PATTERN.fullmatch(key_from("返金"))
    assert key_from("返金") != key_from("荷物")
