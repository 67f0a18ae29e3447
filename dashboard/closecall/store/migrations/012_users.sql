-- Who changed what. It holds names and ids, and never a trace's text or a secret.
CREATE TABLE activity ("at" TIMESTAMP NOT NULL, who TEXT, action TEXT NOT NULL, what TEXT NOT NULL);
