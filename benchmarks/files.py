"""Getting rows in and out: the commands, each in a process of its own."""

from collections.abc import Iterator

from benchmarks.figures import Figure, Usage, closecall, python
from benchmarks.seeded import label_names
from benchmarks.workspace import MILLION, Workspace

_FORMS = {"jsonl": "JSONL", "csv": "CSV", "parquet": "Parquet"}
_BARE = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2]).close()"


def measure_imports(workspace: Workspace) -> Iterator[Figure]:
    rows = workspace.scaled(MILLION)
    for form, name in _FORMS.items():
        own, bare = _import_results(workspace, rows, form)
        work = f"Import 1M results, {name}"
        yield Figure(work, rows / own.seconds, "/s", bare=rows / bare.seconds, within=4)
        yield Figure("  peak memory", own.peak_mb, "MB", most=1_500, bare=bare.peak_mb)

    tenfold, bare = _import_results(workspace, 10 * rows, "parquet")
    yield Figure("Import 10M results, Parquet", tenfold.seconds, "s", bare=bare.seconds, within=6)
    yield Figure("  peak memory", tenfold.peak_mb, "MB", bare=bare.peak_mb)

    wide, bare = _import_results(workspace, workspace.scaled(200_000), "parquet", labels=255)
    yield Figure("Import 200,000 results with 255 labels, Parquet", wide.seconds, "s", bare=bare.seconds)
    yield Figure("  peak memory", wide.peak_mb, "MB", bare=bare.peak_mb)

    traces = workspace.scaled(200_000)
    file = workspace.traces_file(traces)
    own = closecall("import", file, "--db", workspace.empty())
    columns = "{id: 'TEXT', timestamp: 'TIMESTAMP', input: 'TEXT', output: 'TEXT', metadata: 'JSON'}"
    bare = _bare_load(workspace, f"FROM read_json('{file}', columns = {columns})")
    work = "Import 200,000 traces of 1 KB, JSONL"
    yield Figure(work, traces / own.seconds, "/s", least=10_000, bare=traces / bare.seconds)
    yield Figure("  peak memory", own.peak_mb, "MB", bare=bare.peak_mb)


def measure_exports(workspace: Workspace) -> Iterator[Figure]:
    project, rows = workspace.project("1M"), workspace.scaled(500_000)
    query = f"""
        SELECT t.id, t.dataset, t.timestamp, t.input, t.output, t.metadata, r.* EXCLUDE (trace)
        FROM results r JOIN traces t ON key = trace
        WHERE version = (SELECT min(id) FROM versions) AND trace <= {rows} ORDER BY trace
    """
    for form, name in _FORMS.items():
        own = closecall("results", "topic", "--format", form, "--limit", rows, "--db", project)
        bare = python("-c", _BARE, project, f"COPY ({query}) TO '{workspace.empty()}.{form}'")
        work, within = f"Export 500,000 results, {name}", None if form == "parquet" else 3
        yield Figure(work, rows / own.seconds, "/s", bare=rows / bare.seconds, within=within)
        yield Figure("  peak memory", own.peak_mb, "MB", bare=bare.peak_mb)


def _import_results(workspace: Workspace, rows: int, form: str, labels: int = 8) -> tuple[Usage, Usage]:
    file, names = workspace.results_file(rows, form, labels), label_names(labels)
    own = closecall("import", file, "--classifier", "topic", "--db", workspace.empty())
    common = "trace_id: 'TEXT', choice: 'TEXT', confidence: 'DOUBLE'"
    flat = ", ".join(f"p_{name}: 'DOUBLE'" for name in names)
    nested = ", ".join(f"{name} DOUBLE" for name in names)
    source = {
        "csv": f"read_csv('{file}', header = true, columns = {{{common}, {flat}}})",
        "jsonl": f"read_json('{file}', columns = {{{common}, probabilities: 'STRUCT({nested})'}})",
        "parquet": f"read_parquet('{file}')",
    }[form]
    each = ", ".join(f"p_{name}" if form == "csv" else f"probabilities.{name}" for name in names)
    return own, _bare_load(workspace, f"SELECT trace_id, choice, confidence, [{each}] AS p FROM {source}")


def _bare_load(workspace: Workspace, query: str) -> Usage:
    return python("-c", _BARE, workspace.empty(), f"CREATE TABLE loaded AS {query}")
