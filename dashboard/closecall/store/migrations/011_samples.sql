-- One random order. MD5, since DuckDB's own hash may change between its versions. A mask, since `%` on
-- 128 bits takes 25 times as long.
CREATE MACRO place_of(id) AS (md5_number(id) & 4294967295::UHUGEINT)::UINTEGER;
CREATE MACRO text_hash_of(input, output, messages) AS
(md5_number(nullif(concat(input, output, messages), '')) & 9223372036854775807::UHUGEINT)::BIGINT;

ALTER TABLE traces ADD COLUMN place UINTEGER;
ALTER TABLE traces ADD COLUMN text_hash BIGINT;
ALTER TABLE results ADD COLUMN trace_place UINTEGER;
ALTER TABLE results ADD COLUMN trace_added TIMESTAMP;

CREATE OR REPLACE VIEW trace_copies AS
SELECT key AS trace, dataset AS trace_dataset, coalesce(timestamp, added_at) AS trace_time,
       timestamp IS NOT NULL AS trace_is_timed, place AS trace_place, added_at AS trace_added
FROM traces;

UPDATE traces SET place = place_of(id), text_hash = text_hash_of(input, output, messages);
UPDATE results SET trace_place = t.trace_place, trace_added = t.trace_added
FROM trace_copies t WHERE t.trace = results.trace;

-- A version is never graded on these, under any id or in any dataset.
CREATE TABLE learned_texts (version INTEGER NOT NULL, text_hash BIGINT NOT NULL);
INSERT INTO learned_texts
SELECT DISTINCT version, text_hash FROM training_traces JOIN traces ON key = trace WHERE text_hash IS NOT NULL;
DROP TABLE training_traces;

-- The user's word that the edit behind this version was not fitted to the labels given before it.
CREATE TABLE unfitted_versions (version INTEGER NOT NULL, created_at TIMESTAMP NOT NULL);

-- The pool of a draw that was not made in our order, and which of its traces were drawn.
CREATE TABLE draw_traces (sample INTEGER NOT NULL, trace BIGINT NOT NULL, drawn BOOLEAN NOT NULL);

-- Format 10's samples are such draws, from the traces that had an answer and no label. Those that follow one
-- another with no new results between share a pool, which is that of the first, their `head`.
CREATE TEMP TABLE old_samples AS
WITH sized AS (
    SELECT s.* REPLACE (count(*) AS size),
           (SELECT count(*) FROM results r
            WHERE r.version IN (s.version, s.other_version) AND r.created_at <= s.created_at) AS results_then,
           (SELECT mode(r.model) FROM results r JOIN sample_members USING (trace)
            WHERE sample = s.id AND r.version = s.version) AS model
    FROM samples s JOIN sample_members ON sample = s.id GROUP BY ALL
)
SELECT *, min(id) OVER same AS head, min(created_at) OVER same AS head_at
FROM sized WINDOW same AS (PARTITION BY version, other_version, dataset, model, results_then);

INSERT INTO draw_traces
SELECT sample, trace, bool_or(drawn) FROM (
    (
        SELECT s.id AS sample, r.trace, false AS drawn
        FROM old_samples s JOIN results r ON r.version IN (s.version, s.other_version)
        WHERE r.created_at <= s.head_at AND r.outcome <> 'error' AND r.trace_dataset = coalesce(s.dataset, r.trace_dataset)
          AND (s.other_version IS NOT NULL OR r.model IS NOT DISTINCT FROM s.model)
        GROUP BY s.id, s.other_version, r.trace HAVING count(DISTINCT r.version) = if(s.other_version IS NULL, 1, 2)
        EXCEPT
        SELECT s.id, given.trace, false
        FROM old_samples s JOIN (
            SELECT trace, question, created_at FROM imported_labels WHERE representative
            UNION ALL SELECT trace, question, created_at FROM kept_reviews WHERE representative
        ) given ON given.question = s.question AND given.created_at <= s.head_at
        EXCEPT
        SELECT s.id, trace, false
        FROM old_samples s JOIN old_samples earlier
            ON earlier.version = s.version AND earlier.other_version = s.other_version AND earlier.id < s.head
        JOIN sample_members ON sample = earlier.id
    )
    UNION ALL SELECT sample, trace, true FROM sample_members
) GROUP BY ALL;

DROP TABLE sample_members;
DROP TABLE samples;

CREATE TABLE samples (
    id INTEGER NOT NULL DEFAULT nextval('sample_ids'),
    question TEXT NOT NULL,
    version INTEGER,                -- Null for a question alone.
    other_version INTEGER,          -- Set when it asks only where two versions disagree.
    watch INTEGER,                  -- The sample that started this one for a period.
    plan TEXT NOT NULL,             -- JSON: what was fixed when it started.
    closed_at TIMESTAMP,
    created_at TIMESTAMP NOT NULL
);

INSERT INTO samples BY NAME
WITH shares AS (SELECT sample AS id, avg(drawn::INTEGER) AS share FROM draw_traces GROUP BY ALL)
SELECT id, question, version, other_version, created_at, json_object(
    'kind', 'sized', 'question', question, 'model', model, 'population', 0, 'size', size, 'through', share,
    'test', if(round = 1, 'exact', 'added'),
    'shared', other_version IS NULL AND head = min(id) OVER (PARTITION BY question, other_version IS NULL),
    'mapping', coalesce(details -> '$.label_map', '{}'::JSON),
    'bounds', json_object(
        'pool', id,
        'filters', [{'dataset': dataset}],
        'draws', list(json_array(id, share)) OVER (PARTITION BY head ORDER BY id)
    )
) AS plan
FROM old_samples JOIN shares USING (id) ORDER BY id;

