-- Spans received over OTLP, kept so that their trace can be rebuilt when another arrives.
CREATE TABLE spans (
    trace BIGINT NOT NULL,
    id TEXT NOT NULL,               -- Unique in its trace.
    is_root BOOLEAN NOT NULL,
    step TEXT NOT NULL,             -- JSON: what the span adds to the conversation.
    received_at TIMESTAMP NOT NULL
);

-- Traces that may still grow. Exporters send a batch every five seconds, and the root span last.
-- A root may never come, as when it belongs to another service, so the wait for it ends.
CREATE VIEW incomplete_traces AS
WITH recent AS (
    SELECT trace, max(received_at) AS last_span_at FROM spans
    WHERE received_at > make_timestamp(epoch_us(now())) - INTERVAL 10 MINUTE
    GROUP BY trace
)
SELECT trace FROM recent
WHERE last_span_at > make_timestamp(epoch_us(now())) - INTERVAL 10 SECOND
    OR trace NOT IN (SELECT trace FROM spans WHERE is_root AND trace IN (SELECT trace FROM recent));
