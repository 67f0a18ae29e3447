CREATE SEQUENCE run_ids;

CREATE TABLE runs (
    id INTEGER NOT NULL DEFAULT nextval('run_ids'),
    request TEXT NOT NULL,          -- JSON.
    versions INTEGER[] NOT NULL,
    last_trace BIGINT NOT NULL,     -- The highest key that it set out to answer; a resume stops there too.
    live BOOLEAN NOT NULL,          -- A pass of live classification: its id is negative, and its row goes when it ends.
    lease TEXT NOT NULL,            -- Names the lock file that its process holds while it lives.
    status TEXT NOT NULL,
    cancel_requested BOOLEAN NOT NULL DEFAULT false,
    message TEXT,
    notes TEXT[] NOT NULL DEFAULT [],
    total BIGINT NOT NULL,
    answered BIGINT NOT NULL DEFAULT 0,
    errors BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE,
    created_at TIMESTAMP NOT NULL,
    finished_at TIMESTAMP
);

-- Answers that a run is about to pay for, so that no other run asks for them too.
CREATE TABLE run_claims (
    run INTEGER NOT NULL,
    version INTEGER NOT NULL,
    trace BIGINT NOT NULL,
    trial INTEGER NOT NULL
);

-- Classifiers that score new traces. Their results have run 0.
CREATE TABLE deployments (
    classifier TEXT NOT NULL,       -- Unique.
    sample_rate DOUBLE NOT NULL,
    daily_cap DOUBLE,
    dataset TEXT,
    paused BOOLEAN NOT NULL,
    problem TEXT,
    retry_at TIMESTAMP,
    deployed_at TIMESTAMP NOT NULL
);
