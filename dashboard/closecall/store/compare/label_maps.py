"""Label maps: which labels count as the same when two classifiers are compared."""

import difflib
from collections.abc import Mapping

from closecall.model.classifiers import Version
from closecall.model.errors import InputError
from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.sql import Sql, cached_read, writes

_THIS_PAIR = (
    "first_classifier = least($a::TEXT, $b::TEXT) AND second_classifier = greatest($a::TEXT, $b::TEXT)"
)


@cached_read
def label_map(sql: Sql, a: Version, b: Version) -> dict[str, str]:
    """Return each mapped label with the label that it is read as, by today's names."""
    rows = sql.rows(
        f"""
        SELECT source.name, target.name FROM label_maps
        JOIN current_labels source ON source.id = label
        JOIN current_labels target ON target.id = read_as
        WHERE {_THIS_PAIR} AND source.name != target.name ORDER BY ALL
        """,
        a=a.key,
        b=b.key,
    )
    return dict(rows)


@writes
def save_label_map(sql: Sql, a: Version, b: Version, mapping: dict[str, str]) -> None:
    """Replace the label map of these two classifiers. An empty map removes it."""
    checked = checked_label_map(sql, a, b, mapping)
    ids = dict(
        sql.rows(
            "SELECT name, min(current_id) FROM current_labels WHERE question IN ($a, $b) GROUP BY name",
            a=a.question,
            b=b.question,
        )
    )
    sql.run(f"DELETE FROM label_maps WHERE {_THIS_PAIR}", a=a.key, b=b.key)
    sql.run(
        "INSERT INTO label_maps SELECT $first, $second, unnest($sources::INTEGER[]), unnest($targets::INTEGER[])",
        first=min(a.key, b.key),
        second=max(a.key, b.key),
        sources=[ids[source] for source in checked],
        targets=[ids[target] for target in checked.values()],
    )


def checked_label_map(sql: Sql, a: Version, b: Version, mapping: Mapping[str, str]) -> dict[str, str]:
    known = {*question_labels(sql, a.question), *question_labels(sql, b.question)}
    for name in (*mapping, *mapping.values()):
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f'Did you mean "{close[0]}"?' if close else "Give it exactly as the results do."
            raise InputError(f'Neither {a.key} nor {b.key} has a label called "{name}". {hint}')
    checked = {source: target for source, target in sorted(mapping.items()) if source != target}
    for source, target in checked.items():
        if target in checked:
            raise InputError(
                f'"{source}" is mapped to "{target}", which is itself mapped to "{checked[target]}". '
                "Map each label straight to the one that it should be read as."
            )
    return checked
