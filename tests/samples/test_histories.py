"""Whole histories, through the real store: whatever a team does, a statement is true of the scope that it names.

Half of the weeks miss the target, so a floor that speaks for the wrong traffic is false.
HISTORIES=100 with -s prints the docs' figures.
"""

import os
import shutil
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import numpy as np
from scipy.stats import binom

from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.imports import trace_rows
from closecall.model.results import Answer, TraceFilter
from closecall.model.runs import RunRequest
from closecall.model.samples import SampleRequest
from closecall.store.classifiers.catalog import publish
from closecall.store.data.traces import NewSpan, get_traces, save_spans, trace_keys
from closecall.store.engine.database import opened
from closecall.store.engine.sql import reads
from closecall.store.results.stored import Answered, add_answers
from closecall.store.runs.work import count_reached_answers, pending_traces
from closecall.store.samples.units import Units
from closecall.workflows.floors.calibrate import recommend
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.floors.goal import ErrorTarget
from closecall.workflows.floors.report import accuracy_curves, report_on
from closecall.workflows.rates.estimating import rates_on
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import all_samples, close_sample, sample_by_id, start_sample
from support.seeding import publish_trained_by_thirds, seed
from support.worlds import OCTOBER

HISTORIES = int(os.environ.get("HISTORIES", "3"))
STEPS, TARGET = 7, 0.15


@reads
def traces_in(sql, labelled_set, floor):
    units = Units(sql, labelled_set.grading, labelled_set.bounds)
    query = f"SELECT trace FROM ({units.all}) WHERE floor_percent >= {round(floor * 100)}"
    return set(sql.column(query, **units.values))


@reads
def learnable(sql):
    return set(sql.column("SELECT key FROM traces WHERE text_hash % 3 <> 0"))


