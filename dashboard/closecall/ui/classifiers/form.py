"""The editor's fields. They start from, and give back, the fields of a definition that may be unfinished."""

from dataclasses import dataclass
from typing import Any, get_args

import streamlit as st

from closecall.importers.definitions.label_lists import lines_of, options_in
from closecall.model.definitions import (
    DEFAULT_TIMEOUT_MS,
    MAX_TIMEOUT_MS,
    NO_MATCH,
    NOUL_LABELS,
    Definition,
    Description,
    Evidence,
    Kind,
    key_from,
    listed,
)
from closecall.store.classifiers.labels import known_questions
from closecall.store.classifiers.taxonomy import list_modes
from closecall.ui.shared.pages import link
from closecall.ui.shared.session import store
from closecall.ui.shared.text import plain
from closecall.workflows.runs.connections import list_connections

Fields = dict[str, Any]

_TYPED_EARLIER = object()
_PROMPTS = {
    "choice": "Which desk should take this message?",
    "noul": "Did the agent promise something that it cannot deliver?",
    "score": "How fully was the request met?",
}
_ENGINES = {
    "auto": "Automatic",
    "decisions": "Decision model",
    "llm": "Chat model",
    "local": "Built in (topics only)",
}


@dataclass(frozen=True)
class Form:
    name: str  # Widgets keep what was typed for as long as this stays the same.
    start: Fields
    is_new: bool

    def keyed(self, field: str) -> dict[str, Any]:
        st.session_state.setdefault(f"drawn_{self.name}", set()).add(field)
        return {"key": f"{self.name}_{field}", "persist_state": "session"}

    def note_first_values(self) -> None:
        """Call it after drawing, so that `edits` can tell what the person has changed since."""
        first = st.session_state.setdefault(f"first_{self.name}", {})
        for field in st.session_state.get(f"drawn_{self.name}", ()):
            first.setdefault(field, st.session_state.get(f"{self.name}_{field}"))

    @property
    def edits(self) -> dict[str, Any]:
        """By widget."""
        first = st.session_state.get(f"first_{self.name}", {})
        now = {field: st.session_state.get(f"{self.name}_{field}", value) for field, value in first.items()}
        return {field: value for field, value in now.items() if value != first[field]}

    def take_over(self, edits: dict[str, Any]) -> None:
        """Start with what was typed into an earlier form, which then still counts as edited."""
        st.session_state[f"first_{self.name}"] = dict.fromkeys(edits, _TYPED_EARLIER)
        st.session_state.update({f"{self.name}_{field}": value for field, value in edits.items()})

    def describe(self, draft: Definition) -> None:
        """Put a draft's descriptions into the form, as though they had been typed. Call it before drawing."""
        typed = {side: Description.read(text).in_words for side, text in draft.criteria.items()}
        for field, text in (typed or {"options": lines_of(draft.options)}).items():
            st.session_state[f"{self.name}_{field}"] = text

    def question(self, kind: Kind) -> Fields:
        """What is asked. `options` is still the text that was typed; see `finished`."""
        left, right = st.columns(2)
        name = left.text_input(
            "Name", self.start.get("name") or "", placeholder="Such as Support desk", **self.keyed("name")
        )
        key = right.text_input(
            "Key",
            self.start.get("key") or "",
            placeholder=key_from(name) if name.strip() else "Made from the name",
            disabled=not self.is_new,
            help="Its name in commands, files and URLs. It cannot change later.",
            **self.keyed("key"),
        )
        prompt = st.text_area(
            "Prompt",
            self.start.get("prompt", ""),
            height=74,
            placeholder=_PROMPTS[kind],
            help="One question. The trace is sent separately, so do not paste it or a placeholder here.",
            **self.keyed("prompt"),
        )
        labels = {"choice": self._options, "noul": self._criteria, "score": self._levels}[kind]()
        return {"name": name, "key": key, "kind": kind, "prompt": prompt} | labels

    def passing(self, fields: Fields, labels: list[str]) -> Fields:
        left, middle, right = st.columns(3)
        expect = left.selectbox(
            "Expected label",
            labels,
            index=None,
            placeholder="None",
            help="What a good agent should get. With one, each result passes or fails.",
            **self._clearable("expect"),
        )
        with middle:
            title, note = "Minimum confidence", "An answer is accepted when its confidence is at least this."
            if fields["kind"] == "noul":
                title, note = (
                    "Minimum probability",
                    "A yes/no answer is accepted when its probability is at least this.",
                )
            floor = self._share(
                title, "min_confidence", f"{note} This is the floor. The Calibrate page can recommend one."
            )
        threshold = None
        if fields.get("reason") or "threshold" in self.start:
            with right:
                threshold = self._share(
                    "Passing score", "threshold", "A result passes at or above this score."
                )
        return {"expect": expect, "min_confidence": floor, "threshold": threshold}

    def running(self, fields: Fields) -> Fields:
        first, second = st.columns(2)
        with first:
            connection = self.connection()
        with second:
            model = self.model()
        first, second = st.columns(2)
        engine = first.selectbox(
            "Engine",
            list(_ENGINES),
            index=list(_ENGINES).index(self.start.get("engine", "auto")),
            format_func=_ENGINES.__getitem__,
            **self.keyed("engine"),
        )
        timeout = second.number_input(
            "Timeout (ms)",
            1,
            MAX_TIMEOUT_MS,
            self.start.get("timeout_ms", DEFAULT_TIMEOUT_MS),
            step=1000,
            **self.keyed("timeout_ms"),
        )
        first, second = st.columns(2)
        evidence = first.multiselect(
            "Evidence",
            get_args(Evidence),
            self.start.get("evidence"),
            placeholder="input, output" if fields.get("expect") is not None else "messages",
            help="What the model sees. Gold labels and expected answers are never sent.",
            **self.keyed("evidence"),
        )
        question = self.start.get("question")
        if self.is_new and not fields.get("taxonomy"):
            question = second.selectbox(
                "Shares gold labels with",
                known_questions(store()),
                index=None,
                accept_new_options=True,
                placeholder="No other",
                help="Classifiers that name the same question share reviews, and can be graded side by side.",
                **self.keyed("question"),
            )
        settings = {
            "engine": engine,
            "timeout_ms": timeout,
            "evidence": evidence or None,
            "question": question,
        }
        return {"connection": connection, "model": model} | settings

    def connection(self) -> str | None:
        start = self.start.get("connection")
        names = list(dict.fromkeys(filter(None, [*(one.name for one in list_connections(store())), start])))
        return st.selectbox(
            "Connection", names, index=None, placeholder="Default", **self._clearable("connection")
        )

    def model(self) -> str:
        start: str = self.start.get("model") or ""
        return (
            st.text_input("Model", start, placeholder="The connection's model", **self.keyed("model")) or ""
        )

    def finished(self, fields: Fields) -> Fields:
        if not isinstance(fields.get("options"), str):
            return fields
        return fields | {"options": options_in(fields["options"], self.start.get("options", {}))}

    def labels(self, fields: Fields) -> list[str]:
        if fields.get("taxonomy"):
            return [*(mode.name for mode in list_modes(store())), NO_MATCH]
        if fields["kind"] == "choice":
            return list(dict.fromkeys(option["name"] for option in self.finished(fields)["options"]))
        return list(dict.fromkeys(fields.get("levels", NOUL_LABELS)))

    def _options(self) -> Fields:
        on_taxonomy = bool(self.start.get("taxonomy"))
        if self.is_new:
            on_taxonomy = st.toggle(
                "Use the failure modes as its options", on_taxonomy, **self.keyed("taxonomy")
            )
        if on_taxonomy:
            show_modes()
            return {"taxonomy": True}
        text = st.text_area(
            "Options",
            lines_of(self.start.get("options", {})),
            height=170,
            placeholder="baggage: Lost, late or damaged bags\nseating: Choosing or changing a seat",
            help="2 to 255, one on each line, as `label: description`. Two columns from a spreadsheet work too. "
            "Under an option, add indented lines that start with `not for:` or `example:`. "
            "An option that you rename keeps its results and gold labels.",
            **self.keyed("options"),
        )
        skip = st.checkbox(
            "Skip a trace that fits none of them",
            bool(self.start.get("allow_no_match")),
            **self.keyed("allow_no_match"),
        )
        return {"options": text, "allow_no_match": skip}

    def _criteria(self) -> Fields:
        start = self.start.get("criteria", {})
        return {
            "criteria": {
                side: column.text_area(
                    f"The answer is {'yes' if side == 'true' else 'no'} ({side}) when",
                    start.get(side, ""),
                    **self.keyed(side),
                )
                for side, column in zip(NOUL_LABELS, st.columns(2), strict=True)
            }
        }

    def _levels(self) -> Fields:
        start = self.start.get("levels", [])
        written = "\n".join(" ".join(level.split()) for level in start)
        text = st.text_area(
            "Levels, worst first",
            written,
            height=140,
            placeholder="Not met\nPartly met\nFully met",
            help="3 to 5, one on each line. For two levels use Yes/no. More than five makes the model hedge.",
            **self.keyed("levels"),
        )
        return {
            "levels": start
            if text == written
            else [line.strip() for line in text.split("\n") if line.strip()]
        }

    def _share(self, label: str, field: str, note: str) -> float | None:
        return st.number_input(
            label, 0.0, 1.0, None, step=0.05, placeholder="None", help=note, **self._clearable(field)
        )

    def _clearable(self, field: str) -> dict[str, Any]:
        """A widget can be emptied only if its default is None, so its first value goes in through its state."""
        keyed = self.keyed(field)
        st.session_state.setdefault(keyed["key"], self.start.get(field))
        return keyed


def show_modes() -> None:
    names = listed(mode.name for mode in list_modes(store()))
    st.caption(
        f"Each run offers the failure modes as they are then. "
        f"Today: {plain(names)}; and {NO_MATCH} if nothing went wrong."
    )
    link("classifiers", "Edit the failure modes", {"tab": "failure_modes"}, ":material/edit:")
