"""What a saved review counts for, what the queues hold, and labels' way out and back in."""

import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from closecall.model.errors import InputError
from closecall.model.results import ResultFilter
from closecall.model.review import NewReview, Queue, QueueRequest
from closecall.model.samples import SampleRequest
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.database import opened
from closecall.store.engine.sql import reads, writes
from closecall.store.review.history import latest_labels
from closecall.workflows.floors.applying import set_floor_by_hand
from closecall.workflows.review.dealing import LEASE_SECONDS, Claims, next_batch, save_reviews
from closecall.workflows.samples.starting import sample_by_id, start_sample
from support.seeding import seed

IDS = [f"t{number:02}" for number in range(30)]


def answer(number, choice="seats", **more):
    return {"trace_id": IDS[number], "question": "desk", "choice": choice, "confidence": number / 30} | more


@pytest.fixture
def jev(store):
    """Thirty traces, each surer than the one before. `rival` differs on the first four."""
    seed(
        store,
        traces=[{"id": name, "input": f"Text of {name}", "metadata": {"predicted": "seats"}} for name in IDS],
        results=[answer(n, probabilities={"seats": 0.6, "bags": 0.3, "meals": 0.1}) for n in range(30)]
        + [answer(n, "bags" if n < 4 else "seats", classifier="rival") for n in range(30)],
    )
    return find_version(store, "jev")


@reads
def rows(sql, query):
    return sql.rows(query)


def gold(store, view="gold"):
    query = f"SELECT t.id, name FROM {view} JOIN traces t ON key = trace JOIN labels l ON l.id = label"
    return dict(rows(store, query))


def save(store, trace, label, reviewer="ada", **more):
    review = NewReview(trace_id=trace, question="desk", label=label, reviewer=reviewer, **more)
    return save_reviews(store, [review])


def sample_of(store, size):
    """Its id, and the traces that it asks for."""
    sample = start_sample(store, SampleRequest(classifier="jev", size=size)).id
    return sample, *dealt(store, "sample", sample=sample)


def deal(store, kind, reviewer="ada", claims=None, passed=(), revisit=False, **more):
    queue = Queue(**{"kind": kind, "classifier": "jev"} | more)
    return next_batch(
        store,
        QueueRequest(queue=queue, reviewer=reviewer, passed=passed, revisit=revisit),
        claims or Claims(),
    )


def dealt(store, kind, **more):
    return [card.trace_id for card in deal(store, kind, **more).cards]


def test_only_a_label_given_blind_can_count_in_an_estimate(store, jev):
    sample, first, second = sample_of(store, 2)
    other = next(name for name in IDS if name not in (first, second))
    save(store, first, "bags", sample=sample)
    save(store, second, "bags", source="low_confidence")
    assert "does not hold" in save(store, other, "bags", sample=sample).rejected[0].reason
    assert save(store, other, "bags", source="sample").rejected
    save(store, other, "bags", blind=True)
    assert (set(gold(store)), set(gold(store, "blind_labels"))) == ({first, second, other}, {first, other})
    assert dealt(store, "sample", sample=sample) == [second]


def test_a_blind_queue_sends_nothing_that_tells_of_the_answer(store, jev):
    sample, trace = sample_of(store, 1)
    save(store, trace, "seats", note="as the model says")
    batch = deal(store, "low_confidence", sample=sample)
    assert [label.name for label in batch.labels] == ["bags", "meals", "seats"]
    assert f"Text of {trace}" in batch.cards[0].model_dump_json()
    assert "seats" not in batch.cards[0].model_dump_json()


def test_a_skip_keeps_its_note_and_is_offered_again_on_request(store, jev):
    sample, first, second = sample_of(store, 2)
    save(store, first, "bags", sample=sample)
    save(store, second, None, sample=sample, skip=True, note="Two topics")
    batch = deal(store, "sample", sample=sample)
    assert (batch.order, batch.sample.state, batch.sample.holes) == ([], "waiting", 1)
    assert latest_labels(store, "desk", None, second, 1)[0].note == "Two topics"
    assert dealt(store, "sample", sample=sample, revisit=True) == [second]
    save(store, first, None, sample=sample, skip=True)
    assert gold(store) == {first: "bags"}


def test_a_settlement_stands_in_estimates_too(store, jev):
    sample, *both = sample_of(store, 2)
    for trace in both:
        save(store, trace, "bags", sample=sample)
    save(store, both[0], "seats", "ben", sample=sample)
    save(store, both[1], "seats", "ben")
    assert (gold(store), gold(store, "blind_labels")) == ({}, {both[1]: "bags"})
    assert deal(store, "sample", sample=sample).conflicts == 1
    assert sorted(dealt(store, "conflicts")) == sorted(both)
    assert not set(both) & {*dealt(store, "low_confidence"), *dealt(store, "sample", sample=sample)}

    for trace in both:
        save(store, trace, "meals", "cy", source="settled")
    assert gold(store) == gold(store, "blind_labels") == dict.fromkeys(both, "meals")
    assert (sample_by_id(store, sample).state, dealt(store, "conflicts")) == ("done", [])


