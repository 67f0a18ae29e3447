-- The ids of erased traces, so that no pull or late span brings one back. Hashed, since an id can name a person.
CREATE TABLE erased_ids (
    digest TEXT NOT NULL
);