class Team:
    """Every trace is truly "a", until the option "c" takes a fifth of them. Traces are known by their keys."""

    def __init__(self, store, number):
        self.store, self.number, self.random, self.weeks = store, number, np.random.default_rng(number), 0
        self.definition = Definition(key="jev", prompt="Which?", options={"a": None, "b": None})
        self.version = publish(store, self.definition)
        self.traces, self.hard, self.labelled, self.newer_kind = {}, set(), set(), set()
        self.picked_from = {}  # For each picked answer, the week of traffic that it was picked from.
        self.new_traffic()

    def truth(self, key):
        return "c" if key in self.newer_kind and "c" in self.definition.options else "a"

    def choice(self, key):
        """The classifier misses every second trace of the new option, which older gold would call right."""
        return "b" if key in self.hard else self.truth(key) if key % 2 else "a"

    def is_wrong(self, key):
        return self.choice(key) != self.truth(key)

    def arrive(self, dataset="default", size=500, error=None):
        error = error or self.random.choice([0.03, 0.03, 0.17, 0.25])
        copies = self.random.choice([1, 1, 1, 5])
        names = [f"h{self.number}-{len(self.traces) + n}" for n in range(size)]
        shared = {"dataset": dataset, "timestamp": OCTOBER + timedelta(7 * self.weeks)}
        seed(
            self.store,
            [shared | {"id": name, "input": names[n - n % copies]} for n, name in enumerate(names)],
        )
        stored = get_traces(self.store, trace_keys(self.store, TraceFilter(since=shared["timestamp"])))
        self.traces |= {trace.key: trace for trace in stored}
        for keys, share in ((self.hard, error), (self.newer_kind, 0.2)):
            texts = {name for name in names if self.random.random() < share}
            keys |= {trace.key for trace in stored if trace.input in texts}
        self.weeks += 1
        return [trace.key for trace in stored]

    def answer(self, keys, is_picked=False):
        answers = [
            Answer(choice=self.choice(key), confidence=self.random.choice([0.6, 0.8, 1])) for key in keys
        ]
        given = [Answered(key, one, is_picked=is_picked) for key, one in zip(keys, answers, strict=True)]
        add_answers(self.store, self.version, given)

    def give(self, keys, label=None, **fields):
        self.labelled.update(keys)
        rows = [
            {"trace_id": self.traces[key].id, "dataset": self.traces[key].dataset, "question": "jev"}
            | {"label": (label or self.truth)(key), **fields}
            for key in keys
        ]
        seed(self.store, labels=rows, replace=True)

    def edit(self, publish=publish, **changes):
        self.definition = self.definition.but(prompt=f"{self.random.random()}", **changes)
        self.version, self.picked_from = publish(self.store, self.definition), {}

    def sheets(self):
        """Start a sample, and yield its id with the keys of each sheet."""
        request = {"size": 100} if self.random.random() < 0.5 else {"max_error": TARGET}
        keys = {trace.id: key for key, trace in self.traces.items()}
        with suppress(InputError):  # Nothing is left to draw.
            sample = start_sample(self.store, SampleRequest(classifier="jev", **request)).id
            for size in [[60], [100, 100]][self.random.integers(2)]:
                yield sample, [keys[row.trace_id] for row in next_to_label(self.store, sample, size)]

    def new_traffic(self):
        self.answer(self.arrive())

    def import_an_easy_labelled_set(self):
        self.answer(keys := self.arrive(f"set{self.weeks}", 150, 0.02))
        self.give(keys)

    def import_the_rows_that_looked_right(self):
        self.give([key for key in self.traces if not self.is_wrong(key) and self.random.random() < 0.3])

    def label_a_sample(self):
        for sample, keys in self.sheets():
            self.give(keys, sample=sample, reviewer="qa")

    def skip_the_hard_ones(self):
        for sample, keys in self.sheets():
            self.give(
                keys, lambda key: "?" if self.is_wrong(key) else self.truth(key), sample=sample, reviewer="qa"
            )

    def leave_the_hard_ones_blank_and_close(self):
        for sample, keys in self.sheets():
            self.give([key for key in keys if not self.is_wrong(key)], sample=sample, reviewer="qa")
            close_sample(self.store, sample)
            return

    def label_beside_a_careless_reviewer(self):
        """One of three reviewers gives whatever the classifier gave."""
        for sample, keys in self.sheets():
            for reviewer, label in {"qa": None, "careless": self.choice, "lead": None}.items():
                self.give(keys, label, sample=sample, reviewer=reviewer)

    def edit_to_mend_the_mistakes_seen(self):
        self.edit()
        self.hard -= self.labelled
        self.answer(self.traces)

    def train_on_the_mistakes_seen(self):
        learned = list(self.labelled & self.hard & learnable(self.store))
        self.edit(lambda store, edited: publish_trained_by_thirds(store, edited, learned))
        self.hard -= set(learned)
        self.answer(self.traces)

    def add_an_option(self):
        self.edit(options=self.definition.options | {"c": None})
        self.answer(self.traces)

    def receive_late_spans(self):
        """A fifth of the traces turn out to go on, and the classifier gets those wrong."""
        keys = [key for key in self.traces if self.random.random() < 0.2 and key not in self.picked_from]
        for dataset in {self.traces[key].dataset for key in keys}:
            traces = [self.traces[key] for key in keys if self.traces[key].dataset == dataset]
            longer = [one.but(output=f"Later, {self.random.random()}") for one in traces]
            longer = [one.but(messages=one.conversation) for one in longer]
            save_spans(
                self.store,
                [NewSpan(one.id, "late", True, "{}") for one in traces],
                trace_rows(enumerate(longer)),
            )
        self.hard |= set(keys)
        self.answer(keys)

    def stand_behind_a_cascade(self):
        """It is asked about a week's easy traces alone, and perhaps later about a random sample."""
        week = self.arrive(size=900, error=0.3)
        picked = [key for key in week if not self.is_wrong(key)]
        self.answer(picked, is_picked=True)
        if self.random.random() < 0.5:
            window = TraceFilter(since=self.traces[week[0]].timestamp)
            request = RunRequest(classifiers=["jev"], traces=window, sample=300)
            self.answer(drawn := pending_traces(self.store, request, [0], None).keys, is_picked=True)
            count_reached_answers(self.store, request, [self.version.id])
            picked = set(picked) - set(drawn)
        self.picked_from |= dict.fromkeys(picked, week)

    def truly(self, measure, labelled_set, floor=0):
        """A statement that rests on a picked answer is taken to be about the week that it was picked from."""
        keys = traces_in(self.store, labelled_set, floor)
        keys.update(*(self.picked_from[key] for key in keys & self.picked_from.keys()))
        return np.mean([measure(key) for key in keys])