def test_a_majority_of_blind_labels_stands_and_a_settlement_beats_it(store, jev):
    sample, trace = sample_of(store, 1)
    for reviewer, label in {"ada": "bags", "ben": "bags", "careless": "meals"}.items():
        row = {"trace_id": trace, "question": "desk", "sample": sample, "reviewer": reviewer, "label": label}
        seed(store, labels=[row])
    assert gold(store) == gold(store, "blind_labels") == {trace: "bags"}
    assert (sample_by_id(store, sample).state, dealt(store, "conflicts")) == ("done", [])
    for reviewer in "uvwxyz":
        save(store, trace, "seats", reviewer)
    assert gold(store, "blind_labels") == {trace: "bags"}

    save(store, trace, "meals", "cy", source="settled")
    for reviewer in ("ada", "ben"):
        save(store, trace, "bags", reviewer, sample=sample)
    assert gold(store) == gold(store, "blind_labels") == {trace: "meals"}
    assert dealt(store, "conflicts") == [trace]


def test_a_conflict_among_blind_labels_is_not_hidden_by_a_later_agreement(store, jev):
    sample, trace = sample_of(store, 1)
    save(store, trace, "bags", sample=sample)
    save(store, trace, "seats", "ben", sample=sample)
    save(store, trace, "seats")
    assert dealt(store, "conflicts") == [trace]


def test_a_second_reviewer_keeps_their_place_whatever_the_case_of_their_name(store, jev):
    sample, *traces = sample_of(store, 3)
    for trace in traces:
        save(store, trace, "bags", sample=sample)
    save(store, traces[0], "seats", "Ben", sample=sample)
    batch = deal(store, "sample", "ben", sample=sample, include_labelled=True)
    assert ([card.trace_id for card in batch.cards], batch.count.total, batch.count.waiting) == (
        traces[1:],
        3,
        2,
    )
    save(store, traces[0], "bags", "BEN", sample=sample)
    assert gold(store) == dict.fromkeys(traces, "bags")


def test_undo_restores_the_earlier_label_in_whatever_order_it_arrives(store, jev):
    save(store, "t00", "bags")
    assert save(store, "t00", "seats", request_id="a").saved == 1
    save(store, "t00", None, request_id="a", undo=True)
    assert save(store, "t00", "seats", request_id="a").duplicates == 1
    save(store, "t00", None, request_id="b", undo=True)
    save(store, "t00", "meals", request_id="b")
    assert gold(store) == {"t00": "bags"}
    history = latest_labels(store, "desk", None, "t00", 10)
    assert [(given.label, given.stands) for given in history] == [
        ("meals", False),
        ("seats", False),
        ("bags", True),
    ]


def test_a_bad_review_does_not_hold_back_the_others(store, jev):
    good = {"trace_id": "t01", "question": "desk", "label": "bags", "reviewer": "ada"}
    wrong_hint = {"trace_key": deal(store, "low_confidence").order[0]}
    faults = [{"trace_id": "gone"}, {"label": "bgas"}, {"question": "dsek"}, wrong_hint]
    saved = save_reviews(store, [NewReview(**good | fault) for fault in faults])
    assert [fault.index for fault in saved.rejected] == [0, 1, 2]
    assert gold(store) == {"t01": "bags"}


def test_a_new_label_is_offered_until_it_is_undone(store, jev):
    def offered():
        return [label.name for label in deal(store, "low_confidence").labels]

    save(store, "t00", " Lost  pets ", new_label=True, request_id="a")
    save(store, "t01", "BAGS", new_label=True)
    assert gold(store) == {"t00": "Lost pets", "t01": "bags"}
    assert offered() == ["bags", "meals", "seats", "Lost pets"]
    save(store, "t00", None, request_id="a", undo=True)
    assert offered() == ["bags", "meals", "seats"]


def test_what_the_targeted_queues_hold(store, jev):
    save(store, "t01", "bags")
    assert dealt(store, "low_confidence") == [IDS[0], *IDS[2:21]]
    set_floor_by_hand(store, "jev", 0.1)
    assert dealt(store, "low_confidence", include_labelled=True, reviewer="ben") == IDS[:3]
    assert dealt(store, "disagreements", other="rival") == ["t03", "t02", "t00"]
    assert dealt(store, "filtered", filter=ResultFilter(search="of t2")) == IDS[20:]
    wrong = deal(store, "filtered", filter=ResultFilter(gold="wrong"), include_labelled=True)
    assert [(card.trace_id, card.history[0].label) for card in wrong.cards] == [("t01", "bags")]


