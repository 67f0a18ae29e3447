"""Saving reviews. Rows are only ever added, so a save waits for no import or run."""

import uuid
from typing import Any

from closecall.model.base import now
from closecall.model.definitions import listed
from closecall.model.errors import InputError, NotFoundError
from closecall.model.review import NewReview, RejectedReview, SavedReviews
from closecall.model.traces import DEFAULT_DATASET
from closecall.store.classifiers.labels import known_questions, label_ids
from closecall.store.engine.sql import Sql, appends, reads, writes
from closecall.store.samples.stored import held_by


@appends
def append_reviews(sql: Sql, reviews: list[NewReview]) -> SavedReviews:
    """Store reviews in the order given. One that cannot be stored does not hold back the others."""
    stored, rejected = [], []
    for index, review in enumerate(reviews):
        try:
            stored.append(_append(sql, review))
        except InputError as error:
            rejected.append(RejectedReview(index=index, reason=str(error)))
    return SavedReviews(saved=stored.count(True), duplicates=stored.count(False), rejected=rejected)


@reads
def may_add_labels(sql: Sql, question: str) -> bool:
    """Whether the question can take a new label. A yes/no question's sides and a score's levels are fixed."""
    kinds = sql.column("SELECT kind FROM classifiers WHERE question = $question", question=question)
    return "choice" in kinds if kinds else question in known_questions(sql)


@writes
def add_label(sql: Sql, question: str, name: str) -> None:
    label_ids(sql, question, [name])


def _append(sql: Sql, review: NewReview) -> bool:
    """Store one review, and return False if it was stored before."""
    row: dict[str, Any] = review.model_dump() | {"trace": _trace_key(sql, review), "now": now()}
    if review.request_id is not None and sql.rows(
        "SELECT 1 FROM reviews WHERE trace = $trace AND request_id = $request_id AND (source = 'undo') = $undo",
        **row,
    ):
        return False
    if review.undo:
        # The feed shows every request id, so knowing one is no right to take the review back.
        anothers = "lower(reviewer) <> lower($reviewer) OR coalesce(via, '') <> coalesce($via, via, '')"
        if sql.rows(
            f"FROM reviews WHERE trace = $trace AND request_id = $request_id AND ({anothers})", **row
        ):
            raise InputError("That review is someone else's, so only they can take it back.")
        row |= {"label": None, "note": None, "sample": None, "source": "undo"}
    else:
        if review.source == "sample" and review.sample is None:
            raise InputError("A review from a sample must give that sample's id.")
        # A conflict is settled with the model's answer hidden.
        row["blind"] = review.blind or review.sample is not None or review.source == "settled"
        if review.skip:
            row |= {"label": None, "source": "skipped"}
        elif review.label is None:
            if review.question not in known_questions(sql):
                raise NotFoundError(
                    f"No classifier answers the question {review.question}. Check its spelling."
                )
            row |= {"source": "note", "sample": None, "blind": False}
        else:
            from_sample = review.sample is not None and review.source != "settled"
            row |= {"label": _label_id(sql, review), "source": "sample" if from_sample else review.source}
    row["request_id"] = review.request_id or uuid.uuid4().hex  # So that any review can be taken back.
    with sql.touching([row["trace"]]):
        sql.run(
            """
            INSERT INTO reviews (trace, question, label, reviewer, source, blind, sample, note, request_id,
                                 via, created_at)
            VALUES ($trace, $question, $label, $reviewer, $source, $blind, $sample, $note, $request_id, $via, $now)
            """,
            **row,
        )
    return True


def _trace_key(sql: Sql, review: NewReview) -> int:
    query = "SELECT dataset, key FROM traces WHERE id = $trace_id AND dataset = coalesce($dataset, dataset)"
    values = review.model_dump()
    hinted = review.trace_key is not None and sql.rows(f"{query} AND key = $trace_key", **values)
    keys: dict[str, int] = dict(hinted or sql.rows(query, **values))
    if not keys:
        where = f" in the dataset {review.dataset}" if review.dataset else ""
        raise NotFoundError(f"There is no trace {review.trace_id}{where}.")
    if review.sample is not None and not review.undo:
        held = held_by(sql, review.sample, review.question, list(keys.values()))
        if not (keys := {dataset: key for dataset, key in keys.items() if key in held}):
            raise NotFoundError(f"Sample {review.sample} of {review.question} does not hold this trace.")
    elif DEFAULT_DATASET in keys:
        return keys[DEFAULT_DATASET]
    if len(keys) > 1:
        raise InputError(f"{listed(sorted(keys))} each have a trace {review.trace_id}. Give its dataset.")
    return next(iter(keys.values()))


def _label_id(sql: Sql, review: NewReview) -> int:
    known: dict[str, int] = dict(
        sql.rows(
            "SELECT name, id FROM labels WHERE question = $question ORDER BY merged_into IS NULL",
            question=review.question,
        )
    )
    if review.label in known:
        return known[review.label]
    if not known:
        raise NotFoundError(f"No classifier answers the question {review.question}. Check its spelling.")
    advice = "Set new_label to add it." if may_add_labels(sql, review.question) else "Its labels are fixed."
    raise NotFoundError(f"The question {review.question} has no label {review.label}. {advice}")
