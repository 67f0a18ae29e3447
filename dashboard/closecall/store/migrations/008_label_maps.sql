-- When these two classifiers are compared, in either order, `label` is read as `read_as`.
-- Both are label ids, so a map survives a rename.
CREATE TABLE label_maps (
    first_classifier TEXT NOT NULL,     -- The key that sorts first.
    second_classifier TEXT NOT NULL,
    label INTEGER NOT NULL,
    read_as INTEGER NOT NULL
);