def test_a_noul_is_queued_by_nearness_to_a_half_and_takes_no_new_label(store):
    noul = {"kind": "noul", "question": "desk", "choice": "true"}
    trials = [("far", 0, 0.95), ("near", 0, 0.9), ("near", 1, 0.52), ("middling", 0, 0.75)]
    seed(
        store,
        results=[
            noul | {"trace_id": name, "trial": trial, "probabilities": {"true": p, "false": 1 - p}}
            for name, trial, p in trials
        ],
    )
    assert dealt(store, "low_confidence") == ["near", "middling", "far"]
    set_floor_by_hand(store, "jev", 0.75)
    (card,) = deal(store, "low_confidence").cards
    assert (card.answers[0].trial, card.answers[0].low_confidence, card.messages) == (1, False, [])
    assert "fixed" in save(store, "near", "maybe", new_label=True).rejected[0].reason


def test_reviewers_get_different_traces_until_a_claim_lapses(store, jev):
    clock = [0]
    claims = Claims(lambda: clock[0])
    assert dealt(store, "low_confidence", claims=claims)[:10] == IDS[:10]
    assert dealt(store, "low_confidence", claims=claims, reviewer="ben") == IDS[10:21] + IDS[9::-1]
    clock[0] += LEASE_SECONDS + 1
    assert dealt(store, "low_confidence", claims=claims, reviewer="ben") == IDS[:21]


def test_eight_reviewers_save_while_a_writer_has_its_turn(store, jev):
    writing, finished = threading.Event(), threading.Event()

    @writes
    def long_import(sql):
        writing.set()
        return finished.wait(60)

    with ThreadPoolExecutor(9) as pool:
        writer = pool.submit(long_import, store)
        writing.wait()
        list(pool.map(lambda n: save(store, IDS[n % 30], "bags", f"reviewer {n % 8}"), range(48)))
        finished.set()
        assert writer.result()
    assert rows(store, "SELECT count(*) FROM reviews") == [(48,)]
    assert len(gold(store)) == 30


def test_a_sample_asks_only_for_traces_with_no_blind_label(store, jev, closecall):
    seed(store, labels=[{"trace_id": name, "question": "desk", "label": "bags"} for name in IDS[:20]])
    save(store, "t20", "bags")
    sample, *traces = sample_of(store, 500)
    assert sorted(traces) == IDS[20:]
    for name in traces:
        save(store, name, "bags", sample=sample)
    with pytest.raises(InputError, match="nothing to draw"):
        sample_of(store, 5)
    assert "between 1 and" in closecall("sample", "jev", "--size", 0, code=2).err
    assert "add --max-error" in closecall("sample", "jev", code=2).err


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_exported_labels_import_back_and_targeted_ones_stay_targeted(store, jev, closecall, tmp_path, form):
    imported = [("t10", False), ("t11", True)]
    seed(
        store,
        labels=[{"trace_id": t, "question": "desk", "label": "meals", "picked": r} for t, r in imported],
    )
    for trace in ("t00", "t01"):
        save(store, trace, "bags", blind=True)
    save(store, "t01", "seats", source="filtered", note='=1+1, "quoted"\nand a second line')
    save(store, "t02", "@home", new_label=True, source="low_confidence")
    save(store, "t03", "bags")
    save(store, "t03", "seats", "ben")
    save(store, "t10", "seats")
    exported = closecall("labels", "jev", "--format", form).raw
    if form == "csv":
        assert "'@home" in [row["label"] for row in csv.DictReader(io.StringIO(exported.decode()))]
    file, copy = tmp_path / f"labels.{form}", tmp_path / "copy.duckdb"
    file.write_bytes(exported)

    assert closecall("import", file, "--json").json["labels"] == 0
    with opened(copy) as other:
        assert closecall("import", file, "--db", copy, "--json").json["labels"] == 9
        assert gold(other) == gold(store)
        assert gold(other, "blind_labels") == {"t00": "bags", "t01": "bags", "t10": "meals", "t11": "meals"}
        again = closecall("labels", "--db", copy, "--format", form).raw
    assert sorted(again.splitlines()) == sorted(exported.splitlines())


def test_a_sample_is_drawn_from_one_resolved_model(store):
    seed(store, results=[answer(n, version=1, model="old" if n < 20 else "new") for n in range(30)])
    assert start_sample(store, SampleRequest(classifier="jev", size=30)).size == 10
    assert start_sample(store, SampleRequest(classifier="jev", size=30, model="old")).size == 20
