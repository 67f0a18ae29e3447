-- One command, upload, batch or pull that changed something.
CREATE TABLE imports (
    id INTEGER NOT NULL,
    account TEXT NOT NULL,          -- JSON: its files and options, and what it added and replaced.
    merged_labels INTEGER[] NOT NULL, -- Those that it found to be another's name.
    numbered_labels INTEGER[] NOT NULL, -- Those whose number it showed.
    created_at TIMESTAMP NOT NULL,
    undone_at TIMESTAMP
);

-- An import sets this variable for its transaction, so every row that it writes names it. Other rows have null.
ALTER TABLE traces ADD COLUMN import_id INTEGER DEFAULT getvariable('import_id')::INTEGER;
ALTER TABLE results ADD COLUMN import_id INTEGER DEFAULT getvariable('import_id')::INTEGER;
ALTER TABLE imported_labels ADD COLUMN import_id INTEGER DEFAULT getvariable('import_id')::INTEGER;
ALTER TABLE reviews ADD COLUMN import_id INTEGER DEFAULT getvariable('import_id')::INTEGER;
ALTER TABLE samples ADD COLUMN import_id INTEGER DEFAULT getvariable('import_id')::INTEGER;

-- Whole rows that an import took out, for its undo. A column that is added to a table is added here too.
CREATE TABLE replaced_traces AS SELECT *, 0 AS replaced_by, key AS trace, false AS other_text FROM traces LIMIT 0;
CREATE TABLE replaced_results AS SELECT *, 0 AS replaced_by FROM results LIMIT 0;
CREATE TABLE replaced_imported_labels AS SELECT *, 0 AS replaced_by FROM imported_labels LIMIT 0;
CREATE TABLE replaced_reviews AS SELECT *, 0 AS replaced_by FROM reviews LIMIT 0;
CREATE TABLE replaced_samples AS SELECT *, 0 AS replaced_by FROM samples LIMIT 0;
CREATE TABLE replaced_draw_traces AS SELECT *, 0 AS replaced_by FROM draw_traces LIMIT 0;

-- What `picked` was, on earlier labels, before an import said that they were or were not a random draw.
-- `review` is null for a row of `imported_labels`.
CREATE TABLE repicked_labels AS
SELECT trace, question, created_at, id AS review, picked, 0 AS replaced_by FROM reviews LIMIT 0;
