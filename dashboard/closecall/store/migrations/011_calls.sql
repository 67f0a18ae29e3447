-- Every request that a provider billed, or may have. Append-only, and free of anything from a trace.
CREATE TABLE calls (
    id UUID NOT NULL,
    purpose TEXT NOT NULL,
    run INTEGER,
    classifiers TEXT[] NOT NULL,
    connection TEXT NOT NULL,
    model TEXT NOT NULL,
    sent_at TIMESTAMP NOT NULL,
    state TEXT NOT NULL,            -- billed or unanswered.
    cost DOUBLE                     -- For an unanswered call, our estimate.
);

-- So that upgrading does not start a daily cap afresh.
INSERT INTO calls
SELECT uuid(), 'live', NULL, [v.classifier], '(before the ledger)', r.model, r.created_at, 'billed', r.cost
FROM results r JOIN versions v ON v.id = r.version
WHERE r.run = 0 AND r.model IS NOT NULL AND r.created_at >= current_date;

-- `runs.cost` stays for the runs that came before the ledger.
ALTER TABLE runs DROP COLUMN cancel_requested;
ALTER TABLE runs ADD COLUMN cancels INTEGER DEFAULT 0;  -- The first lets calls finish; the second leaves them.
ALTER TABLE runs ADD COLUMN waiting TEXT;
ALTER TABLE runs ADD COLUMN chosen BIGINT[];            -- The traces, if they were given and not filtered.

ALTER TABLE versions ADD COLUMN answerer TEXT;          -- JSON: the URL and model that it is bound to.
ALTER TABLE deployments ADD COLUMN connection TEXT;
ALTER TABLE connections ADD COLUMN api TEXT;            -- What a test found that its model answers on.
ALTER TABLE connections ADD COLUMN extra TEXT;          -- JSON: more fields for every request.
