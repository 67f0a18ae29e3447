"""What a saved review counts for, what the queues hold, and labels' way out and back in."""

import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from closecall.model.errors import ConflictError, InputError
from closecall.model.filters import ResultFilter
from closecall.model.review import NewReview, Queue, QueueRequest
from closecall.store.classifiers.catalog import find_version, set_floor
from closecall.store.engine.database import opened
from closecall.store.engine.sql import reads, writes
from closecall.store.review.history import latest_labels
from closecall.store.samples import create_sample, discard_sample, find_sample, list_samples
from closecall.workflows.review.claims import LEASE_SECONDS, Claims
from closecall.workflows.review.dealing import next_batch, save_reviews
from closecall.workflows.samples.sampling import draw_random_sample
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


def sample_of(store, version, *names, other=None):
    keys = dict(rows(store, "SELECT id, key FROM traces"))
    return create_sample(store, version, [keys[name] for name in names], 30, other=other).id


def deal(store, kind, reviewer="ada", claims=None, passed=(), **more):
    queue = Queue(**{"kind": kind, "classifier": "jev"} | more)
    return next_batch(store, QueueRequest(queue=queue, reviewer=reviewer, passed=passed), claims or Claims())


def dealt(store, kind, **more):
    return [card.trace_id for card in deal(store, kind, **more).cards]


def test_only_a_blind_label_for_a_member_of_a_random_sample_is_representative(store, jev):
    random = sample_of(store, jev, "t00", "t01")
    clashes = sample_of(store, jev, "t02", other=find_version(store, "rival"))
    save(store, "t00", "bags", sample=random)
    save(store, "t01", "bags", source="low_confidence")
    save(store, "t02", "bags", sample=clashes, source="sample")
    assert "does not hold" in save(store, "t03", "bags", sample=random).rejected[0].reason
    assert save(store, "t03", "bags", source="sample").rejected

    assert set(gold(store)) == {"t00", "t01", "t02"}
    assert set(gold(store, "blind_gold")) == {"t00", "t02"}
    assert set(gold(store, "representative_gold")) == {"t00"}
    assert [(s.labelled, s.complete) for s in list_samples(store, "desk")] == [(1, False), (1, True)]
    # t01 was labelled in view of the model, so it is asked again.
    assert dealt(store, "sample", sample=random) == ["t01"]


def test_a_blind_queue_sends_nothing_that_tells_of_the_answer(store, jev):
    sample = sample_of(store, jev, "t05")
    save(store, "t05", "seats", note="as the model says")
    batch = deal(store, "low_confidence", sample=sample)
    assert [label.name for label in batch.labels] == ["bags", "meals", "seats"]
    assert "Text of t05" in batch.cards[0].model_dump_json()
    assert "seats" not in batch.cards[0].model_dump_json()


def test_a_skipped_member_keeps_the_sample_incomplete(store, jev):
    sample = sample_of(store, jev, "t00", "t01")
    save(store, "t00", "bags", sample=sample)
    batch = deal(store, "sample", sample=sample, passed=deal(store, "sample", sample=sample).order)
    assert (batch.order, batch.complete) == ([], False)


def test_a_settlement_is_representative_only_when_it_settles_representative_labels(store, jev):
    sample = sample_of(store, jev, "t00", "t01")
    for trace in ("t00", "t01"):
        save(store, trace, "bags", sample=sample)
    save(store, "t00", "seats", "ben", sample=sample)
    save(store, "t01", "seats", "ben")
    assert (gold(store), gold(store, "representative_gold")) == ({}, {"t01": "bags"})
    assert find_sample(store, sample).conflicts == 1
    assert dealt(store, "conflicts") == ["t00", "t01"]
    assert "t00" not in dealt(store, "low_confidence") + dealt(store, "sample", sample=sample)

    for trace in ("t00", "t01"):
        save(store, trace, "meals", "cy", source="settled")
    assert gold(store) == {"t00": "meals", "t01": "meals"}
    assert gold(store, "representative_gold") == {"t00": "meals", "t01": "bags"}
    assert find_sample(store, sample).complete
    assert dealt(store, "conflicts") == []


def test_a_conflict_among_blind_labels_is_not_hidden_by_a_later_agreement(store, jev):
    sample = sample_of(store, jev, "t00")
    save(store, "t00", "bags", sample=sample)
    save(store, "t00", "seats", "ben", sample=sample)
    save(store, "t00", "seats")
    assert dealt(store, "conflicts") == ["t00"]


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
    set_floor(store, "jev", 0.1)
    assert dealt(store, "low_confidence", include_labelled=True) == IDS[:3]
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
    set_floor(store, "jev", 0.75)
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


def test_a_draw_leaves_out_only_traces_with_a_representative_label(store, jev, closecall):
    seed(store, labels=[{"trace_id": name, "question": "desk", "label": "bags"} for name in IDS[:20]])
    save(store, "t20", "bags")
    first = closecall("sample", "jev", "--size", 4, "--json").json
    assert (first["size"], first["population"], first["round"]) == (4, 10, 1)
    second = draw_random_sample(store, jev, 500)
    assert (second.size, second.round) == (10, 2)
    assert sorted(dealt(store, "sample", sample=second.id)) == IDS[20:]

    discard_sample(store, first["id"])
    for name in IDS[20:]:
        save(store, name, "bags", sample=second.id)
    with pytest.raises(ConflictError):
        discard_sample(store, second.id)
    with pytest.raises(InputError, match="nothing to draw"):
        draw_random_sample(store, jev, 5)
    assert "between 1 and" in closecall("sample", "jev", "--size", 0, code=2).err


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_exported_labels_import_back_and_targeted_ones_stay_targeted(store, jev, closecall, tmp_path, form):
    imported = [("t10", True), ("t11", False)]
    seed(
        store,
        labels=[
            {"trace_id": t, "question": "desk", "label": "meals", "representative": r} for t, r in imported
        ],
    )
    sample = sample_of(store, jev, "t00", "t01")
    for trace in ("t00", "t01"):
        save(store, trace, "bags", sample=sample)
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
        assert gold(other, "representative_gold") == {"t00": "bags", "t01": "bags", "t10": "meals"}
        again = closecall("labels", "--db", copy, "--format", form).raw
    assert sorted(again.splitlines()) == sorted(exported.splitlines())


def test_a_sample_is_drawn_from_one_resolved_model(store):
    seed(store, results=[answer(n, version=1, model="old" if n < 20 else "new") for n in range(30)])
    version = find_version(store, "jev")
    assert draw_random_sample(store, version, 30).size == 10
    assert draw_random_sample(store, version, 30, model="old").size == 20
