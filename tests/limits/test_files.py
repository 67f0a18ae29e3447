"""Files past each limit, at its real size, given to a command whose memory and processor time are capped."""

import gzip
import io
import json
import resource
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from closecall.model import limits
from closecall.store.data.traces import list_datasets
from support import children

MB = 2**20
# More than any refusal needs, and less than accepting the file would.
CAPS = {resource.RLIMIT_DATA: 1024 * MB, resource.RLIMIT_CPU: 40, resource.RLIMIT_CORE: 0}
DEEP = "[" * 100_000 + "]" * 100_000
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def packed(head, filler, size):
    """Gzip that unpacks to over `size` bytes. Members may be joined, so it is quick to make."""
    return gzip.compress(head) + gzip.compress(filler * (MB // len(filler))) * (size // MB + 18)


def workbook(edit=lambda sheet: sheet, claimed_size=None):
    book, saved, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["id", "text"], ["1", "Hello"]):
        book.active.append(row)
    book.save(saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            target.writestr(name, edit(source.read(name)) if "worksheets/" in name else source.read(name))
        if claimed_size:  # zipfile never unpacks more than a part claims to hold.
            target.getinfo("xl/worksheets/sheet1.xml").file_size = claimed_size
    return edited.getvalue()


def repetitive_parquet():
    saved = io.BytesIO()
    texts = pa.DictionaryArray.from_arrays([0] * (limits.MAX_FILE_BYTES // MB + 1), ["x" * MB])
    pq.write_table(pa.table({"text": texts}), saved)
    return saved.getvalue()


def conversation(messages):
    return json.dumps({"id": "1", "messages": [{"role": "user", "content": "Hello"}] * messages})


def suite(**case):
    judge = {"name": "topic", "prompt": "Which?", "options": ["a", "b"], "expect": "a"}
    return json.dumps({"name": "s", "cases": [{"name": "c", "answer": "a", "classifiers": [judge]} | case]})


def nested_cell(depth):
    return 'id,text,metadata\n1,Hello,"' + '{""a"":' * depth + "1" + "}" * depth + '"\n'


REFUSED = {
    "line.jsonl": (lambda: packed(b'{"id": "1"}\n{"input": "', b"a", limits.MAX_RECORD_BYTES), "over 256 MB"),
    "object.json": (lambda: packed(b'[{"input": "', b"a", limits.MAX_RECORD_BYTES), "over 256 MB"),
    "row.csv": (lambda: packed(b"id,text\n1", b",a", limits.MAX_ROW_BYTES), "over 32 MB"),
    "just_over.csv": (lambda: f"id,text,output\n1,{'a' * 17 * MB},{'a' * 16 * MB}\n", "over 32 MB"),
    "accents.csv": (lambda: f"id,text,output\n1,{'é' * 9 * MB},{'é' * 8 * MB}\n", "over 32 MB"),
    "lines.csv": (
        lambda: "id,text,output\n1" + (',"' + ("a" * 1023 + "\n") * 17_000 + '"') * 2,
        "over 32 MB",
    ),
    "quote.csv": (lambda: packed(b'id,text\n1,"', b"a" * 999 + b"\n", limits.MAX_ROW_BYTES), "never closed"),
    "large.xlsx": (lambda: workbook(claimed_size=limits.MAX_WORKBOOK_BYTES), "unpacks to over 512 MB"),
    "far.xlsx": (
        lambda: workbook(lambda sheet: sheet.replace(b'r="2"', b'r="2000000000"')),
        "save it as CSV",
    ),
    "repetitive.parquet": (repetitive_parquet, "unpacks to over 20 GB"),
    "wide.jsonl": (lambda: json.dumps(dict.fromkeys(range(100_000), 1)), "over 2,000 columns"),
    "deep.jsonl": (lambda: f'{{"id": "1", "metadata": {DEEP}}}\n' * 2, "over 100 levels"),
    "deep.csv": (lambda: nested_cell(limits.MAX_NESTING + 1), "over 100 levels"),
    "messages.jsonl": (lambda: conversation(limits.MAX_MESSAGES + 1), "more than 10,000 messages"),
    "label.csv": (lambda: "id,choice\n1," + "a" * (limits.MAX_LABEL_LENGTH + 1), "over 500 characters"),
    "labels.csv": (lambda: "id,choice\n" + "".join(f"{n},l{n}\n" for n in range(20_000)), "limit is 255"),
    "large.yaml": (lambda: "prompt: " + "a" * 5 * MB, "over 5 MB"),
    "many.yaml": (lambda: "options: [" + "a," * 2 * MB + "]", "over 500,000 values"),
    "deep.yaml": (lambda: f"prompt: {DEEP}", "nested more than 100"),
    "aliases.yaml": (lambda: ALIASES, "aliases written out"),
    "aliases.suite": (lambda: ALIASES, "aliases written out"),
    "variables.suite": (lambda: suite(prompt="{{v}}" * 20_000, variables={"v": "a" * MB}), "over 5,000,000"),
}


@pytest.fixture
def refusal(child, db, project_store):
    def run(file, caps=CAPS):
        command = {".yaml": "add", ".suite": "check"}.get(file.suffix, "import")
        process = child(children.limited, caps, children.command, command, file)
        assert process.wait() == 2, process.log[-2000:]
        assert "Traceback" not in process.log
        assert len(process.log) < 2000
        assert not db.exists() or list_datasets(project_store) == []
        return process.log

    return run


@pytest.mark.parametrize("name", REFUSED)
def test_past_a_limit_a_file_is_refused_clearly(name, refusal, tmp_path):
    make, words = REFUSED[name]
    content = make()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert words in refusal(tmp_path / name)


def test_running_out_of_memory_before_a_limit_is_explained(refusal, tmp_path):
    (tmp_path / "object.json").write_bytes(REFUSED["object.json"][0]())
    assert "out of memory" in refusal(tmp_path / "object.json", CAPS | {resource.RLIMIT_DATA: 400 * MB})


def test_a_huge_file_is_refused_unread(refusal, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)  # Sparse, so it takes no room.
    assert "over 20 GB" in refusal(tmp_path / "huge.csv")


def test_gzip_that_unpacks_too_far_is_refused_before_it_fills_the_disk(refusal, tmp_path):
    (tmp_path / "bomb.csv").write_bytes(packed(b"id,text\n", b"a,b\n", 3 * limits.MAX_UNPACKED_BYTES))
    assert "unpacks to over 4 GB" in refusal(tmp_path / "bomb.csv", CAPS | {resource.RLIMIT_FSIZE: 300 * MB})


def test_what_is_at_a_limit_goes_in_and_comes_out_again(store, closecall, tmp_path):
    label = "a" * limits.MAX_LABEL_LENGTH
    files = {
        "long.jsonl": conversation(limits.MAX_MESSAGES),
        "deep.csv": nested_cell(limits.MAX_NESTING),
        "label.csv": f"id,choice\n{'1' * limits.MAX_ID_LENGTH},{label}",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        closecall("import", tmp_path / name, "--dataset", name)
    long, deep = closecall("traces", "--format", "jsonl").rows
    assert len(long["messages"]) == limits.MAX_MESSAGES
    assert json.dumps(deep["metadata"]).count("{") == limits.MAX_NESTING
    assert closecall("results", "--format", "jsonl").rows[0]["choice"] == label
