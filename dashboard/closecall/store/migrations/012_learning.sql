-- What a learned or trained version learned, apart from `versions`, which every page reads. It holds no trace's text.
CREATE TABLE learned_models (
    digest TEXT NOT NULL,
    question TEXT NOT NULL,
    model TEXT,                     -- JSON. Null once no version uses it. The row stays, since it counts as a try.
    labels INTEGER NOT NULL,        -- How many gold labels the question had.
    created_at TIMESTAMP NOT NULL
);

-- The built-in engine's vectors of the traces that `improve` has read, so that learning again is quick.
CREATE TABLE trace_vectors (trace BIGINT NOT NULL, text_hash BIGINT NOT NULL, evidence TEXT NOT NULL, vector BLOB NOT NULL);
