"""The upload form's controls for how a file is read. One that a message names stands beside that message."""

from collections.abc import Callable

import streamlit as st

from closecall.model.base import shorten
from closecall.model.imports import FIELDS
from closecall.ui.data.draft import DATE_ORDERS, Draft

LEFT_OUT = "(none)"
_USUAL_FIELDS = ("id", "input", "choice", "confidence", "probabilities", "gold")
_TITLES = {"gold": "Gold label", "duration_ms": "Duration", "min_confidence": "Floor (minConfidence)"}
_PARTS = {"sheet": "Sheet", "rows": "List of rows"}
_TEXTS = {"score_range": ("Score range", "0:1"), "label_order": ("Label order", "bags,seats,refund")}
_READINGS = ("day_first", "encoding", *_TEXTS)
_ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1257": "Baltic",
    "mac-roman": "Mac, Western",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "big5": "Traditional Chinese",
    "cp949": "Korean",
}
_NO_HEADER = 0
_HEADER_LINES = range(1, 41)

CONTROLS = {name: f"fill in {title} above" for name, (title, _) in _TEXTS.items()}
CONTROLS |= {name: f"pick it under {title} above" for name, title in _PARTS.items()}
CONTROLS |= {
    "encoding": "pick another Encoding above",
    "header": "pick it under Header",
    "no_header": "pick No header under Header",
}
CONTROLS |= {"day_first": "pick Day first above", "month_first": "pick Month first above"}


def title_of(field: str) -> str:
    if field in ("classifier", "dataset", "question", "kind"):
        return f"{field.capitalize()} column"
    return _TITLES.get(field, field.replace("_", " ").capitalize())


def show_mapping(draft: Draft) -> None:
    readable = [at for at, seen in enumerate(draft.seen) if seen.columns]
    if not readable:
        return
    st.markdown("**Columns**", help="Each column or nested field is shown with its first value.")
    at = readable[0]
    if len(draft.seen) > 1:
        names = [shorten(seen.name, 60) for seen in draft.seen]
        at = st.selectbox(
            "Of the file",
            readable,
            next((place for place, one in enumerate(readable) if draft.seen[one].failed), 0),
            format_func=lambda one: (
                names[one] if names.count(names[one]) == 1 else f"{names[one]} ({one + 1})"
            ),
            key=draft.key("file"),
            help="Each file has its own mapping. Files with the same columns share one.",
        )
    if "header" in draft.seen[at].taken or draft.files[at].header or draft.files[at].no_header:
        _show_header(draft, at)
    in_use = draft.seen[at].mapping | draft.files[at].mapping
    first = [field for field in FIELDS if field in in_use or field in _USUAL_FIELDS]
    _show_fields(draft, at, first, in_use)
    with st.expander("Other fields"):
        _show_fields(draft, at, [field for field in FIELDS if field not in first], in_use)


def _show_header(draft: Draft, at: int) -> None:
    key, chosen, taken = draft.key(f"header_{at}"), draft.files[at], draft.seen[at].taken
    st.session_state[key] = _NO_HEADER if chosen.no_header else chosen.header or int(taken["header"])

    def choose() -> None:
        line = st.session_state[key]
        draft.change(at, header=line or None, no_header=not line)
        draft.files[at] = draft.files[at].model_copy(
            update={"mapping": {}}
        )  # Its columns have other names now.

    st.selectbox(
        "Header",
        sorted({_NO_HEADER, *_HEADER_LINES, st.session_state[key]}),
        format_func=lambda line: f"Line {line}" if line else "No header",
        key=key,
        on_change=choose,
    )


def _show_fields(draft: Draft, at: int, fields: list[str], in_use: dict[str, str]) -> None:
    examples = draft.seen[at].examples
    columns = list(dict.fromkeys([*examples, *draft.seen[at].columns]))

    def with_example(path: str) -> str:
        return f"{path} · {shorten(examples[path], 30)}" if examples.get(path) else path

    def choose(field: str, key: str) -> None:
        picked = st.session_state[key]
        column = ",".join(one for one in picked if "..." not in one) if isinstance(picked, list) else picked
        draft.change(
            at, mapping=draft.files[at].mapping | {field: "" if column in (None, LEFT_OUT) else column}
        )

    single = [field for field in fields if field != "probabilities"]
    for start in range(0, len(single), 2):
        for cell, field in zip(st.columns(2), single[start : start + 2], strict=False):
            key, current = draft.key(f"map_{at}_{field}"), in_use.get(field) or LEFT_OUT
            st.session_state[key] = current
            cell.selectbox(
                title_of(field),
                list(dict.fromkeys([LEFT_OUT, *columns, current])),
                format_func=with_example,
                key=key,
                help=FIELDS[field],
                accept_new_options=True,
                on_change=choose,
                args=(field, key),
            )
    if single != fields:
        key, text = draft.key(f"map_{at}_probabilities"), in_use.get("probabilities", "")
        is_whole = text in columns or "..." in text  # Many that were found are told as their first and last.
        several = [text] if is_whole else [name.strip() for name in text.split(",") if name]
        st.session_state[key] = several
        st.multiselect(
            title_of("probabilities"),
            list(dict.fromkeys([*columns, *several])),
            format_func=with_example,
            key=key,
            placeholder="One column, or one for each label",
            help=f"{FIELDS['probabilities']}. For many columns, type a pattern such as `score_*`.",
            accept_new_options=True,
            on_change=choose,
            args=("probabilities", key),
        )


def show_asked(draft: Draft) -> None:
    """The sheets or lists to choose from, and the options that a message has named."""
    controls: list[Callable[[], None]] = [
        *(_part(draft, at, name) for at, seen in enumerate(draft.seen) for name in seen.choices),
        *(_reading(draft, name) for name in _READINGS if name in draft.asked),
    ]
    _in_pairs(controls)


def show_unasked(draft: Draft) -> None:
    _in_pairs([_reading(draft, name) for name in _READINGS if name not in draft.asked])


def _in_pairs(controls: list[Callable[[], None]]) -> None:
    for start in range(0, len(controls), 2):
        for cell, control in zip(st.columns(2), controls[start : start + 2], strict=False):
            with cell:
                control()


def _part(draft: Draft, at: int, name: str) -> Callable[[], None]:
    key, seen = draft.key(f"{name}_{at}"), draft.seen[at]

    def show() -> None:
        st.session_state[key] = getattr(draft.files[at], name) or seen.taken.get(name)
        st.selectbox(
            _PARTS[name] + f" of file {at + 1}" * (len(draft.seen) > 1),
            seen.choices[name],
            key=key,
            placeholder="Choose one",
            on_change=lambda: draft.change(at, **{name: st.session_state[key]}),
        )

    return show


def _reading(draft: Draft, name: str) -> Callable[[], None]:
    def show() -> None:
        if name == "day_first":
            st.segmented_control(
                "Dates such as 01/02/2026", list(DATE_ORDERS), required=True, key=draft.key("dates")
            )
        elif name == "encoding":
            st.selectbox(
                "Encoding",
                _ENCODINGS,
                None,
                format_func=lambda code: f"{_ENCODINGS[code]} ({code})" if code in _ENCODINGS else code,
                key=draft.key(name),
                placeholder="Detect",
                accept_new_options=True,
            )
        else:
            st.text_input(_TEXTS[name][0], key=draft.key(name), placeholder=_TEXTS[name][1])

    st.session_state.setdefault(draft.key("dates"), "Detect")
    return show
