-- True until the run that made a built-in version has answered all its traces. A bare key passes it over.
ALTER TABLE versions ADD COLUMN unfinished BOOLEAN DEFAULT false;
