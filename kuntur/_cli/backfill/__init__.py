"""`kuntur backfill`: lending idle cores to BOINC."""
