-- For a rule on a floor's status: what was wrong. A change from one trouble to another is an event too.
ALTER TABLE alert_events ADD COLUMN state TEXT;
