-- Keys are not here: a link names an environment variable, or has one in the secrets file.
CREATE TABLE links (
    name TEXT NOT NULL,             -- Unique.
    settings TEXT NOT NULL,         -- JSON.
    state TEXT NOT NULL             -- JSON: how far it has pulled, and how the last pull went.
);

-- The traces that a link's tool is known to have.
CREATE TABLE link_traces (link TEXT NOT NULL, trace BIGINT NOT NULL, spans TEXT[] NOT NULL);

-- What was last sent under each id.
CREATE TABLE link_pushes (link TEXT NOT NULL, id TEXT NOT NULL, digest TEXT NOT NULL);
