"""HTCondor's commands to a collector, each with its type of ad: "" where the ad itself says."""

TYPES = {
    "STARTD": "Machine",
    "SCHEDD": "Scheduler",
    "SUBMITTOR": "Submitter",
    "NEGOTIATOR": "Negotiator",
    "COLLECTOR": "Collector",
    "MASTER": "DaemonMaster",
    "ACCOUNTING": "Accounting",
    "GRID": "Grid",
    "HAD": "HAD",
    "LICENSE": "License",
    "STORAGE": "Storage",
    "CKPT_SRVR": "CkptServer",
}
UPDATES = {f"UPDATE_{word}_AD": ad_type for word, ad_type in TYPES.items()} | {
    "UPDATE_STARTD_AD_WITH_ACK": "Machine",
    "UPDATE_AD_GENERIC": "",
}
INVALIDATIONS = {f"INVALIDATE_{word}_ADS": ad_type for word, ad_type in TYPES.items()} | {
    "INVALIDATE_ADS_GENERIC": "",
    "INVALIDATE_AD": "",
}
