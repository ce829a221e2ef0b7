-- A queue as format 5 stored it. Every later release must open this file, unchanged.
BEGIN TRANSACTION;
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL, size INTEGER NOT NULL,
    ad TEXT NOT NULL
);
INSERT INTO "clusters" VALUES(1,'ada','key',4,'{"JobUniverse":"5","JobStatus":"1","JobPrio":"0","JobLeaseDuration":"300","CompletionDate":"0","NumJobStarts":"0","NumJobCompletions":"0","NumShadowStarts":"0","NumRestarts":"0","NumHolds":"0","CommittedTime":"0","CumulativeSuspensionTime":"0","TotalSuspensions":"0","RemoteWallClockTime":"0.0","CumulativeSlotTime":"0.0","RemoteUserCpu":"0.0","RemoteSysCpu":"0.0","CumulativeRemoteUserCpu":"0.0","CumulativeRemoteSysCpu":"0.0","BytesSent":"0.0","BytesRecvd":"0.0","ExitBySignal":"false","Cmd":"\"/bin/true\"","Iwd":"\"/\"","RequestCpus":"1","RequestMemory":"100","RequestDisk":"10","Requirements":"true","UserLog":"\"/log\"","MyType":"\"Job\"","TargetType":"\"Machine\"","ClusterId":"1","Owner":"\"ada\"","User":"\"ada@here\"","QDate":"0","EnteredCurrentStatus":"0","CondorVersion":"\"$CondorVersion: 25.7.2 2026-12-25 BuildID: Kuntur-0.1.0 $\"","TotalSubmitProcs":"4"}');
INSERT INTO "clusters" VALUES(2,'ada','key',2,'{"JobUniverse":"5","JobStatus":"1","JobPrio":"0","JobLeaseDuration":"300","CompletionDate":"0","NumJobStarts":"0","NumJobCompletions":"0","NumShadowStarts":"0","NumRestarts":"0","NumHolds":"0","CommittedTime":"0","CumulativeSuspensionTime":"0","TotalSuspensions":"0","RemoteWallClockTime":"0.0","CumulativeSlotTime":"0.0","RemoteUserCpu":"0.0","RemoteSysCpu":"0.0","CumulativeRemoteUserCpu":"0.0","CumulativeRemoteSysCpu":"0.0","BytesSent":"0.0","BytesRecvd":"0.0","ExitBySignal":"false","Cmd":"\"/bin/true\"","Iwd":"\"/\"","RequestCpus":"1","RequestMemory":"100","RequestDisk":"10","Requirements":"true","UserLog":"\"/log\"","JobMaterializeLimit":"1","MyType":"\"Job\"","TargetType":"\"Machine\"","ClusterId":"2","Owner":"\"ada\"","User":"\"ada@here\"","QDate":"0","EnteredCurrentStatus":"0","CondorVersion":"\"$CondorVersion: 25.7.2 2026-12-25 BuildID: Kuntur-0.1.0 $\"","TotalSubmitProcs":"2"}');
CREATE TABLE history (
    position INTEGER PRIMARY KEY AUTOINCREMENT, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    owner TEXT NOT NULL, ad TEXT NOT NULL, story TEXT NOT NULL DEFAULT ''
);
INSERT INTO "history" VALUES(1,1,0,'ada','{"ProcId":"0","GlobalJobId":"\"vm#1.0#0\"","MachineAttrSlotWeight0":"1.0","JobCurrentLeaseDuration":"300","LastJobStatus":"2","JobStatus":"4","EnteredCurrentStatus":"10","NumShadowStarts":"1","JobRunCount":"1","JobStartDate":"0","JobCurrentStartDate":"0","CpusProvisioned":"1","MemoryProvisioned":"128","DiskProvisioned":"1024","JobCurrentStartExecutingDate":"0","NumJobStarts":"1","RemoteUserCpu":"4.0","RemoteSysCpu":"0.0","CpusUsage":"0.4","ResidentSetSize":"2048","MemoryUsage":"((ResidentSetSize + 1023) / 1024)","ImageSize":"2048","LastRemoteWallClockTime":"10.0","RemoteWallClockTime":"10.0","CumulativeSlotTime":"10.0","CumulativeRemoteUserCpu":"4.0","LastRemoteHost":"\"slot1@node\"","ExitCode":"3","ExitBySignal":"false","NumJobCompletions":"1","CompletionDate":"10","CommittedTime":"10"}','0.000	run 1 sent to slot1@node	node	claim
0.000	started
10.000	run 1 exited with code 3 after 10.0 s, using 4.0 s of CPU and 2 MB
');
CREATE TABLE jobs (
    cluster INTEGER NOT NULL, proc INTEGER NOT NULL, attempt INTEGER NOT NULL, host TEXT,
    dormant INTEGER NOT NULL, ad TEXT NOT NULL, run TEXT, story TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (cluster, proc)
);
INSERT INTO "jobs" VALUES(1,3,0,NULL,0,'{"Args":"\"caf\\351\"","ProcId":"3","GlobalJobId":"\"vm#1.3#0\""}',NULL,'');
INSERT INTO "jobs" VALUES(2,0,0,NULL,0,'{"ProcId":"0","GlobalJobId":"\"vm#2.0#0\""}',NULL,'');
INSERT INTO "jobs" VALUES(2,1,0,NULL,1,'{"ProcId":"1","GlobalJobId":"\"vm#2.1#0\""}',NULL,'');
INSERT INTO "jobs" VALUES(1,1,1,'node',0,'{"ProcId":"1","GlobalJobId":"\"vm#1.1#0\"","MachineAttrSlotWeight0":"1.0","JobCurrentLeaseDuration":"300","LastJobStatus":"1","JobStatus":"2","EnteredCurrentStatus":"10","RemoteHost":"\"slot1@node\"","NumShadowStarts":"1","JobRunCount":"1","JobStartDate":"10","JobCurrentStartDate":"10","CpusProvisioned":"1","MemoryProvisioned":"128","DiskProvisioned":"1024","JobCurrentStartExecutingDate":"10","NumJobStarts":"1"}','[["ada", "", "node"], [1.0, 0.0, 100.0, 1, 0, 128], [10, 0.0, 0.0, 2.5], [10, 0.0, 0.0, 2.5]]','10.000	run 1 sent to slot1@node	node	claim
10.000	started
');
INSERT INTO "jobs" VALUES(1,2,0,NULL,0,'{"ProcId":"2","GlobalJobId":"\"vm#1.2#0\"","LastJobStatus":"1","JobStatus":"5","EnteredCurrentStatus":"10","HoldReason":"\"a reason\"","HoldReasonCode":"1","HoldReasonSubCode":"0","NumHolds":"1"}',NULL,'10.000	held: a reason
');
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, log BLOB NOT NULL, log_size INTEGER NOT NULL, events BLOB NOT NULL,
    owner TEXT NOT NULL DEFAULT ''
);
INSERT INTO "outbox" VALUES(1,X'2F6C6F67',10,X'616E206576656E74','ada');
CREATE TABLE queue (
    id TEXT NOT NULL, next_cluster INTEGER NOT NULL, metered_since REAL NOT NULL DEFAULT 0,
    last_unmetered INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "queue" VALUES('c48a02ab23197ad1',4,0.0,0);
CREATE TABLE reservations (
    cluster INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL,
    made_at REAL NOT NULL
);
INSERT INTO "reservations" VALUES(3,'ada','unused',5.0);
CREATE TABLE unmetered (id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, ad TEXT NOT NULL);
CREATE TABLE usage (
    hour INTEGER NOT NULL, user TEXT NOT NULL, "group" TEXT NOT NULL, machine TEXT NOT NULL,
    cpus_requested REAL NOT NULL, gpus_requested REAL NOT NULL, memory_requested REAL NOT NULL,
    cpus_held REAL NOT NULL, gpus_held REAL NOT NULL, memory_held REAL NOT NULL,
    cpus_used REAL NOT NULL, memory_peak REAL NOT NULL, gpus_used REAL NOT NULL DEFAULT 0, gpus_measured REAL NOT NULL DEFAULT 0, PRIMARY KEY (hour, user, "group", machine)
) WITHOUT ROWID;
INSERT INTO "usage" VALUES(0,'ada','','node',10.0,0.0,1000.0,10.0,0.0,1280.0,4.0,20.0,2.5,10.0);
CREATE INDEX clusters_by_key ON clusters (submit_key);
CREATE INDEX history_by_job ON history (cluster, proc);
CREATE INDEX history_by_owner ON history (owner);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('history',1);
COMMIT;
PRAGMA user_version = 5;
