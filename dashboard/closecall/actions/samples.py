"""Asking for random labels. They come back as reviews, or as an imported sheet."""

from collections.abc import Sequence
from typing import Annotated, Unpack

from pydantic import Field

from closecall.actions.fields import AnyKey, Count, Key, ResolvedModel, Scoped, Share, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.errors import InputError, NotFoundError
from closecall.model.review import Reviewer, Work, WorkList
from closecall.model.samples import Sample, SampleRequest, SheetRow
from closecall.model.values import parse_share
from closecall.store.classifiers.catalog import find_version
from closecall.store.review.team import list_work, own_labels, take_back_assignments
from closecall.store.samples.draws import remove_draw, vouch_for_imported
from closecall.store.samples.stored import find_sample
from closecall.workflows.samples import sheets, starting
from closecall.workflows.samples.watch import start_due_periods

SampleId = Annotated[int, Field(alias="id")]


@action(Permission.EDIT, "POST /api/samples")
def sample(
    caller: Caller,
    key: Key,
    *,
    size: int | None = None,
    max_error: Share = None,
    against: str | None = None,
    every: str | None = None,
    as_question: bool = False,
    model: ResolvedModel = None,
    **scope: Unpack[Scoped],
) -> Sample:
    """Start a sample of `size` traces, or one that goes on until `max_error` or a verdict `against` is proven.

    `every`, such as 7d, draws a fresh sample of each period's traffic. With `as_question`, the key names a
    question, which may be new, and the sample is of every trace with text.
    """
    request = fill(SampleRequest, locals(), classifier=key, **scope)
    if not as_question:
        return starting.start_sample(caller.store, request)
    if size is None or (max_error, against, every, model) != (None, None, None, None):
        raise InputError("A sample of a question takes a size, and no goal, period or model.")
    return starting.start_question_sample(caller.store, key, request.scope, size)


@action(Permission.READ, "GET /api/samples")
def samples(caller: Caller, key: AnyKey = None, *, limit: Count | None = None) -> list[Sample]:
    """List samples, oldest first. A classifier keeps to those on its question, and `limit` to the latest."""
    return starting.all_samples(caller.store, key, limit)


@action(Permission.READ, "GET /api/samples/{id}", command="samples show")
def get_sample(caller: Caller, sample: SampleId) -> Sample:
    """Return a sample, and how far it has come."""
    return starting.sample_by_id(caller.store, sample)


@action(Permission.LABEL, "GET /api/samples/{id}/next", command="samples next")
def next_to_label(
    caller: Caller, sample: SampleId, *, size: int | None = None, holder: str | None = None
) -> list[SheetRow]:
    """Return the next traces to label, without any model's answer. It is empty once the sample needs no more.

    They are those that are out with `holder`, or else those that are out with nobody. A labeller gets their own.
    It first starts any period of a watch that is due.
    """
    with caller.store.hold():
        start_due_periods(caller.store)
        return sheets.next_to_label(caller.store, sample, size, caller.labeller or holder)


@action(Permission.EDIT, "POST /api/samples/{id}/close", command="samples close")
def close_sample(caller: Caller, sample: SampleId) -> Sample:
    """Stop asking for labels. Those that the sample has still count."""
    return starting.close_sample(caller.store, sample)


@action(Permission.EDIT, "POST /api/samples/random", command="samples random")
def count_as_random(caller: Caller, question: str) -> None:
    """Record that the traces with a question's imported labels were drawn at random, so estimates may use them."""
    vouch_for_imported(caller.store, starting.question_of(caller.store, question))


@action(Permission.EDIT, "POST /api/samples/{id}/not-random", command="samples not-random")
def take_back_random(caller: Caller, sample: SampleId) -> None:
    """Take back the word that imported labels were drawn at random. The labels stay."""
    if find_sample(caller.store, sample).kind != "draw":
        raise InputError(f"Closecall drew sample {sample} itself, so it is random.")
    remove_draw(caller.store, sample)


@action(Permission.EDIT, "POST /api/samples/{id}/assign", command="samples assign")
def assign(
    caller: Caller,
    sample: SampleId,
    *,
    to: Sequence[Reviewer],
    size: int | None = None,
    overlap: Share = None,
) -> list[Work]:
    """Split a sample's next traces evenly among people or sheets, and reserve them.

    `overlap` is the share that is given to two of them.
    """
    with caller.store.hold():
        start_due_periods(caller.store)
        sheets.give_out(
            caller.store,
            sample,
            to,
            size,
            0 if overlap is None else parse_share(overlap, "an overlap", "10%"),
        )
        return list_work(caller.store, sample, None)


@action(Permission.EDIT, "POST /api/samples/{id}/take-back", command="samples take-back")
def take_back(caller: Caller, sample: SampleId, *, holder: str | None = None) -> list[Work]:
    """Free the traces that `holder`, or anyone, has not labelled yet. The labels that were given stay."""
    if not list_work(caller.store, sample, holder):
        raise NotFoundError(f"No part of sample {sample} is out{f' with {holder}' if holder else ''}.")
    take_back_assignments(caller.store, sample, holder)
    return list_work(caller.store, sample, None)


@action(Permission.LABEL, "GET /api/work", updates_floors="never")
def work(caller: Caller, sample: int | None = None) -> WorkList:
    """List the work that is out, with each person's progress. A labeller gets their own, and their own labels."""
    store, found = caller.store, []
    for one in list_work(store, sample, caller.labeller):
        ref = find_sample(store, one.sample).classifier
        definition = find_version(store, ref).definition if ref else None
        found.append(one.but(prompt=definition.prompt if definition else None))
    return WorkList(work=found, labels=own_labels(store, caller.labeller, 500) if caller.labeller else [])
