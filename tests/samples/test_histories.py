"""Whole histories, through the real store: whatever a team does, a floor is true of the scope that it names.

Half of the weeks miss the target, so a floor that speaks for the wrong traffic is false.
HISTORIES=100 with -s prints the docs' figure.
"""

import os
import shutil
from contextlib import suppress
from datetime import timedelta

import numpy as np
from scipy.stats import binom

from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.results import Answer, TraceFilter
from closecall.store.builtin import publish_trained
from closecall.store.classifiers.catalog import publish
from closecall.store.data.traces import get_traces, trace_keys
from closecall.store.engine.database import opened
from closecall.store.engine.sql import reads
from closecall.store.results.stored import Answered, add_answers
from closecall.store.samples.units import Units
from closecall.workflows.floors.calibrate import recommend
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.floors.goal import ErrorTarget
from support.seeding import seed
from support.worlds import OCTOBER, World

HISTORIES = int(os.environ.get("HISTORIES", "3"))
STEPS, TARGET = 6, 0.15


@reads
def true_error(sql, labelled_set, floor):
    """A trace is answered "a" when it is answered right."""
    units = Units(sql, labelled_set.grading, labelled_set.bounds)
    query = f"SELECT choice FROM ({units.all}) WHERE floor_percent >= {round(floor * 100)}"
    return np.mean([units.names[choice] != "a" for choice in sql.column(query, **units.values)])


class Team:
    def __init__(self, store, number):
        self.store, self.world = store, World(store, number)
        self.random, self.weeks = self.world.random, 0
        self.definition = Definition(key="jev", prompt="Which?", options={"a": None, "b": None})
        self.version = publish(store, self.definition)
        self.keys, self.wrong, self.labelled = {}, set(), set()
        self.new_traffic()

    def new_traffic(self, dataset="default", size=500, error=None):
        error = error or self.random.choice([0.03, 0.03, 0.17, 0.25])
        copies = self.random.choice([1, 1, 1, 5])
        names = [f"h{self.world.seed}-{len(self.keys) + n}" for n in range(size)]
        when = OCTOBER + timedelta(7 * self.weeks)
        texts = {name: names[n - n % copies] for n, name in enumerate(names)}
        seed(self.store, [{"id": n, "dataset": dataset, "input": texts[n], "timestamp": when} for n in names])
        stored = get_traces(self.store, trace_keys(self.store, TraceFilter(since=when)))
        self.keys |= {trace.id: trace.key for trace in stored}
        self.world.rows |= {name: {"id": name, "dataset": dataset} for name in names}
        hard = {name for name in names if self.random.random() < error}
        self.wrong |= {name for name in names if texts[name] in hard}
        self.weeks += 1
        self.answer(names)
        return names

    def answer(self, names):
        answers = [
            Answered(
                self.keys[name],
                Answer(
                    choice="b" if name in self.wrong else "a", confidence=self.random.choice([0.6, 0.8, 1])
                ),
            )
            for name in names
        ]
        add_answers(self.store, self.version, answers)

    def import_an_easy_labelled_set(self):
        self.give(self.new_traffic(f"set{self.weeks}", 150, 0.02))

    def import_the_rows_that_looked_right(self):
        self.give([name for name in self.keys if name not in self.wrong and self.random.random() < 0.3])

    def give(self, names):
        self.labelled.update(names)
        self.world.import_gold(names)

    def label_a_sample(self, skip=False):
        request = {"size": 100} if self.random.random() < 0.4 else {"max_error": TARGET}

        def skips(row):
            self.labelled.add(row["id"])
            return skip and row["id"] in self.wrong

        with suppress(InputError):  # Nothing is left to draw.
            self.world.label(self.world.sample(**request), int(self.random.choice([60, 200])), 100, skips)

    def skip_the_hard_ones(self):
        self.label_a_sample(skip=True)

    def edit_to_mend_the_mistakes_seen(self):
        self.version = publish(
            self.store, self.definition.model_copy(update={"prompt": f"{self.random.random()}"})
        )
        self.wrong -= self.labelled
        self.answer(self.keys)

    def train_on_the_mistakes_seen(self):
        stored = learnable(self.store)
        learned = {name for name in self.labelled & self.wrong if self.keys[name] in stored}
        definition = self.definition.model_copy(update={"prompt": f"{self.random.random()}"})
        keys = [self.keys[name] for name in learned]
        self.version = publish_trained(
            self.store, definition, {"learned_from": len(keys) + 1}, False, keys, None
        )
        self.wrong -= learned
        self.answer(self.keys)


@reads
def learnable(sql):
    return set(sql.column("SELECT key FROM traces WHERE text_hash % 3 <> 0"))


ACTS = [
    *[Team.label_a_sample] * 4,
    Team.skip_the_hard_ones,
    Team.new_traffic,
    Team.import_an_easy_labelled_set,
    Team.import_the_rows_that_looked_right,
    Team.edit_to_mend_the_mistakes_seen,
    Team.train_on_the_mistakes_seen,
]


def live(store, number):
    """The acts before each floor that was offered, and whether it was false."""
    team, done = Team(store, number), []
    for act in team.random.choice(ACTS, STEPS):
        act(team)
        done.append(act.__name__)
        found = recommend(load_calibration_data(store, "jev", for_a_floor=True), ErrorTarget(TARGET))
        if (floor := found.calibration.floor) is not None:
            yield list(done), true_error(store, found.curves.labelled_set, floor) > TARGET


def test_no_history_gets_a_false_floor_more_often_than_chance_allows(blank_database, tmp_path):
    offered, misled = 0, 0
    for number in range(HISTORIES):
        with opened(shutil.copy(blank_database, tmp_path / "history.duckdb")) as store:
            floors = list(live(store, number))
        offered += bool(floors)
        if false := [acts for acts, is_false in floors if is_false]:
            misled += 1
            print(number, false[0])
    print(f"{offered} of {HISTORIES} histories got a floor, and {misled} ever got a false one")
    assert offered
    assert misled <= binom.ppf(0.99, HISTORIES, 0.05)
