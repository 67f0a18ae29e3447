-- An answer is picked when it was asked for because of another answer. It is then no fair draw, and no estimate reads it.
ALTER TABLE results ADD COLUMN is_picked BOOLEAN DEFAULT false;
ALTER TABLE replaced_results ADD COLUMN is_picked BOOLEAN DEFAULT false;
-- When a picked answer was given. Its `created_at` moves to the moment when it begins to count.
ALTER TABLE results ADD COLUMN asked_at TIMESTAMP;
ALTER TABLE replaced_results ADD COLUMN asked_at TIMESTAMP;

UPDATE results SET is_picked = true WHERE (version, trace) IN (
    WITH later_stages AS (
        SELECT chain.id AS chain, member.id AS version
        FROM (SELECT id, unnest((definition ->> '$.stages[*].ref')[2:]) AS ref FROM versions) chain
        JOIN versions member ON member.classifier || '@' || member.number = ref
    ),
    picked AS (
        SELECT version, trace, trace_dataset FROM results WHERE run IN (SELECT id FROM runs WHERE chosen IS NOT NULL)
        UNION
        SELECT r.version, r.trace, r.trace_dataset FROM results r JOIN later_stages USING (version)
        JOIN results own ON own.version = chain AND own.trace = r.trace AND own.run IS NOT DISTINCT FROM r.run
        WHERE r.import_id IS NULL AND abs(epoch(own.created_at - r.created_at)) < 60
    )
    -- Where a version has since answered a whole dataset, its answers there are typical.
    SELECT version, trace FROM picked
    WHERE (SELECT count(*) FROM traces WHERE dataset = picked.trace_dataset AND has_text) > (
        SELECT count(DISTINCT r.trace) FROM results r
        WHERE r.version = picked.version AND r.trace_dataset = picked.trace_dataset
    )
);
