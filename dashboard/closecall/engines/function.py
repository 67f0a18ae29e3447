"""A classifier that is a Python function of the trace, for what can be counted instead of judged."""

import hashlib
import importlib.util
import time
from pathlib import Path
from typing import Any

from closecall.engines.user_code import called, described, imported, scrubbed
from closecall.model.definitions import Definition, listed
from closecall.model.errors import InputError
from closecall.model.results import Answer
from closecall.model.traces import Trace


def digest_of(reference: str) -> str:
    """Of the function's own file, whatever its line ends."""
    source = reference.rpartition(":")[0]
    try:
        spec = None if source.endswith(".py") else importlib.util.find_spec(source)
        code = Path((spec and spec.origin) or source).read_bytes()
    except Exception as error:  # Finding a module imports its package.
        raise InputError(f"function: {source} cannot be read. {described(error)}") from None
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:12]


class FunctionClassifier:
    def __init__(self, definition: Definition) -> None:
        assert definition.function
        self._definition = definition
        self._function = imported(definition.function, Path.cwd(), afresh=True)

    def classify(self, trace: Trace) -> Answer:
        started = time.perf_counter()
        try:
            given = Trace(**trace.model_dump(include=set(Trace.model_fields)))  # A copy, which it may change.
            answer = _answer(self._definition, called(self._function, given))
        except (Exception, SystemExit) as error:
            answer = Answer(error=described(error))
        took = round((time.perf_counter() - started) * 1000, 3)
        return answer.but(model=self._definition.function_name, duration_ms=took, cost=0.0)


def _answer(definition: Definition, returned: Any) -> Answer:
    """Code is sure of what it says, so a label has a confidence of 1."""
    value = returned.item() if hasattr(returned, "item") else returned  # NumPy's numbers and truths.
    labels = list(definition.labels)
    if value is None and definition.allow_no_match:
        return Answer(skipped=True)
    if definition.kind != "choice" and isinstance(value, int | float) and 0 <= value <= 1:
        share = float(value)
        if definition.kind == "noul":
            sides = {"true": share, "false": 1 - share}
            return Answer(choice="true" if share >= 0.5 else "false", probabilities=sides)
        return Answer(choice=labels[int(share * (len(labels) - 1) + 0.5)], confidence=1, score=share)
    label = str(value).lower() if isinstance(value, bool) else str(value) if isinstance(value, int) else value
    if isinstance(label, str) and label in labels and (definition.kind == "choice" or isinstance(value, str)):
        sure = {name: float(name == label) for name in labels}
        return Answer(choice=label, confidence=None if definition.kind == "noul" else 1, probabilities=sure)
    wanted = {
        "choice": f"one of {listed(labels)}",
        "noul": "True, False or a number from 0 to 1; for labels, list them under options",
        "score": f"a number from 0 to 1, or one of {listed(labels)}",
    }
    return Answer(
        error=f"The function returned {scrubbed(repr(value))[:80]}. Return {wanted[definition.kind]}."
    )
