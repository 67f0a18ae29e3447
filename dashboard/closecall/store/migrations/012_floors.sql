-- Going back to an earlier definition makes that version the last saved again.
ALTER TABLE versions ADD COLUMN saved_at TIMESTAMP;

-- A floor is a record that never changes. The newest is in force, and its version is in production.
ALTER TABLE floors ADD COLUMN known_labels INTEGER[]; -- The version's labels when the floor was applied.
ALTER TABLE floors ADD COLUMN applied_by TEXT;
ALTER TABLE floors ADD COLUMN restored_from INTEGER;  -- The first record of this floor, which holds its proof.

-- A floor from a definition named no version, and governed whichever was newest.
UPDATE floors SET version = (
    SELECT max(number) FROM versions v
    WHERE v.classifier = floors.classifier
      AND (floors.id IN (SELECT id FROM current_floors) OR v.created_at <= floors.created_at + INTERVAL 1 SECOND)
) WHERE version IS NULL AND value IS NOT NULL;

UPDATE floors SET known_labels = label_ids FROM versions v
WHERE v.classifier = floors.classifier AND v.number = floors.version;

CREATE OR REPLACE VIEW current_floors AS
SELECT * FROM (SELECT * FROM floors QUALIFY id = max(id) OVER (PARTITION BY classifier))
WHERE value IS NOT NULL;

-- The labels that a floor was proven on. They outlive their traces, so that deleting old traffic changes no proof.
CREATE TABLE proof_labels (
    floor INTEGER NOT NULL,
    trace_key BIGINT NOT NULL,
    rank DOUBLE NOT NULL,
    choice INTEGER NOT NULL,
    answered_at TIMESTAMP NOT NULL, -- Tells the answer that was graded from one that has taken its place.
    is_first BOOLEAN NOT NULL,      -- No earlier trace has the same text.
    was_picked BOOLEAN NOT NULL,
    first_state TEXT NOT NULL,      -- 'right', 'wrong', or 'missing' where the label was skipped or in dispute.
    final_state TEXT                -- Its state when the trace was deleted.
);

-- Append-only: a floor's latest row is its status, apart from its breaks. A floor from an earlier format has no row
-- until `workflows/floors/upgrading.py` has worked one out, which takes statistics.
CREATE TABLE floor_statuses (
    id INTEGER NOT NULL DEFAULT nextval('ids'),
    floor INTEGER NOT NULL,
    status TEXT NOT NULL,
    created_at TIMESTAMP NOT NULL
);

-- The figures behind each floor's status. They change with every label, so they are kept apart from what
-- `decide` reads.
CREATE TABLE floor_assessments (floor INTEGER NOT NULL, assessment TEXT NOT NULL);

CREATE TABLE floor_breaks (
    id INTEGER NOT NULL DEFAULT nextval('ids'),
    floor INTEGER NOT NULL,
    question TEXT NOT NULL,
    label INTEGER,                  -- With floors by label, the one that it stops.
    details TEXT NOT NULL,          -- JSON: its reach, its counts, and where the traffic behind it began.
    labels STRUCT(trace BIGINT, wrong BOOLEAN, import_id INTEGER, picked BOOLEAN)[],
    created_at TIMESTAMP NOT NULL,
    withdrawn_at TIMESTAMP          -- When the labels behind it were taken back as a whole.
);

-- The scopes on which one classifier's answers were checked against another's.
CREATE TABLE agreement_checks (version INTEGER NOT NULL, referee INTEGER NOT NULL, bounds TEXT NOT NULL);

-- What `decide` answered, one row for each trace and each way of naming the classifier.
CREATE TABLE decisions (
    trace BIGINT NOT NULL,
    classifier TEXT NOT NULL,
    asked_as TEXT NOT NULL,         -- KEY, or KEY@2.
    dataset TEXT NOT NULL,
    floor INTEGER,
    reason TEXT,                    -- Null when the answer was accepted.
    reply TEXT NOT NULL,            -- JSON.
    created_at TIMESTAMP NOT NULL
);
