-- Times are UTC. Probabilities are DOUBLE, since FLOAT breaks inclusive limits.
-- The large tables have no index: writers take turns, and each checks for repeats with a join.

CREATE SEQUENCE ids;

CREATE TABLE traces (
    key BIGINT NOT NULL,
    dataset TEXT NOT NULL,
    id TEXT NOT NULL,               -- Unique in its dataset.
    timestamp TIMESTAMP,
    added_at TIMESTAMP NOT NULL,
    has_text BOOLEAN NOT NULL,      -- False while only results or labels mention the trace.
    input TEXT,
    output TEXT,
    messages TEXT,                  -- JSON.
    metadata TEXT,                  -- JSON.
    duration_ms DOUBLE,
    turns INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    tool_errors INTEGER NOT NULL,
    tools TEXT[]
);

-- A label keeps its id when it is renamed. A merged label points at the one that took its place.
CREATE TABLE labels (
    id INTEGER PRIMARY KEY DEFAULT nextval('ids'),
    question TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT,
    merged_into INTEGER             -- Always a label that is not itself merged.
);

CREATE VIEW current_labels AS
SELECT label.id, label.question, today.id AS current_id, today.name, today.description
FROM labels label JOIN labels today ON today.id = coalesce(label.merged_into, label.id);

CREATE TABLE classifiers (
    key TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    question TEXT NOT NULL,
    definition TEXT,                -- JSON, as last saved. Null for imported results.
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE versions (
    id INTEGER NOT NULL DEFAULT nextval('ids'),
    classifier TEXT NOT NULL,
    number INTEGER NOT NULL,
    definition TEXT,                -- JSON, as published. Null for imported results.
    fingerprint TEXT,
    model TEXT,
    label_ids INTEGER[] NOT NULL,   -- The order of results.probabilities. It only grows.
    labels_inferred BOOLEAN NOT NULL,
    details TEXT,                   -- JSON.
    created_at TIMESTAMP NOT NULL
);

-- One row for each version, trace and trial.
CREATE TABLE results (
    version INTEGER NOT NULL,
    trace BIGINT NOT NULL,
    trial INTEGER NOT NULL,
    choice INTEGER,                 -- A label id, as is `expected`.
    expected INTEGER,
    confidence DOUBLE,
    top_probability DOUBLE,         -- Of the chosen label.
    probabilities DOUBLE[],         -- Raw. A null or absent element was not reported.
    probability_source TEXT,
    score DOUBLE,
    min_confidence DOUBLE,
    outcome TEXT NOT NULL,
    reason TEXT,
    error TEXT,
    model TEXT,
    duration_ms DOUBLE,
    cost DOUBLE,
    input_tokens INTEGER,
    output_tokens INTEGER,
    turns_omitted INTEGER NOT NULL,
    turns_cut INTEGER NOT NULL,
    details TEXT,                   -- JSON.
    run INTEGER,
    created_at TIMESTAMP NOT NULL
);

-- Append-only: a classifier's latest row is in force, and a null value clears the floor.
CREATE TABLE floors (
    id INTEGER PRIMARY KEY DEFAULT nextval('ids'),
    classifier TEXT NOT NULL,
    value DOUBLE,
    source TEXT NOT NULL,
    version INTEGER,                -- The version's number.
    model TEXT,
    evidence TEXT,                  -- JSON.
    created_at TIMESTAMP NOT NULL
);

CREATE VIEW current_floors AS
SELECT * FROM (SELECT * FROM floors QUALIFY id = max(id) OVER (PARTITION BY classifier))
WHERE value IS NOT NULL;

-- One row that is not superseded for each trace and question.
CREATE TABLE imported_labels (
    trace BIGINT NOT NULL,
    question TEXT NOT NULL,         -- Empty while the label waits for a classifier.
    label INTEGER NOT NULL,
    representative BOOLEAN NOT NULL,
    superseded BOOLEAN NOT NULL,
    created_at TIMESTAMP NOT NULL
);

-- Append-only: a reviewer's latest row for a trace and question stands.
CREATE TABLE reviews (
    id INTEGER NOT NULL DEFAULT nextval('ids'),
    trace BIGINT NOT NULL,
    question TEXT NOT NULL,
    label INTEGER,                  -- Null withdraws the reviewer's label.
    reviewer TEXT NOT NULL,
    source TEXT NOT NULL,           -- The queue that it came from, or 'settled'.
    blind BOOLEAN NOT NULL,         -- The model's answer was hidden.
    representative BOOLEAN NOT NULL, -- Given blind, to a member of a random sample of all traffic.
    sample INTEGER,
    note TEXT,
    request_id TEXT,                -- Makes a retried save harmless.
    created_at TIMESTAMP NOT NULL
);

CREATE SEQUENCE sample_ids;

CREATE TABLE samples (
    id INTEGER PRIMARY KEY DEFAULT nextval('sample_ids'),
    question TEXT NOT NULL,
    dataset TEXT,
    version INTEGER NOT NULL,
    other_version INTEGER,          -- Set when it was drawn from two versions' disagreements.
    size INTEGER NOT NULL,
    population BIGINT NOT NULL,
    round INTEGER NOT NULL,         -- Each further round is tested at half the level.
    details TEXT,                   -- JSON.
    created_at TIMESTAMP NOT NULL
);

CREATE TABLE sample_members (sample INTEGER NOT NULL, position INTEGER NOT NULL, trace BIGINT NOT NULL);

-- A version is never graded on these.
CREATE TABLE training_traces (version INTEGER NOT NULL, trace BIGINT NOT NULL);