ACTS = [
    *[Team.label_a_sample] * 5,
    Team.skip_the_hard_ones,
    Team.leave_the_hard_ones_blank_and_close,
    Team.label_beside_a_careless_reviewer,
    Team.new_traffic,
    Team.import_an_easy_labelled_set,
    Team.import_the_rows_that_looked_right,
    Team.edit_to_mend_the_mistakes_seen,
    Team.train_on_the_mistakes_seen,
    Team.add_an_option,
    Team.receive_late_spans,
    Team.stand_behind_a_cascade,
]


def falsehoods(team, acts):
    """Whether any floor that was offered was false, and whether the last range of each kind missed."""
    false = {}
    for act in acts:
        act(team)
        data = load_calibration_data(team.store, "jev", for_a_floor=True)
        found = recommend(data, ErrorTarget(TARGET))
        if (floor := found.calibration.floor) is not None:
            error = team.truly(team.is_wrong, found.curves.labelled_set, floor)
            false["floor"] = false.get("floor") or error > TARGET
        if not (chosen := accuracy_curves(data).chosen):
            continue
        if not data.chooser.predates_edit(chosen, chosen.labelled_prefix()):  # The report warns of that.
            low, high = report_on(team.store, data).accuracy_interval
            false["accuracy"] = not low - 1e-9 <= 1 - team.truly(team.is_wrong, chosen) <= high + 1e-9
        for rate in (rate for rate in rates_on(data).labels if rate.label == "c"):
            false["rate"] = (
                not rate.interval[0]
                <= team.truly(lambda key: team.truth(key) == "c", chosen)
                <= rate.interval[1]
            )
    return false


def test_no_history_gets_a_false_statement_more_often_than_chance_allows(blank_database, tmp_path):
    offered, misled = Counter(), Counter()
    for number in range(HISTORIES):
        with opened(shutil.copy(blank_database, tmp_path / "history.duckdb")) as store:
            team = Team(store, number)
            acts = team.random.choice(ACTS, STEPS)
            false = falsehoods(team, acts)
        offered.update(list(false))
        misled.update(kinds := [kind for kind in false if false[kind]])
        if kinds:
            print(number, kinds, [act.__name__ for act in acts])
    print(
        f"Of {HISTORIES} histories, these got a statement: {dict(offered)}. These were false: {dict(misled)}"
    )
    assert offered
    assert all(misled[kind] <= binom.ppf(0.99, count, 0.05) for kind, count in offered.items())


def test_one_history_with_every_newer_hazard_says_nothing_false(store):
    hazards = [Team.receive_late_spans, Team.add_an_option, Team.stand_behind_a_cascade]
    labelling = [Team.label_beside_a_careless_reviewer, Team.leave_the_hard_ones_blank_and_close]
    acts = [Team.import_an_easy_labelled_set, *(act for hazard in hazards for act in (hazard, *labelling))]
    assert falsehoods(Team(store, 0), acts) == {"accuracy": False, "rate": False}


def test_the_list_of_samples_says_what_each_says_alone(store):
    team, states = Team(store, 0), set()

    def check():
        listed = all_samples(store)
        assert listed == [sample_by_id(store, one.id) for one in listed]
        states.update(one.state for one in listed)

    def start(label=None, most=20, **request):
        sample = start_sample(store, SampleRequest(classifier="jev", size=20, **request)).id
        check()
        keys = {trace.id: key for key, trace in team.traces.items()}
        team.give(
            [keys[row.trace_id] for row in next_to_label(store, sample, most)],
            label,
            sample=sample,
            reviewer="qa",
        )
        check()
        return sample

    start()
    team.new_traffic()
    start(lambda key: "?" if key % 2 else "a", since=OCTOBER + timedelta(7))
    close_sample(store, start(most=5))
    start(most=5, every="7d")
    for change in (team.receive_late_spans, team.add_an_option, team.import_the_rows_that_looked_right):
        change()
        start(most=10)
    assert states == {"open", "waiting", "done", "closed"}
