-- A deleted trace's key is never given again, since a run or an open page may still hold it.
CREATE TABLE deleted_keys (highest BIGINT NOT NULL);

CREATE MACRO last_trace_key() AS
greatest(0, (SELECT max(key) FROM traces), (SELECT max(highest) FROM deleted_keys));
