"""What all our types share: strict fields, UTC times and readable validation messages."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from closecall.model.errors import InputError


def as_utc(moment: datetime) -> datetime:
    """A time without a zone is taken to be UTC."""
    try:
        return moment.replace(tzinfo=UTC) if moment.tzinfo is None else moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


def now() -> datetime:
    return datetime.now(UTC)


UtcTime = Annotated[datetime, AfterValidator(as_utc)]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


def read_with(parse: Callable[[str], object]) -> BeforeValidator:
    """Lets a field take text as people type it. A refusal names the field."""

    def read(value: object) -> object:
        try:
            return parse(value) if isinstance(value, str) else value
        except InputError as error:
            raise ValueError(error.message) from None

    return BeforeValidator(read)


class Model(BaseModel):
    """Immutable, and refuses unknown fields so that a typo fails where it is made."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, defer_build=True)

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate something that a user wrote."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @classmethod
    def parse_json(cls, text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise InputError(explain(error)) from None


def explain(error: ValidationError) -> str:
    """One line per fault. Values are left out, since one might be a credential."""
    lines = []
    for fault in error.errors():
        place = ".".join(str(part) for part in fault["loc"])
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            problem = "not a known field; check its spelling or remove it"
        lines.append(f"{place}: {problem}" if place else problem)
    return "\n".join(lines)
