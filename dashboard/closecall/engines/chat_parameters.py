"""The optional parameters of a chat request, given up one step at a time as a model refuses them."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

_MOST_ALTERNATIVES, _CAPPED_ALTERNATIVES = 20, 5
_DROPPABLE = {"temperature": "temperature", "response_format": "response_format|json_schema"}


@dataclass(frozen=True)
class Parameters:
    given: frozenset[str]  # By the connection, whose word stands.
    dropped: frozenset[str] = frozenset()
    alternatives: int = _MOST_ALTERNATIVES
    without_reasoning: bool = False

    def fields(self, schema: dict[str, Any], logprobs: bool) -> dict[str, Any]:
        # There is no cap on tokens: reasoning models spend a small one before they answer.
        shape = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}
        fields: dict[str, Any] = {"temperature": 0, "response_format": shape}
        if logprobs and "logprobs" not in self.dropped:
            fields |= {"logprobs": True, "top_logprobs": self.alternatives}
            fields |= {"reasoning_effort": "none"} if self.without_reasoning else {}
        return {name: value for name, value in fields.items() if name not in self.dropped}

    def after_refusal(self, refusal: str) -> Self:
        """The same, if the refusal names nothing that is left to give up. Logprobs go last: they are the confidence."""
        said = refusal.lower()
        if named := {name for name, words in _DROPPABLE.items() if re.search(words, said)} - self.dropped:
            return replace(self, dropped=self.dropped | named)
        if "logprobs" not in said and not (self.without_reasoning and re.search(r"reasoning|'none'", said)):
            return self
        if "top_logprobs" in said and self.alternatives > _CAPPED_ALTERNATIVES:
            return replace(self, alternatives=_CAPPED_ALTERNATIVES)
        if self.without_reasoning or "reasoning_effort" in self.given or "logprobs" in self.dropped:
            return replace(self, dropped=self.dropped | {"logprobs"}, without_reasoning=False)
        return replace(self, without_reasoning=True)

    @property
    def details(self) -> dict[str, Any]:
        """How the request differed from the usual one."""
        capped = self.alternatives < _MOST_ALTERNATIVES and "logprobs" not in self.dropped
        details = {
            "dropped": sorted(self.dropped),
            "top_logprobs": capped and self.alternatives,
            "reasoning_effort": self.without_reasoning and "none",
        }
        return {name: value for name, value in details.items() if value}
