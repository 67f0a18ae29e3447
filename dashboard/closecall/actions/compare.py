"""Comparing classifiers, and the built-in classifier that gives any other a rival."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from closecall.actions.fields import Key, LocalPath, Scoped, Share, SliceField, as_path, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.compare import Comparison, Leaderboard
from closecall.model.errors import InputError
from closecall.model.samples import Sample, Scope
from closecall.workflows.builtin.running import BuiltinRun, finish_builtin, run_builtin
from closecall.workflows.builtin.training import TEACHER_FLOOR, Training
from closecall.workflows.builtin.training import train as train_version
from closecall.workflows.compare.comparing import compare as compare_versions
from closecall.workflows.compare.label_maps import edit_label_map
from closecall.workflows.compare.leaderboard import leaderboard as rank_versions
from closecall.workflows.compare.leaderboard import sample_for_leaderboard
from closecall.workflows.data.writing import check_target, write_text


@action(Permission.READ, "GET /api/compare")
def compare(
    caller: Caller,
    a: str,
    b: str,
    *,
    fail_if_worse: bool = False,
    by: SliceField = None,
    not_fitted: bool = False,
    html: LocalPath = None,
    sample: int | None = None,
    **scope: Unpack[Scoped],
) -> Comparison:
    """Say which of two classifiers or versions is better on the same traces, and where they differ.

    `fail_if_worse` adds a `gate` on whether `b` is worse than `a`. `not_fitted` gives your word, for this
    comparison only, that no label shaped the edit between them.
    """
    if html:
        check_target(caller.store, Path(html))
    found = compare_versions(
        caller.store,
        a,
        b,
        scope=fill(Scope, scope),
        sample=sample,
        not_fitted=not_fitted,
        by=by,
        fail_if_worse=fail_if_worse,
    )
    if html:
        from closecall.reports.compare.html import comparison_report  # Plotly is slow to load.

        write_text(caller.store, Path(html), comparison_report(found))
    return found


Keys = Annotated[
    Sequence[str], Field(alias="classifiers", min_length=1, description="One stands for its rivals too.")
]


@action(Permission.READ, "POST /api/leaderboard", raised_by={"apply": Permission.EDIT})
def leaderboard(
    caller: Caller,
    keys: Keys,
    max_error: Share = None,
    *,
    review_cost: Annotated[
        float | None, Field(ge=0, le=1e6, description="US dollars for one review.")
    ] = None,
    apply: str | None = None,
    if_floor: float | None = None,
    **scope: Unpack[Scoped],
) -> Leaderboard:
    """Rank classifiers on one question by accuracy, with the share that each accepts, its cost and its latency.

    `apply` names the row whose floor to put in force. `if_floor` is that floor as you saw it: another is a conflict.
    """
    return rank_versions(
        caller.store, keys, max_error, review_cost, fill(Scope, scope), apply, if_floor, caller.name
    )


@action(Permission.EDIT, "POST /api/leaderboard/sample", command="leaderboard")
def leaderboard_sample(caller: Caller, keys: Keys, size: int, **scope: Unpack[Scoped]) -> Sample:
    """Start one sample whose labels serve every row of a leaderboard, or return the one that is open."""
    return sample_for_leaderboard(caller.store, keys, size, fill(Scope, scope))


@action(Permission.EDIT, "POST /api/compare/label-map", command="compare")
def map_labels(
    caller: Caller,
    a: str,
    b: str,
    map_label: Mapping[str, str] | list[str] | None = None,
    *,
    clear_label_map: bool = False,
) -> None:
    """Read one label as another whenever this pair is compared. A list holds entries like LABEL=OTHER."""
    edit_label_map(caller.store, a, b, map_label or [], clear=clear_label_map)


@action(Permission.EDIT, "POST /api/builtin")
def builtin(
    caller: Caller,
    key: Key,
    *,
    labels: Mapping[str, str | None] | list[str] | None = None,
    dataset: str | None = None,
    finish: bool = False,
    model_dir: LocalPath = None,
) -> BuiltinRun:
    """Run the built-in topic classifier on a classifier's traces, as KEY_builtin. It needs no API key.

    `labels` holds names, or descriptions by name. With `finish`, the key is a built-in version that was cut short.
    """
    if finish:
        if (labels, dataset, model_dir) != (None, None, None):
            raise InputError(
                "A version is finished as it was begun, so give no labels, dataset or model folder."
            )
        return finish_builtin(caller.store, key, caller.progress)
    described = dict.fromkeys(labels) if isinstance(labels, list) else labels
    return run_builtin(caller.store, key, described, dataset, as_path(model_dir), caller.progress)


@action(Permission.EDIT, "POST /api/train")
def train(
    caller: Caller,
    key: Key,
    *,
    teacher: str | None = None,
    floor: float | str = TEACHER_FLOOR,
    dataset: str | None = None,
    model_dir: LocalPath = None,
) -> Training:
    """Train a new version of a built-in classifier, and store it only if it wins on held-out labels.

    It learns from gold labels, or from the answers of `teacher` at or above `floor`.
    """
    return train_version(
        caller.store, key, teacher, floor, dataset, as_path(model_dir), caller.progress, caller.tell
    )
