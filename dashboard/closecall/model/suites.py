"""A suite of cases, tasks and classifiers, and the report of checking it."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AliasChoices, ConfigDict, Field, computed_field, model_validator

from closecall.model.base import Displayed, Model, Rows, shorten
from closecall.model.classifiers import OUT_OF_REACH, FloorStatus
from closecall.model.definitions import MAX_NAME_LENGTH, Definition, Kind, first_repeat, listed
from closecall.model.limits import MAX_CASE_PROMPT_LENGTH, MAX_MESSAGES
from closecall.model.results import Answer, Outcome, sureness_of
from closecall.model.traces import Message
from closecall.model.values import TypedShare, counted, decimal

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
    messages: list[Message] = Field(default=[], max_length=MAX_MESSAGES)  # A whole recorded conversation.
    classifiers: list[Definition] = []

    @model_validator(mode="before")
    @classmethod
    def _fill_from_messages(cls, fields: Any) -> Any:
        """Take a conversation's first user message for its prompt, and its last reply for its answer."""
        if not isinstance(fields, dict) or not isinstance(messages := fields.get("messages"), list):
            return fields
        said = [dict(one) for one in messages if isinstance(one, dict | Message)]
        prompts, answers = (
            [one["content"] for one in said if one.get("role") == role and one.get("content")]
            for role in ("user", "assistant")
        )
        if "prompt" not in fields and prompts:
            fields = fields | {"prompt": "{{text}}", "variables": {"text": prompts[0]}}
        return ({"answer": answers[-1]} if answers else {}) | fields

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
            if set(definition.evidence or ()) - {"input", "output", *["messages"] * bool(self.messages)}:
                raise ValueError(
                    f"{place}: a case shows only its prompt, answer and messages; remove evidence"
                )
        return self

    @property
    def reads_answer(self) -> bool:
        """Whether it needs an answer. A recorded conversation may have none, and routing judges the prompt alone."""
        return not self.messages and any(one.evidence != ["input"] for one in self.classifiers)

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
        said = [message.model_dump_json() for message in self.messages]
        return hashlib.sha256(json.dumps([self.rendered_prompt, asked, *said]).encode()).hexdigest()[:16]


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
            recorded = [case.name for case in self.cases if case.messages]
            if replaced := [name for name in recorded if name in task.answers or not task.is_recorded]:
                raise ValueError(
                    f"task {task.name!r}: a task answers one prompt, and cannot replay the messages of "
                    f"{listed(replaced)}; move those cases to a suite with no tasks"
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


CaseStatus = Literal["pass", "task_error", "error", "disagreement", "weak"]
FloorFrom = Literal["suite", "stored"]
Change = Literal["regressed", "fixed", "new", "unchanged"]

# When a case fails in several ways, the first of these names it.
FAILURES: dict[CaseStatus, str] = {
    "task_error": "task failed",
    "disagreement": "disagreement",
    "error": "unreachable",
    "weak": "weak win",
}
_BARS, _BAR_WIDTH, _LABEL_WIDTH = 5, 24, 32


class Judgement(Model):
    """One classifier on one answer."""

    classifier: str  # Its name in the case.
    kind: Kind
    outcome: Outcome
    expected: str | None
    min_confidence: float | None
    floor_source: FloorFrom | None
    threshold: float | None
    score: float | None
    answer: Answer

    @property
    def status(self) -> CaseStatus:
        # "Fits no label" is not the expected label either.
        return self.outcome if self.outcome in ("pass", "error", "weak") else "disagreement"

    @property
    def summary(self) -> str:
        answer, sureness = self.answer, sureness_of(self.kind, self.answer)
        if answer.error is not None:
            return f"no answer from the classifier: {answer.error}"
        if answer.skipped:
            return f"expected {self.expected}, but no label fits"
        if self.threshold is not None and self.score is not None:
            reached = "reaches" if self.outcome == "pass" else "is below"
            return (
                f"the score {_beside(self.score, self.threshold)} {reached} the threshold {self.threshold:g}"
            )
        sure = "with no confidence" if sureness is None else f"at {_beside(sureness, self.min_confidence)}"
        if self.outcome == "weak" and self.min_confidence == OUT_OF_REACH:
            return f"{answer.choice} won {sure}, but the stored floors send every {answer.choice} to review"
        if self.outcome == "weak":
            return f"{answer.choice} won {sure}, below the floor of {self.min_confidence:g}"
        if self.outcome == "pass":
            return f"{answer.choice} won {sure}"
        return f"expected {self.expected}, but {answer.choice} won {sure}"

    def distribution(self) -> list[str]:
        """A bar for each of the likeliest labels, and for the expected one."""
        probabilities = self.answer.probabilities
        if not probabilities:
            return ["(no probabilities came back)"]
        ranked = sorted(probabilities, key=lambda label: -probabilities[label])
        shown = [label for place, label in enumerate(ranked) if place < _BARS or label == self.expected]
        width = min(max(map(len, shown)), _LABEL_WIDTH)
        lines = []
        for label in shown:
            bar = "█" * round(probabilities[label] * _BAR_WIDTH)
            note = "  expected" if label == self.expected else ""
            name = _one_line(label, width)
            lines.append(f"{name:<{width}} {bar:·<{_BAR_WIDTH}} {decimal(probabilities[label])}{note}")
        return lines + ([f"and {len(ranked) - len(shown)} more"] if len(ranked) > len(shown) else [])


class Trial(Model):
    answer: str | None  # None when the task failed.
    error: str | None = None
    judgements: list[Judgement] = []
    duration_ms: float

    @property
    def statuses(self) -> set[CaseStatus]:
        return {"task_error"} if self.error is not None else {one.status for one in self.judgements}


class CaseResult(Model):
    """One case on one task. It passes when every classifier passes in every trial."""

    case: str
    task: str
    identity: str
    prompt: str
    trials: list[Trial]
    change: Change | None = None  # None without a baseline.

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> CaseStatus:
        seen = set().union(*(trial.statuses for trial in self.trials))
        return next((status for status in FAILURES if status in seen), "pass")

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def passed_trials(self) -> int:
        return sum(trial.statuses == {"pass"} for trial in self.trials)

    def details(self, with_passes: bool = False) -> list[str]:
        """What failed, with each distribution drawn. Trials that went the same way are shown once."""
        numbers: dict[tuple[str, ...], list[str]] = {}
        for number, trial in enumerate(self.trials, 1):
            if lines := _trial_lines(trial, with_passes):
                numbers.setdefault(tuple(lines), []).append(str(number))
        if len(self.trials) == 1:
            return [line for lines in numbers for line in lines]
        return [
            line
            for lines, same in numbers.items()
            for line in (f"trial{'s' * (len(same) > 1)} {', '.join(same)}", *(f"  {text}" for text in lines))
        ]


class FloorUsed(Model):
    classifier: str  # Its name in the cases.
    source: FloorFrom | None  # None: it has no floor.
    floor: float | None
    by_label: dict[str, float | None] = {}
    status: FloorStatus | None = None  # Of a stored floor.
    summary: str


class SuiteReport(Displayed):
    """True when the suite passed. As text, it explains each failure."""

    suite: str
    dataset: str  # Where its traces are in the dashboard.
    cases: list[CaseResult]
    removed: list[str] = []  # In the baseline, and no longer in the suite.
    floors: list[FloorUsed] = []
    min_pass_rate: float | None = None
    only_regressions: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pass_rate(self) -> float:
        return sum(case.passed for case in self.cases) / len(self.cases)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """Every case passed, unless the suite is held to a pass rate, to its baseline, or to both."""
        return all(met for met, _ in self._conditions) if self._conditions else not self.failures

    @property
    def _conditions(self) -> list[tuple[bool, str]]:
        conditions = []
        if self.min_pass_rate is not None:
            met = self.pass_rate >= self.min_pass_rate
            rate = f"the pass rate, {sum(case.passed for case in self.cases)} of {len(self.cases)},"
            conditions.append(
                (met, f"{rate} {'reaches' if met else 'is below'} {self.min_pass_rate * 100:.6g}%")
            )
        if self.only_regressions:
            regressed = sum(case.change == "regressed" for case in self.cases)
            conditions.append(
                (not regressed, f"{counted(regressed, 'case') if regressed else 'no case'} regressed")
            )
        return conditions

    @property
    def failures(self) -> list[CaseResult]:
        return [case for case in self.cases if not case.passed]

    def summary(self) -> list[str]:
        statuses = Counter(case.status for case in self.cases)
        failed = ", ".join(
            f"{name}: {statuses[status]}" for status, name in FAILURES.items() if statuses[status]
        )
        line = f"{self.suite}: {statuses['pass']} of {counted(len(self.cases), 'case')} passed"
        lines = [f"{line} ({failed})" if failed else line]
        changes = Counter(case.change for case in self.cases)
        if None not in changes:
            lines.append(
                f"Against the baseline: {changes['regressed']} regressed, {changes['fixed']} fixed, "
                f"{changes['new']} new" + (f", {len(self.removed)} removed" if self.removed else "")
            )
        if reasons := [words for met, words in self._conditions if met == self.passed]:
            lines.append(f"{'Passed' if self.passed else 'Failed'}: {' and '.join(reasons)}")
        return lines

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [*self.summary(), *(floor.summary for floor in self.floors)]
        for case in self.failures:
            lines += ["", f"{case.case} [{case.task}]", *(f"  {line}" for line in case.details())]
        return "\n".join(lines)

    def _sentence(self) -> str:
        return self.summary()[0]

    def _rows(self) -> Rows:
        failures_first = sorted(self.cases, key=lambda case: case.passed)
        return [case.model_dump(include={"case", "task", "status", "change"}) for case in failures_first]


def _trial_lines(trial: Trial, with_passes: bool) -> list[str]:
    if trial.error is not None:
        return f"{FAILURES['task_error']}: {trial.error}".splitlines()
    lines = []
    for one in trial.judgements:
        if with_passes or one.status != "pass":
            lines.append(f"{one.classifier}: {FAILURES.get(one.status, 'pass')}: {one.summary}")
            lines += [f"  {line}" for line in one.distribution()]
            lines += [f"  reason: {_one_line(one.answer.reason, 400)}"] if one.answer.reason else []
            if unread := one.answer.turns_omitted + one.answer.turns_cut:
                lines.append(f"  {counted(unread, 'turn')} left out or cut")
    return [f"answer: {_one_line(trial.answer, 200)}", *lines] if lines and trial.answer else lines


def _one_line(text: str, width: int) -> str:
    return shorten(" ".join(text.split()), width)


def _beside(value: float, limit: float | None) -> str:
    """Format a value with enough digits that, if it is under its limit, it does not look equal to it."""
    hidden = limit is not None and value < limit <= round(value, 2)
    return decimal(int(value * 10_000) / 10_000, 4) if hidden else decimal(value)
