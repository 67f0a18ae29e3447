"""What all our types share: strict fields, UTC times and readable validation messages."""

from collections.abc import Callable
from datetime import UTC, datetime
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from closecall.model.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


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

    def but(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)

    @classmethod
    def parse(cls, data: Any, is_json: bool = False) -> Self:
        """Validate something that a user wrote."""
        try:
            return cls.model_validate_json(data) if is_json else cls.model_validate(data)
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


Rows = list[dict[str, Any]]

_MOST_ROWS = 12


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


class Displayed(Model):
    def _sentence(self) -> str:
        return str(vars(self)["summary"])

    def _rows(self) -> Rows:
        raise NotImplementedError

    def _fields(self, *names: str) -> Rows:
        return [{name: getattr(self, name) for name in names}]

    def to_frame(self) -> "pd.DataFrame":
        """The table that a notebook shows, with all its rows."""
        import pandas as pd

        return pd.DataFrame(self._rows())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._sentence()}>"

    def __str__(self) -> str:
        return self._sentence()

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        table = frame.head(_MOST_ROWS).map(_cell).to_html(index=False, border=0) if len(frame) else ""
        rest = f"<p>The first {_MOST_ROWS} of {len(frame):,} rows. <code>to_frame()</code> has them all.</p>"
        # These classes keep Jupyter from reading the text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._sentence())}</p>'
            f"{table}{rest if len(frame) > _MOST_ROWS else ''}</div>"
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(repr(self))


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_cell, value))
    if value is None or value != value:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
