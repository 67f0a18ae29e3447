-- The application that passed a person's review on.
ALTER TABLE reviews ADD COLUMN via TEXT;
ALTER TABLE replaced_reviews ADD COLUMN via TEXT;

-- A review is taken back by its request id.
UPDATE reviews SET request_id = 'review-' || id WHERE request_id IS NULL AND import_id IS NULL AND source <> 'import';

-- Traces of a sample that are out with a person or a sheet. One that overlaps has two rows.
CREATE TABLE assignments (
    sample INTEGER NOT NULL,
    period INTEGER NOT NULL,        -- For a watch, the period's own sample. Otherwise the same as `sample`.
    question TEXT NOT NULL,
    trace BIGINT NOT NULL,
    holder TEXT NOT NULL,
    place INTEGER NOT NULL,
    created_at TIMESTAMP NOT NULL
);

-- Reviewers whose labels count nowhere for now, in lower case.
CREATE TABLE reviewers_aside (name TEXT NOT NULL);

-- Every review that was not undone.
CREATE VIEW given_reviews AS
SELECT review.* FROM reviews review
ANTI JOIN (SELECT trace, request_id FROM reviews WHERE source = 'undo') undone
    ON undone.trace = review.trace AND undone.request_id = review.request_id;

CREATE OR REPLACE VIEW kept_reviews AS
SELECT review.* FROM given_reviews review ANTI JOIN reviewers_aside ON name = lower(review.reviewer);
