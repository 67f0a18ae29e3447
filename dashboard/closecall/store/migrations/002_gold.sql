-- What counts as the truth about a trace. Both views give one row for each trace and question,
-- and `label` is a current label id.

-- Each reviewer's latest label. A settlement replaces every review before it.
CREATE MACRO standing_reviews(only_representative) AS TABLE
SELECT review.* REPLACE (today.current_id AS label)
FROM (
    SELECT * FROM reviews
    WHERE representative OR NOT only_representative
    QUALIFY id = max(id) OVER (PARTITION BY trace, question, reviewer)
        AND id >= coalesce(max(id) FILTER (source = 'settled') OVER (PARTITION BY trace, question), 0)
) review
JOIN current_labels today ON today.id = review.label;

-- A review beats an import, and where reviewers differ there is no label until it is settled.
CREATE MACRO resolved_labels(only_representative) AS TABLE
WITH reviewed AS (
    SELECT trace, question, min(label) AS label, min(label) = max(label) AS agreed
    FROM standing_reviews(only_representative)
    GROUP BY ALL
)
SELECT trace, question, label FROM reviewed WHERE agreed
UNION ALL
SELECT imported.trace, imported.question, today.current_id
FROM imported_labels imported
JOIN current_labels today ON today.id = imported.label
ANTI JOIN reviewed ON reviewed.trace = imported.trace AND reviewed.question = imported.question
WHERE NOT imported.superseded AND (imported.representative OR NOT only_representative);

CREATE VIEW gold AS FROM resolved_labels(false);

-- For estimates: a targeted review neither adds a label here nor changes one.
CREATE VIEW representative_gold AS FROM resolved_labels(true);
