"""The types that several actions take. They accept what people type, and the workflows parse it."""

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar

from pydantic import Field, SecretStr

from closecall.actions.registry import LOCAL, MAX_PAGE_SIZE
from closecall.model.base import Model

M = TypeVar("M", bound=Model)

# An alias is the field's name over HTTP.
Key = Annotated[str, Field(alias="classifier", description="A classifier's key, or KEY@2 for a version.")]
AnyKey = Annotated[str | None, Field(alias="classifier", description="KEY or KEY@2. Default: all.")]
Share = Annotated[float | str | None, Field(description="Such as 0.05 or 5%.")]
Moment = Annotated[str | datetime | None, Field(description="A date, an ISO time, or an age such as 7d.")]
Metadata = Annotated[
    Mapping[str, str] | list[str] | None, Field(description="Only traces with this metadata: FIELD=VALUE.")
]
ResolvedModel = Annotated[str | None, Field(description="Default: the model that answered last.")]
SliceField = Annotated[str | None, Field(description="A metadata field to split the figures by.")]
Secret = Annotated[SecretStr | str | None, Field(description="It is kept outside the database.")]
Yes = Annotated[bool, Field(description="Go ahead even though production uses it.")]
Id = Annotated[int, Field(ge=0, lt=2**31)]
Count = Annotated[int, Field(ge=1, le=10**6)]
PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)]
Cursor = Annotated[str | None, Field(pattern=r"^[0-9]{1,15}$", description="The last reply's `next_cursor`.")]

FilePath = str | os.PathLike[str]
LocalPath = Annotated[FilePath | None, LOCAL]
LocalName = Annotated[str | None, LOCAL]


class Scoped(TypedDict, total=False):
    """The options that say which traces an action is about. It takes them as `**scope: Unpack[Scoped]`."""

    dataset: str | None
    since: Moment
    until: Moment
    metadata: Metadata


def fill(shape: type[M], values: Mapping[str, Any], **others: Any) -> M:
    """Build a model from the values that share its fields' names. None leaves a field at its default."""
    known = {name: value for name, value in values.items() if name in shape.model_fields} | others
    return shape.parse({name: value for name, value in known.items() if value is not None})


def as_path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def revealed(secret: SecretStr | str | None) -> str | None:
    return secret.get_secret_value() if isinstance(secret, SecretStr) else secret
