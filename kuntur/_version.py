VERSION = "0.1.0"

# The HTCondor release whose languages and output we follow. Tools read it to choose their syntax.
HTCONDOR_VERSION = "25.7.2"
CONDOR_VERSION = f"$CondorVersion: {HTCONDOR_VERSION} 2026-12-25 BuildID: Kuntur-{VERSION} $"
