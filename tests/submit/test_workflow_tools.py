"""Files in the shapes that workflow tools write."""

from kuntur._job.words import job_arguments, job_environment

DASK = """#!/usr/bin/env condor_submit

MY.DaskWorkerName = "htcondor--$F(MY.JobId)--"
batch_name = dask-worker
RequestCpus = MY.DaskWorkerCores
RequestMemory = floor(MY.DaskWorkerMemory / 1048576)
RequestDisk = floor(MY.DaskWorkerDisk / 1024)
MY.JobId = "$(ClusterId).$(ProcId)"
MY.DaskWorkerCores = 2
MY.DaskWorkerMemory = 2000000000
MY.DaskWorkerDisk = 1000000000
LogDirectory = logs
Output = $(LogDirectory)/worker-$F(MY.JobId).out
Log = $(LogDirectory)/worker-$(ClusterId).log
Stream_Output = True

Arguments = "-c 'python -m distributed.cli.dask_worker --name w'"
Executable = /bin/sh

Queue
"""

PARSL = """
universe = vanilla
should_transfer_files = YES
when_to_transfer_output = ON_EXIT_OR_EVICT
Transfer_Executable = false
transfer_input_files = {folder}/block.script
machine_count = 1
output = {folder}/block.out
executable = /bin/bash
arguments = block.script
requirements =
+projectname =
leave_in_queue = TRUE
environment = "JOBNAME='parsl.block-0' K='v'"
RequestMemory = 2048.0
queue
"""


def test_dask(folder):
    (ad,) = folder.ads(DASK)
    assert ad.string("DaskWorkerName") == "htcondor--1.0--"
    assert ad.string("Out") == "logs/worker-1.0.out"
    assert [ad.integer("RequestCpus"), ad.integer("RequestMemory")] == [2, 1907]
    assert "(TARGET.Cpus >= RequestCpus)" in ad.text("Requirements")
    assert job_arguments(ad) == ["-c", "python -m distributed.cli.dask_worker --name w"]
    assert folder.warnings == []


def test_parsl(folder):
    folder.write({"block.script": "true\n"})
    (ad,) = folder.ads(PARSL.format(folder=folder.path))
    assert [ad.string("Cmd"), *job_arguments(ad)] == ["/bin/bash", "block.script"]
    assert job_environment(ad) == {"JOBNAME": "parsl.block-0", "K": "v"}
    assert [ad.text("RequestMemory"), ad.text("LeaveJobInQueue")] == ["2048", "true"]
    assert [warning.split(": ")[1] for warning in folder.warnings] == ["machine_count"]
