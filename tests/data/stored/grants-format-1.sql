-- A manager's keys/grants.sqlite in format 1. Every later version must open it. Never change it.
BEGIN TRANSACTION;
CREATE TABLE grants (
    id TEXT PRIMARY KEY, kind INTEGER NOT NULL, is_invitation INTEGER NOT NULL, name TEXT NOT NULL,
    only_user TEXT NOT NULL, invited_by TEXT NOT NULL, issued INTEGER NOT NULL,
    expires INTEGER NOT NULL, revoked INTEGER NOT NULL
);
INSERT INTO "grants" VALUES('a1',1,1,'','ada','ada',1000,4600,0);
INSERT INTO "grants" VALUES('b2',2,0,'login','','root',1000,9000,2000);
CREATE TABLE old_keys (public_key BLOB PRIMARY KEY, retires INTEGER NOT NULL);
INSERT INTO "old_keys" VALUES(X'616E206F6C64206B6579',5000);
COMMIT;
PRAGMA user_version = 1;