DROP TABLE old_samples;

-- Whether a label is a fair draw now follows from the order. What remains is the user's word that it is not.
CREATE TABLE given_labels (
    trace BIGINT NOT NULL,
    question TEXT NOT NULL,         -- Empty while the label waits for a classifier.
    label INTEGER NOT NULL,
    picked BOOLEAN NOT NULL,        -- Someone chose which traces to label.
    superseded BOOLEAN NOT NULL,
    created_at TIMESTAMP NOT NULL
);
INSERT INTO given_labels SELECT trace, question, label, NOT representative, superseded, created_at FROM imported_labels;
DROP TABLE imported_labels;
ALTER TABLE given_labels RENAME TO imported_labels;

ALTER TABLE reviews DROP COLUMN representative;
ALTER TABLE reviews ADD COLUMN picked BOOLEAN DEFAULT false;
UPDATE reviews SET blind = true WHERE source = 'settled';

DROP VIEW representative_gold;
DROP VIEW blind_gold;
DROP VIEW conflicts;
DROP VIEW gold;
DROP MACRO TABLE resolved_labels;
DROP MACRO TABLE reviewed_labels;
DROP MACRO TABLE standing_reviews;

CREATE OR REPLACE VIEW kept_reviews AS
SELECT review.* FROM reviews review
ANTI JOIN (SELECT trace, request_id FROM reviews WHERE source = 'undo') undone
    ON undone.trace = review.trace AND undone.request_id = review.request_id;

-- Each reviewer's latest label, whatever the case of their name. A settlement replaces every review before it.
-- Time decides what is later, since an import may bring in old reviews. A skip withdraws nothing.
CREATE MACRO standing_reviews(only_blind) AS TABLE
WITH given AS (FROM kept_reviews WHERE source <> 'skipped' AND (blind OR NOT only_blind))
SELECT review.* REPLACE (today.current_id AS label)
FROM given review
ANTI JOIN given later ON later.trace = review.trace AND later.question = review.question
    AND (lower(later.reviewer) = lower(review.reviewer) OR later.source = 'settled')
    AND (later.created_at, later.id) > (review.created_at, review.id)
JOIN current_labels today ON today.id = review.label;

-- Among imported reviewers a strict majority stands. A review made here is never outvoted.
CREATE MACRO reviewed_labels(only_blind) AS TABLE
WITH by_label AS (
    SELECT trace, question, label, count(*) FILTER (source = 'import') AS votes, count(*) > votes AS given_here,
           min(created_at) AS given_at, arg_min(reviewer, created_at) AS reviewer, max(sample) AS sample,
           bool_and(picked) AS picked
    FROM standing_reviews(only_blind) GROUP BY trace, question, label
)
SELECT trace, question, arg_max(label, votes) AS label,
       count(*) = 1 OR (2 * max(votes) > sum(votes) AND coalesce(min(votes) FILTER (given_here) = max(votes), true))
           AS agreed,
       min(given_at) AS given_at, arg_min(reviewer, given_at) AS reviewer, max(sample) AS sample,
       bool_and(picked) AS picked
FROM by_label GROUP BY trace, question;

CREATE VIEW disputes AS
SELECT trace, question, max(given_at) AS given_at, max(sample) AS sample
FROM (FROM reviewed_labels(false) UNION ALL FROM reviewed_labels(true)) WHERE NOT agreed
GROUP BY ALL;

CREATE VIEW standing_imports AS
SELECT trace, imported.question, today.current_id AS label, picked, created_at AS given_at
FROM imported_labels imported JOIN current_labels today ON today.id = imported.label
WHERE NOT superseded;

-- The truth about a trace, however it was chosen. A review beats an import, and where reviewers differ there
-- is no label until it is settled.
CREATE VIEW gold AS
WITH reviewed AS (FROM reviewed_labels(false))
SELECT trace, question, label FROM reviewed WHERE agreed
UNION ALL SELECT trace, question, label FROM standing_imports ANTI JOIN reviewed USING (trace, question);

-- What an estimate may read where the order reaches it: no label given with a model's answer in view.
-- A null label is a hole: reviewers differ, or the trace was skipped.
CREATE VIEW blind_labels AS
WITH disputed AS MATERIALIZED (FROM disputes),
reviewed AS MATERIALIZED (
    SELECT * EXCLUDE (agreed) FROM reviewed_labels(true) ANTI JOIN disputed USING (trace, question)
    UNION ALL BY NAME FROM disputed
)
FROM reviewed
UNION ALL BY NAME FROM standing_imports ANTI JOIN reviewed USING (trace, question)
UNION ALL BY NAME
SELECT trace, question, min(created_at) AS given_at, max(sample) AS sample
FROM kept_reviews ANTI JOIN reviewed USING (trace, question) ANTI JOIN standing_imports USING (trace, question)
WHERE source = 'skipped' AND blind GROUP BY ALL;
