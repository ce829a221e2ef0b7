-- What busy_pool() stored in format 1. Never regenerate it.
BEGIN TRANSACTION;
CREATE TABLE accounts (
    submitter TEXT PRIMARY KEY, priority REAL NOT NULL, updated REAL NOT NULL, usage REAL NOT NULL,
    first_used REAL NOT NULL, last_used REAL NOT NULL, factor REAL, ceiling REAL
);
INSERT INTO "accounts" VALUES('bob@pool',0.5,0.0,0.0,0.0,0.0,5.0,7.0);
INSERT INTO "accounts" VALUES('ada@pool',1.24999999999999844568e+00,100.0,200.0,1.0,100.0,NULL,NULL);
CREATE TABLE charges (
    id TEXT PRIMARY KEY, submitter TEXT NOT NULL, schedd TEXT NOT NULL, weight REAL NOT NULL,
    limits TEXT NOT NULL, until REAL NOT NULL
);
INSERT INTO "charges" VALUES('n#3','bob@pool','second',1.0,'{"x": 1.0}',130.0);
CREATE TABLE clock (charged_at REAL);
INSERT INTO "clock" VALUES(100.0);
CREATE TABLE reports (
    submitter TEXT NOT NULL, schedd TEXT NOT NULL, weight REAL NOT NULL, limits TEXT NOT NULL,
    counted REAL NOT NULL, epoch TEXT NOT NULL, lease REAL NOT NULL, PRIMARY KEY (submitter, schedd)
);
INSERT INTO "reports" VALUES('bob@pool','second',0.0,'{}',0.0,'first',300.0);
INSERT INTO "reports" VALUES('ada@pool','first',2.0,'{"x": 2.0}',200.0,'first',300.0);
COMMIT;
PRAGMA user_version = 1;
