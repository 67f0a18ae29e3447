-- Rows that an import brought and found already stored. They stay if the import that stored them is undone.
CREATE TABLE repeated_rows (
    import_id INTEGER NOT NULL,
    trace BIGINT NOT NULL,
    identity TEXT NOT NULL          -- Which of the trace's rows, as store/loading/journal.py spells it.
);
