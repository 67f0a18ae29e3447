-- Each result carries its trace's dataset and time, since a join to `traces` for them was most of the
-- work of every trend and of the newest-first list. Whatever rewrites a trace calls `replace_traces`.
ALTER TABLE results ADD COLUMN trace_dataset TEXT;
ALTER TABLE results ADD COLUMN trace_time TIMESTAMP;    -- When it was stored, if it has no time of its own.
ALTER TABLE results ADD COLUMN trace_is_timed BOOLEAN;  -- It has one.

CREATE VIEW trace_copies AS
SELECT key AS trace, dataset AS trace_dataset, coalesce(timestamp, added_at) AS trace_time,
       timestamp IS NOT NULL AS trace_is_timed
FROM traces;

UPDATE results SET trace_dataset = t.trace_dataset, trace_time = t.trace_time, trace_is_timed = t.trace_is_timed
FROM trace_copies t WHERE t.trace = results.trace;
