"""The tables of queue.sqlite, and how each earlier format becomes the next."""

FORMAT = 5

# What runs have requested, held and used in each hour. It is never trimmed.
_USAGE = """
CREATE TABLE usage (
    hour INTEGER NOT NULL, user TEXT NOT NULL, "group" TEXT NOT NULL, machine TEXT NOT NULL,
    cpus_requested REAL NOT NULL, gpus_requested REAL NOT NULL, memory_requested REAL NOT NULL,
    cpus_held REAL NOT NULL, gpus_held REAL NOT NULL, memory_held REAL NOT NULL,
    cpus_used REAL NOT NULL, memory_peak REAL NOT NULL, PRIMARY KEY (hour, user, "group", machine)
) WITHOUT ROWID;
CREATE TABLE unmetered (id INTEGER PRIMARY KEY, cluster INTEGER NOT NULL, ad TEXT NOT NULL);
"""
_GPU_USE = """
ALTER TABLE usage ADD COLUMN gpus_used REAL NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN gpus_measured REAL NOT NULL DEFAULT 0;
"""
# Each `ad` is a JSON object of attribute names and expression texts. A job's has only its own.
# The jobs of a cluster that is still reserved are staged: they are no part of the queue.
SCHEMA = f"""
CREATE TABLE queue (
    id TEXT NOT NULL, next_cluster INTEGER NOT NULL, metered_since REAL NOT NULL DEFAULT 0,
    last_unmetered INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE reservations (
    cluster INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL,
    made_at REAL NOT NULL
);
CREATE TABLE clusters (
    id INTEGER PRIMARY KEY, owner TEXT NOT NULL, submit_key TEXT NOT NULL, size INTEGER NOT NULL,
    ad TEXT NOT NULL
);
CREATE INDEX clusters_by_key ON clusters (submit_key);
CREATE TABLE jobs (
    cluster INTEGER NOT NULL, proc INTEGER NOT NULL, attempt INTEGER NOT NULL, host TEXT,
    dormant INTEGER NOT NULL, ad TEXT NOT NULL, run TEXT, story TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (cluster, proc)
);
CREATE TABLE history (
    position INTEGER PRIMARY KEY AUTOINCREMENT, cluster INTEGER NOT NULL, proc INTEGER NOT NULL,
    owner TEXT NOT NULL, ad TEXT NOT NULL, story TEXT NOT NULL DEFAULT ''
);
CREATE INDEX history_by_job ON history (cluster, proc);
CREATE INDEX history_by_owner ON history (owner);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY, log BLOB NOT NULL, log_size INTEGER NOT NULL, events BLOB NOT NULL,
    owner TEXT NOT NULL DEFAULT ''
);
{_USAGE}{_GPU_USE}
INSERT INTO queue (id, next_cluster) VALUES (lower(hex(randomblob(8))), 1);
"""
MIGRATIONS = {
    # Format 1 knew only personal pools, which write every log as their own user.
    2: "ALTER TABLE outbox ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
    # Format 2 had no staged jobs, and would take them for damage.
    3: "",
    # Format 3 had no usage and no stories. A long history takes minutes to add up, so this only
    # notes what is to be: the history up to a position, and the queued jobs as they are now.
    4: f"""
        {_USAGE}
        INSERT INTO unmetered (cluster, ad) SELECT cluster, ad FROM jobs WHERE attempt > 0;
        ALTER TABLE queue ADD COLUMN metered_since REAL NOT NULL DEFAULT 0;
        ALTER TABLE queue ADD COLUMN last_unmetered INTEGER NOT NULL DEFAULT 0;
        UPDATE queue SET metered_since = strftime('%s', 'now') + 1,
            last_unmetered = coalesce((SELECT max(position) FROM history), 0);
        ALTER TABLE jobs ADD COLUMN run TEXT;
        ALTER TABLE jobs ADD COLUMN story TEXT NOT NULL DEFAULT '';
        ALTER TABLE history ADD COLUMN story TEXT NOT NULL DEFAULT '';
    """,
    # Format 4 did not know how busy GPUs were. Its meters lack that figure, which is their last.
    5: _GPU_USE,
}
