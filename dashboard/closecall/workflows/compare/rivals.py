"""Which classifier another is compared with when the user names none."""

from closecall.model.catalog import Version
from closecall.model.definitions import ISSUE_CLASS_KEY
from closecall.store.classifiers.catalog import default_versions
from closecall.workflows.builtin.plan import SUFFIX


def are_related(a: Version, b: Version) -> bool:
    return a.question == b.question or not set(a.labels).isdisjoint(b.labels)


def natural_rival(a: Version, others: list[Version]) -> Version:
    def closeness(other: Version) -> tuple[bool, bool, bool, int]:
        same_question = other.question == a.question
        return (
            other.key == a.key + SUFFIX or a.key == other.key + SUFFIX,
            same_question and other.key == ISSUE_CLASS_KEY,
            same_question,
            len(set(a.labels) & set(other.labels)),
        )

    return max(default_versions(others), key=closeness)
