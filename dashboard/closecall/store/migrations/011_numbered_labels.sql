-- The number that stands for a label, where a results file showed it. Gold labels may then use the number.
ALTER TABLE labels ADD COLUMN number INTEGER;
