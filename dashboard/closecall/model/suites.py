"""A suite: cases to put to an agent, tasks that get its answers, and classifiers that judge them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, ConfigDict, Field, model_validator

from closecall.model.base import Model
from closecall.model.definitions import MAX_NAME_LENGTH, Definition, first_repeat, listed
from closecall.model.limits import MAX_CASE_PROMPT_LENGTH
from closecall.model.shares import TypedShare

MAX_TRIALS = 100
MAX_CONCURRENCY = 64

_PLACEHOLDER = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")


class _Named(Model):
    # The input might hold a credential.
    model_config = ConfigDict(hide_input_in_errors=True)

    name: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)


class Case(_Named):
    prompt: str = Field(min_length=1)
    variables: dict[str, str] = {}  # Fill the prompt's {{placeholders}}.
    answer: str | None = None  # Recorded, for a task that runs nothing.
    classifiers: list[Definition] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if missing := [name for name in _PLACEHOLDER.findall(self.prompt) if name not in self.variables]:
            raise ValueError(f"prompt: nothing fills {{{{{missing[0]}}}}}; add {missing[0]} under variables")
        if (
            sum(len(self.variables[name]) for name in _PLACEHOLDER.findall(self.prompt))
            > MAX_CASE_PROMPT_LENGTH
        ):
            raise ValueError(
                f"prompt: its variables fill in over {MAX_CASE_PROMPT_LENGTH:,} characters; use fewer"
            )
        if not self.classifiers:
            raise ValueError("classifiers: a case needs at least one, to judge its answer")
        _refuse_repeats("classifiers", map(classifier_name, self.classifiers))
        for definition in self.classifiers:
            place = f"classifier {classifier_name(definition)!r}"
            if definition.expect is None and definition.threshold is None:
                raise ValueError(f"{place}: add expect, the label that a good answer gets, or a threshold")
            if set(definition.evidence or ()) - {"input", "output"}:
                raise ValueError(f"{place}: a suite shows only the prompt and the answer; remove evidence")
        return self

    @property
    def reads_answer(self) -> bool:
        """False when the prompt alone is judged, as in routing."""
        return any(one.evidence != ["input"] for one in self.classifiers)

    @property
    def rendered_prompt(self) -> str:
        return _PLACEHOLDER.sub(lambda found: self.variables[found[1]], self.prompt)

    @property
    def identity(self) -> str:
        """Changes when the case asks for something else. The model and the floor are not part of it."""
        asked = sorted(
            json.dumps([one.kind, one.prompt, list(one.labels.items()), one.expect, one.threshold])
            for one in self.classifiers
        )
        return hashlib.sha256(json.dumps([self.rendered_prompt, asked]).encode()).hexdigest()[:16]


class Task(_Named):
    """Where answers come from. With no `command` and no `call`, they are recorded."""

    answers: dict[str, str] = {}  # By case name. A case that is not here uses its own `answer`.
    command: list[str] | None = None  # A program and its arguments. The prompt goes to its stdin.
    call: Callable[[str], Any] | None = None  # From the prompt to the answer. It may be async.
    timeout_ms: int = Field(
        default=300_000, ge=1, le=86_400_000, validation_alias=AliasChoices("timeout_ms", "timeoutMs")
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.answers) + (self.command is not None) + (self.call is not None) > 1:
            raise ValueError("a task takes one of answers, command and call; keep one")
        if self.command is not None and not (self.command and self.command[0].strip()):
            raise ValueError("command: name the program to run, such as [python, agent.py]")
        return self

    @property
    def is_recorded(self) -> bool:
        return self.command is None and self.call is None

    def recorded_answer(self, case: Case) -> str | None:
        return self.answers.get(case.name, case.answer)


class Suite(_Named):
    """Every task answers every case, `trials` times."""

    cases: list[Case] = []
    tasks: list[Task] = Field(default_factory=lambda: [Task(name="recorded")], min_length=1)
    trials: int = Field(default=1, ge=1, le=MAX_TRIALS)
    concurrency: int = Field(default=1, ge=1, le=MAX_CONCURRENCY)
    min_pass_rate: TypedShare | None = Field(
        default=None, validation_alias=AliasChoices("min_pass_rate", "minPassRate")
    )
    folder: Path | None = None  # Where commands run. Default: the current folder.
    files: list[Path] = []  # Those that it was read from or may run, which no report may replace.

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.cases:
            raise ValueError("cases: a suite needs at least one, with a prompt and a classifier")
        names = [case.name for case in self.cases]
        _refuse_repeats("cases", names)
        _refuse_repeats("tasks", (task.name for task in self.tasks))
        for task in self.tasks:
            if unknown := [name for name in task.answers if name not in names]:
                raise ValueError(
                    f"task {task.name!r}: no case is called {listed(unknown)}; check the spelling"
                )
            unanswered = [
                case.name for case in self.cases if case.reads_answer and task.recorded_answer(case) is None
            ]
            if task.is_recorded and unanswered:
                raise ValueError(
                    f"task {task.name!r}: no answer is recorded for {listed(unanswered)}; "
                    "give each case an answer, or use a task with a command or a call"
                )
        return self


def classifier_name(definition: Definition) -> str:
    return definition.name or definition.key


def _refuse_repeats(field: str, names: Iterable[str]) -> None:
    if (repeated := first_repeat(names)) is not None:
        raise ValueError(f"{field}: the name {repeated!r} is used twice; give each its own")
