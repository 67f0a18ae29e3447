CREATE SEQUENCE alert_ids;

CREATE TABLE alert_rules (
    id INTEGER PRIMARY KEY DEFAULT nextval('alert_ids'),
    rule TEXT NOT NULL,             -- JSON.
    secret TEXT,                    -- The webhook's name in the secrets file, never its URL.
    dashboard_url TEXT,
    created_at TIMESTAMP NOT NULL
);

-- A rule's latest row says whether it is firing. The rows are also the queue of messages to send.
CREATE TABLE alert_events (
    id INTEGER NOT NULL DEFAULT nextval('ids'),
    rule INTEGER NOT NULL,
    firing BOOLEAN NOT NULL,
    ref TEXT NOT NULL,
    value DOUBLE NOT NULL,
    results BIGINT NOT NULL,
    created_at TIMESTAMP NOT NULL,
    delivery TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    failure TEXT,
    next_attempt_at TIMESTAMP NOT NULL
);
