-- Keys are not here: a connection names an environment variable, or has one in the secrets file.
CREATE TABLE connections (
    name TEXT NOT NULL,             -- Unique.
    url TEXT NOT NULL,
    model TEXT NOT NULL,
    key_env TEXT,
    engine TEXT NOT NULL,
    is_default BOOLEAN NOT NULL,
    requests_per_minute INTEGER,
    input_price DOUBLE,             -- US dollars for a million tokens.
    output_price DOUBLE,
    created_at TIMESTAMP NOT NULL
);
