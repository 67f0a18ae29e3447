"""Warnings about labels that were stored as written, but look like a slip."""

import re
import unicodedata
from collections import defaultdict

from closecall.store.classifiers.labels import question_labels
from closecall.store.engine.sql import Sql

_MOST_PAIRS = 5


def label_notes(sql: Sql, had_labels: bool, classifiers: list[str]) -> list[str]:
    asked = "SELECT DISTINCT question FROM classifiers WHERE list_contains($keys::TEXT[], key)"
    questions = sql.column(
        asked + (" UNION SELECT question FROM label_map" if had_labels else ""), keys=classifiers
    )
    notes = []
    for question in sorted(questions):
        spellings = defaultdict(list)
        for name in question_labels(sql, question):
            spellings[_folded(name)].append(name)
        for one, other, *_ in [names for names in spellings.values() if len(names) > 1][:_MOST_PAIRS]:
            show = ascii if unicodedata.normalize("NFC", one) == unicodedata.normalize("NFC", other) else repr
            notes.append(
                f"{show(one)} and {show(other)} look alike but count as two labels. "
                "If they are one, merge them with `closecall relabel`."
            )
    return notes + (_unmatched_gold(sql) if had_labels else [])


def _folded(name: str) -> str:
    text = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)|\.0?$", "", text)


def _unmatched_gold(sql: Sql) -> list[str]:
    keys = sql.column(
        """
        WITH offered AS (
            SELECT key, question, unnest(label_ids) AS id FROM versions JOIN classifiers ON key = classifier
        )
        SELECT key
        FROM offered JOIN current_labels own USING (id)
        JOIN label_map ON label_map.question = offered.question JOIN current_labels given ON given.id = label_id
        GROUP BY key HAVING NOT bool_or(own.current_id = given.current_id) ORDER BY key
        """
    )
    return [
        f"None of these gold labels is one that {key} has given, so its answers will count as wrong. "
        "Check the column and the spelling."
        for key in keys
    ]
