"""A project whose every true label is known, so that what it says can be checked against the truth."""

from datetime import UTC, datetime, timedelta

import numpy as np

from closecall.actions.registry import Caller
from closecall.actions.samples import next_to_label
from closecall.model.samples import SampleRequest
from closecall.workflows.samples.starting import sample_by_id, start_sample
from support.seeding import seed

OCTOBER, DECEMBER = datetime(2026, 10, 1, tzinfo=UTC), datetime(2026, 12, 1, tzinfo=UTC)


class World:
    """The truth is always "a". `jev` is surer, and right more often, on easy traces."""

    def __init__(self, store, seed=0):
        self.store, self.random, self.seed = store, np.random.default_rng(seed), seed
        self.rows = {}

    def add(self, count, error=0.01, dataset="default", start=None, days=6, gold=False, rival=None, copies=1):
        """`error` is among the sure 70%; the rest are wrong 25 points more often. `rival` is that one's error."""
        ids = [f"w{self.seed}-{len(self.rows) + number}" for number in range(count)]
        traces, results = [], []
        for number, name in enumerate(ids):
            if number % copies == 0:
                sure = self.random.random() < 0.7
                confidence = round(self.random.uniform(0.9, 1) if sure else self.random.uniform(0.3, 0.7), 2)
                wrong = self.random.random() < error + (0 if sure else 0.25)
                rival_wrong, text = rival is not None and self.random.random() < rival, f"Text of {name}"
            when = start and start + timedelta(days * number / count)
            self.rows[name] = {
                "confidence": confidence,
                "wrong": wrong,
                "dataset": dataset,
                "rival": rival_wrong,
            }
            shared = {"trace_id": name, "dataset": dataset, "question": "jev"}
            traces.append({"id": name, "dataset": dataset, "input": text, "timestamp": when})
            results.append(shared | {"choice": "b" if wrong else "a", "confidence": confidence})
            if rival is not None:
                results.append(shared | {"classifier": "nano", "choice": "c" if rival_wrong else "a"})
        seed(self.store, traces, results, self.gold(ids) if gold else [])
        return ids

    def gold(self, ids, **fields):
        return [
            {"trace_id": name, "dataset": self.rows[name]["dataset"], "question": "jev", "label": "a"}
            | fields
            for name in ids
        ]

    def import_gold(self, ids, **options):
        return seed(self.store, labels=self.gold(ids), **options)

    def sample(self, classifier="jev", **request):
        return start_sample(self.store, SampleRequest(classifier=classifier, **request))

    def label(self, sample, most=10_000, batch=200, skip=lambda row: False):
        """As a filled sheet, until the sample asks for no more."""
        while most and (rows := next_to_label(Caller(self.store), sample.id, size=min(most, batch))):
            most -= len(rows)
            sheet = [
                self.gold([row.trace_id], sample=row.sample, reviewer="qa")[0]
                | ({"label": "?"} if skip(self.rows[row.trace_id]) else {})
                for row in rows
            ]
            assert seed(self.store, labels=sheet).stored
        return sample_by_id(self.store, sample.id)

    def error(self, floor, ids=None):
        kept = [row["wrong"] for row in map(self.rows.get, ids or self.rows) if row["confidence"] >= floor]
        return sum(kept) / len(kept)
