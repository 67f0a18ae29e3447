-- Options that a definition or the taxonomy gained. Gold labels given before `since` could not name them.
CREATE TABLE new_options (
    question TEXT NOT NULL,
    label INTEGER NOT NULL,
    since TIMESTAMP NOT NULL,
    takes_from INTEGER[]            -- The labels that its traces used to get. Null means any.
);

INSERT INTO new_options
WITH listed AS (
    SELECT question, unnest(label_ids) AS id, v.created_at, v.definition IS NOT NULL AS is_defined, labels_inferred
    FROM versions v JOIN classifiers ON key = classifier WHERE kind = 'choice'
),
gained AS (
    SELECT listed.question, current_id AS label, min(created_at) AS since
    FROM listed JOIN current_labels USING (id) GROUP BY ALL
    HAVING arg_min(is_defined AND NOT labels_inferred, created_at)
),
given AS (
    SELECT today.question, current_id AS label, min(created_at) AS first
    FROM (SELECT label AS id, created_at FROM imported_labels UNION ALL SELECT label, created_at FROM reviews)
    JOIN current_labels today USING (id) GROUP BY ALL
)
SELECT question, label, least(since, first), NULL FROM gained LEFT JOIN given USING (question, label)
WHERE since > (SELECT min(created_at) FROM listed WHERE is_defined AND listed.question = gained.question)
  AND least(since, first) > (SELECT min(first) FROM given earlier WHERE earlier.question = gained.question);

-- Each reviewer's latest label, whatever the case of their name. A settlement replaces every review before it, and
-- a label that could name a new option replaces those that could not. A skip or a bare note withdraws nothing.
CREATE OR REPLACE MACRO standing_reviews(only_blind) AS TABLE
WITH given AS (FROM kept_reviews WHERE source NOT IN ('skipped', 'note') AND (blind OR NOT only_blind)),
latest AS (
    SELECT trace, question, max(created_at) AS latest_at FROM given
    WHERE question IN (SELECT question FROM new_options) GROUP BY ALL
)
SELECT review.* REPLACE (today.current_id AS label)
FROM given review
ANTI JOIN given later ON later.trace = review.trace AND later.question = review.question
    AND (lower(later.reviewer) = lower(review.reviewer) OR later.source = 'settled')
    AND (later.created_at, later.id) > (review.created_at, review.id)
ANTI JOIN (FROM latest JOIN new_options USING (question) WHERE since <= latest_at) gained
    ON gained.trace = review.trace AND gained.question = review.question AND review.created_at < gained.since
    AND (gained.takes_from IS NULL OR list_contains(gained.takes_from, review.label))
JOIN current_labels today ON today.id = review.label;

-- A settlement stands, or else a strict majority. A later review that differs from a settlement contests it.
CREATE OR REPLACE MACRO reviewed_labels(only_blind) AS TABLE
WITH by_label AS (
    SELECT trace, question, label, count(*) AS votes, bool_or(source = 'settled') AS settled,
           if(settled, 2147483647, votes) AS weight,
           min(created_at) AS given_at, arg_min(reviewer, created_at) AS reviewer, max(sample) AS sample,
           bool_and(picked) AS picked
    FROM standing_reviews(only_blind) GROUP BY trace, question, label
)
SELECT trace, question, arg_max(label, weight) AS label,
       bool_or(settled) OR 2 * max(votes) > sum(votes) AS agreed, bool_or(settled) AND count(*) > 1 AS contested,
       arg_max(given_at, weight) AS given_at, arg_max(reviewer, weight) AS reviewer,
       max(sample) AS sample, bool_and(picked) AS picked
FROM by_label GROUP BY trace, question;

CREATE OR REPLACE VIEW disputes AS
SELECT trace, question, max(given_at) AS given_at, max(sample) AS sample
FROM (FROM reviewed_labels(false) UNION ALL FROM reviewed_labels(true)) WHERE contested OR NOT agreed
GROUP BY ALL;

-- What an estimate may read where the order reaches it. A label given with a model's answer in view has no vote.
-- A null label is a hole: the blind labels are tied, or the trace was skipped.
CREATE OR REPLACE VIEW blind_labels AS
WITH reviewed AS MATERIALIZED (
    SELECT * EXCLUDE (agreed, contested) REPLACE (if(agreed, label, NULL) AS label) FROM reviewed_labels(true)
)
FROM reviewed
UNION ALL BY NAME FROM standing_imports ANTI JOIN reviewed USING (trace, question)
UNION ALL BY NAME
SELECT trace, question, min(created_at) AS given_at, max(sample) AS sample
FROM kept_reviews ANTI JOIN reviewed USING (trace, question) ANTI JOIN standing_imports USING (trace, question)
WHERE source = 'skipped' AND blind GROUP BY ALL;
