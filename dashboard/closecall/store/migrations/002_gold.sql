-- What counts as the truth about a trace. `label` is always a current label id.
-- A scope says which labels are heard: 'all', 'blind' (the model's answer was hidden) or
-- 'representative' (blind, and drawn at random from all traffic).

-- An undo is a row with the source 'undo' and the request id of the review that it takes back.
-- So the two may arrive in either order, and the reviewer's earlier label stands again.
CREATE VIEW kept_reviews AS
SELECT review.* FROM reviews review
ANTI JOIN (SELECT trace, request_id FROM reviews WHERE source = 'undo') undone
    ON undone.trace = review.trace AND undone.request_id = review.request_id;

-- Each reviewer's latest label. A settlement replaces every review before it.
-- Time decides what is later, since an import may bring in old reviews.
CREATE MACRO standing_reviews(heard) AS TABLE
WITH given AS (
    FROM kept_reviews
    WHERE CASE heard WHEN 'representative' THEN representative WHEN 'blind' THEN blind ELSE true END
)
SELECT review.* REPLACE (today.current_id AS label)
FROM given review
ANTI JOIN given later ON later.trace = review.trace AND later.question = review.question
    AND (later.reviewer = review.reviewer OR later.source = 'settled')
    AND (later.created_at, later.id) > (review.created_at, review.id)
JOIN current_labels today ON today.id = review.label;

CREATE MACRO reviewed_labels(heard) AS TABLE
SELECT trace, question, min(label) AS label, min(label) = max(label) AS agreed
FROM standing_reviews(heard)
GROUP BY ALL;

-- A review beats an import, and where reviewers differ there is no label until it is settled.
-- An import that is marked as not random may have been made with the model's answer in view.
CREATE MACRO resolved_labels(heard) AS TABLE
WITH reviewed AS (FROM reviewed_labels(heard))
SELECT trace, question, label FROM reviewed WHERE agreed
UNION ALL
SELECT imported.trace, imported.question, today.current_id
FROM imported_labels imported
JOIN current_labels today ON today.id = imported.label
ANTI JOIN reviewed ON reviewed.trace = imported.trace AND reviewed.question = imported.question
WHERE NOT imported.superseded AND (imported.representative OR heard = 'all');

-- These three give (trace, question, label), one row for each trace and question.
CREATE VIEW gold AS FROM resolved_labels('all');

-- For a sample of disagreements, whose members are random among those but not among all traffic.
CREATE VIEW blind_gold AS FROM resolved_labels('blind');

-- For estimates: a targeted review neither adds a label here nor changes one.
CREATE VIEW representative_gold AS FROM resolved_labels('representative');

-- Where reviewers differ, and whether that leaves a gap among the blind or representative labels.
CREATE VIEW conflicts AS
SELECT trace, question, bool_or(heard != 'all') AS blind, bool_or(heard = 'representative') AS representative
FROM (
    SELECT *, 'all' AS heard FROM reviewed_labels('all')
    UNION ALL SELECT *, 'blind' FROM reviewed_labels('blind')
    UNION ALL SELECT *, 'representative' FROM reviewed_labels('representative')
)
WHERE NOT agreed
GROUP BY ALL;
