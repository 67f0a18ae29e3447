"""Random histories, played against a small model of the rules: `decide` gives the model's answer every time.

Each week of traffic is all right or half wrong, so that the model needs no statistics.
"""

import os
import random
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

import closecall as package
from closecall.model.results import Answer
from closecall.store.classifiers.catalog import find_version
from closecall.store.decide import look_up
from closecall.store.results.stored import Answered, add_answers
from support.engine_helpers import DESK
from support.seeding import seed
from support.worlds import OCTOBER

MODEL, WEEK = "jev-1.13.0", 40


@dataclass(eq=False)
class Week:
    number: int
    version: int
    is_bad: bool
    labels: int  # The id of their import.
    is_undone: bool = False
    is_deleted: bool = False


@dataclass
class Floor:
    id: int
    version: int
    value: float
    can_break: bool
    model: str | None
    proof: Week | None = None
    judged_from: int = 0
    broken_by: Week | None = None


@dataclass
class Rules:
    """What production should do, in plain terms."""

    weeks: list[Week] = field(default_factory=list)
    history: list[Floor] = field(default_factory=list)
    floor: Floor | None = None
    lost_proofs: list[Week] = field(default_factory=list)

    def settle(self):
        for floor in self.history:
            if floor.broken_by and floor.broken_by.is_undone:
                floor.broken_by = None
        if (floor := self.floor) and floor.can_break and not floor.broken_by:
            for week in self.weeks[floor.judged_from :]:
                if week.is_bad and week.version == floor.version and not (week.is_undone or week.is_deleted):
                    floor.broken_by = week

    def put(self, floor):
        self.floor = floor
        self.history.append(floor)

    def reason(self, confidence, model):
        floor = self.floor
        if floor is None:
            return "no_floor"
        if floor.broken_by:
            return "broken"
        if floor.proof in self.lost_proofs:
            return "stale"
        if floor.model and model not in (None, floor.model):
            return "other_model"
        return None if confidence >= floor.value else "below_floor"


class History:
    def __init__(self, store, db, number):
        self.store, self.db, self.random, self.rules = store, db, random.Random(number), Rules()
        self.clients = [package.open(db), package.open(db)]
        self.replies = {}

    @property
    def client(self):
        return self.random.choice(self.clients)

    def week(self, is_bad=False, version=None):
        rules = self.rules
        version, number = version or (rules.floor.version if rules.floor else 1), len(rules.weeks)
        ids = [f"w{number}-{n}" for n in range(WEEK)]
        seed(
            self.store,
            [{"id": name, "input": name, "timestamp": OCTOBER + timedelta(number)} for name in ids],
        )
        first = look_up(self.store, "default", ids[0]).trace.key
        answer = Answer(choice="baggage", confidence=0.9, model=MODEL)
        add_answers(
            self.store,
            find_version(self.store, f"desk@{version}"),
            [Answered(first + n, answer) for n in range(WEEK)],
        )
        gold = [
            {"id": name, "gold": "seating" if is_bad and n % 2 else "baggage"} for n, name in enumerate(ids)
        ]
        self.client.import_rows(gold, question="desk")
        rules.weeks.append(Week(number, version, is_bad, self.client.imports()[0].id))
        rules.settle()

    def bad_week(self):
        self.week(is_bad=True)

    def prove(self):
        rules, version = self.rules, self.random.choice([1, 2])
        self.week(version=version)
        week = rules.weeks[-1]
        since = OCTOBER + timedelta(week.number)
        day = {"since": since, "until": since + timedelta(1)}
        found = self.client.calibrate(f"desk@{version}", 0.1, apply=True, not_fitted=True, **day)
        judged_from = week.number if any(one.broken_by for one in rules.history) else 0
        rules.put(Floor(self.client.floor("desk").id, version, found.floor, True, MODEL, week, judged_from))

    def set_by_hand(self):
        version, target = self.random.choice([1, 2]), self.random.choice([None, 0.1])
        found = self.client.set_floor(f"desk@{version}", 0.5, max_error=target, model=MODEL)
        self.rules.put(Floor(found.id, version, 0.5, bool(target), MODEL))

    def clear(self):
        self.client.floor("desk", clear=True)
        self.rules.floor = None

    def restore(self):
        if self.rules.history:
            old = self.random.choice(self.rules.history)
            self.rules.put(
                Floor(**vars(old) | {"id": self.client.restore_floor("desk", old.id).id, "broken_by": None})
            )

    def pick(self, wanted):
        return self.random.choice([week for week in self.rules.weeks if wanted(week)] or [None])

    def correct(self):
        if week := self.pick(lambda one: one.is_bad and not (one.is_deleted or one.is_undone)):
            self.client.review(
                f"w{week.number}-1", question="desk", label="baggage", reviewer="qa", blind=True
            )

    def undo(self):
        if week := self.pick(lambda one: not one.is_undone):
            self.client.undo_import(week.labels, yes=True)
            week.is_undone = True
            self.rules.lost_proofs += [] if week.is_deleted else [week]

    def delete(self):
        if week := self.pick(lambda one: not one.is_deleted):
            self.client.delete(before=OCTOBER + timedelta(week.number + 1), yes=True)
            for earlier in self.rules.weeks[: week.number + 1]:
                earlier.is_deleted = True

    def edit(self):
        self.client.add(
            DESK.but(prompt=self.random.choice([DESK.prompt, "Which desk, really?", "Which one?"]))
        )

    def try_another_model(self):
        self.client.run("desk", connection="other", dataset="trial")

    def restart(self):
        self.clients.pop(0).close()
        self.clients.append(package.open(self.db))

    def check(self, step):
        for name, reply in list(self.replies.items())[-1:]:
            assert self.client.decide("desk", trace_id=name, answer={"choice": "seating"}) == reply
        confidence, model = (
            self.random.choice([0.3, 0.95]),
            self.random.choice([None, MODEL, MODEL, "fallback"]),
        )
        answer = {"choice": "baggage", "confidence": confidence, "model": model}
        given = self.replies[f"d{step}"] = self.client.decide(
            "desk", trace_id=f"d{step}", input="Hi", answer=answer
        )
        assert given.reason == self.rules.reason(confidence, model)
        asked = self.client.decide("desk", input="My baggage")  # The fake's confidence is 0.8.
        assert asked.reason == self.rules.reason(0.8, MODEL)
        assert self.rules.floor is None or asked.version == given.version == self.rules.floor.version
        return given.reason


ACTS = "week bad_week prove prove set_by_hand clear restore restore correct undo undo delete edit"
ACTS += " try_another_model restart"


@pytest.mark.parametrize("number", range(int(os.environ.get("HISTORIES", 3))))
def test_decide_follows_the_rules(number, store, db, prepare, connect, add_traces):
    prepare(store, traces=0)
    add_traces(store, range(2), dataset="trial")
    connect(store, "other", model="jev-2.0.0")
    history, done, reasons = History(store, db, number), [], set()
    for prompt in (DESK.prompt, "Which desk, really?"):
        history.client.add(DESK.but(prompt=prompt))
        history.client.run("desk", dataset="trial")
    try:
        for step in range(24):
            done.append(history.random.choice(ACTS.split()) if step else "prove")
            getattr(history, done[-1])()
            history.rules.settle()
            reasons.add(history.check(step))
    finally:
        print(done)
        for client in history.clients:
            client.close()
    assert len(reasons) > 2
