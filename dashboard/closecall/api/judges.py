"""Classifiers in the request format of Neens, so that its users' scripts work unchanged."""

from typing import Literal, Self

from fastapi import APIRouter
from pydantic import BaseModel, Field, model_validator

from closecall.actions.classifiers import save_classifier, try_classifier
from closecall.api.requests import CurrentCaller, JsonRoute
from closecall.model.base import Model
from closecall.model.definitions import (
    ISSUE_CLASS_KEY,
    KEY_PATTERN,
    Definition,
    Evidence,
    first_repeat,
    key_from,
)
from closecall.model.errors import ConflictError, InputError
from closecall.model.results import Outcome
from closecall.workflows.classifiers.definitions import refuse_known_keys
from closecall.workflows.runs.trying import MAX_TRIED

router = APIRouter(route_class=JsonRoute, tags=["classifiers"])

_PROMPTS = {
    "failure_modes": "Which failure, if any, is the main reason that this conversation went wrong?",
    "inline": "Which label best describes this conversation?",
}

# The request models ignore unknown fields, since Neens may accept more than it documents.


class InlineLabel(BaseModel):
    name: str
    definition: str | None = None


class JudgeDefinition(BaseModel):
    method: Literal["classification"] = "classification"
    target_type: str = "trace"
    taxonomy_source: Literal["failure_modes", "inline"] = Field(
        default="failure_modes", description="Default: `inline` if there are `labels`, else `failure_modes`."
    )
    metric_key: str | None = Field(default=None, description="The classifier's key. Default: from the name.")
    engine: Literal["llm", "decisions"] | None = Field(default=None, description="Leave it out for auto.")
    required_data: list[Evidence] | None = None
    labels: list[InlineLabel] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labels and "taxonomy_source" not in self.model_fields_set:
            self.taxonomy_source = "inline"
        if self.metric_key == ISSUE_CLASS_KEY:
            raise ValueError(
                f"metric_key {ISSUE_CLASS_KEY} is reserved for the built-in classifier; choose another"
            )
        if self.metric_key is not None and not KEY_PATTERN.fullmatch(self.metric_key):
            raise ValueError(
                "metric_key must be a slug: lower-case letters, digits, _ and -, such as refund_topic"
            )
        if self.taxonomy_source == "inline" and not self.labels:
            raise ValueError("an inline classifier needs labels: a list of {name, definition}")
        if first_repeat(label.name for label in self.labels or []) is not None:
            raise ValueError("two labels have the same name; give each its own")
        return self


class NewJudge(BaseModel):
    name: str
    type: Literal["classifier"] = "classifier"
    scope: str = "trace"
    level: str = "project"
    definition: JudgeDefinition

    def as_definition(self) -> Definition:
        asked = self.definition
        inline = asked.taxonomy_source == "inline"
        return Definition.parse(
            {
                "key": asked.metric_key or key_from(self.name),
                "name": self.name,
                "prompt": _PROMPTS[asked.taxonomy_source],
                "options": {label.name: label.definition for label in asked.labels or [] if inline},
                "taxonomy": not inline,
                "allow_no_match": inline,
                "engine": asked.engine or "auto",
                "evidence": asked.required_data or None,
            }
        )


class Judge(NewJudge):
    id: str = Field(description="The classifier's key.")
    version: int
    warnings: list[str]


class JudgeTest(NewJudge):
    name: str = "Test"
    connection_id: str | None = Field(default=None, description="A connection's name. Default: the default.")
    dataset: str | None = None
    limit: int = Field(default=5, ge=1, le=MAX_TRIED, description="How many of the newest traces.")


class TestedTrace(Model):
    trace_id: str
    choice: str | None
    confidence: float | None
    probabilities: dict[str, float]
    model: str | None
    outcome: Outcome
    error: str | None
    turns_omitted: int
    turns_cut: int


class JudgeTestResults(Model):
    results: list[TestedTrace]


@router.post("/api/judges", status_code=201)
def create_judge(judge: NewJudge, caller: CurrentCaller) -> Judge:
    """Create a classifier with a default prompt. It runs on the default connection's model."""
    definition = judge.as_definition()
    try:
        saved = save_classifier(caller, definition, must_be_new=True)
    except ConflictError:
        raise InputError(
            f"definition: metric_key {definition.key} is already taken; choose another"
        ) from None
    echoed = judge.model_dump() | {
        "definition": judge.definition.model_dump() | {"metric_key": definition.key}
    }
    return Judge(**echoed, id=definition.key, version=saved.version, warnings=saved.warnings)


@router.post("/api/judges/test-run")
def test_judge(test: JudgeTest, caller: CurrentCaller) -> JudgeTestResults:
    """Try a classifier on the newest traces. It stores no answer."""
    definition = test.as_definition()
    refuse_known_keys(definition)
    tried = try_classifier(
        caller, definition, limit=test.limit, dataset=test.dataset, connection=test.connection_id
    )
    shown = TestedTrace.model_fields
    return JudgeTestResults(results=[TestedTrace(**{name: one.row[name] for name in shown}) for one in tried])
