"""A manager's life. Its arguments are the pool's folder, and its own cluster."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from kuntur import _rpc  # noqa: F401  isort: skip (it sets up gRPC's environment)

from kuntur._client.ids import of_clusters
from kuntur._client.schedd import ScheddClient
from kuntur._dag.course import Course
from kuntur._dag.journal import Journal, Record, read_record
from kuntur._dag.log import Log
from kuntur._dag.manager import Evicted, Manager
from kuntur._dag.options import Options
from kuntur._dag.reader import read_dag
from kuntur._dag.rescue import (
    forget_inner_runs,
    retire_rescue_files,
    starting_point,
    write_rescue_file,
)
from kuntur._dag.submitter import Submitter
from kuntur._errors import KunturError
from kuntur._job import dags
from kuntur._job.words import job_environment
from kuntur._pool.directory import PoolDirectory
from kuntur.classad._ad import Ad
from kuntur.v1.schedd_pb2 import ActRequest


def _manage(pool: PoolDirectory, schedd: ScheddClient, own: Ad, signals: list[int]) -> int:
    folder, options, run = Path(own.string("Iwd")), Options.of(own), own.string("GlobalJobId")
    log = Log(path := folder / own.string(dags.FILE))
    try:
        record = read_record(path)
    except KunturError:
        if not (options.starts_afresh or options.rescue_from):
            raise
        record = None
    if record and record.run == run and record.exit_code is not None:
        return record.exit_code
    dag = read_dag(own.string(dags.FILE), folder)
    if record and record.run == run:
        log.say(f"Job {own.integer('ClusterId')}.0 takes up {path.name} again.")
    else:
        log.say(f"Job {own.integer('ClusterId')}.0 begins {path.name}.")
        if (start := starting_point(path, dag, options)).source:
            log.say(str(start))
        if options.starts_afresh or options.rescue_from:
            retire_rescue_files(path, after=options.rescue_from)
        if options.starts_afresh:
            forget_inner_runs(dag)
        record = Record(run)
    log.warn(dag.warnings)
    course = Course(dag, options, record.standings, record.halt)
    journal = Journal(path, Record(run, course.take_changes(), record.halt))
    # Without what the schedd has added for this job, such as its TMPDIR.
    environ = job_environment(own) | {"CONDOR_CONFIG": str(pool.config_file)}
    submitter = Submitter(pool, pool.read_config(environ, "SUBMIT"), environ)
    manager = Manager(own, schedd, submitter, course, journal, log)
    signal.signal(signal.SIGTERM, manager.on_signal)
    if signals:
        manager.on_signal()
    try:
        manager.run()
    except KunturError as error:
        log.say(f"The manager is to be started again: {error}")
        raise Evicted from None
    if course.is_complete:
        retire_rescue_files(path)
    else:
        log.say(f"Wrote {write_rescue_file(path, course).name}.")
    journal.close(course.exit_code)
    log.end(course.exit_code)
    return course.exit_code


def main(folder: str, cluster: str) -> None:
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    schedd = ScheddClient(pool := PoolDirectory(Path(folder)))
    itself = of_clusters([int(cluster)])
    try:
        for own in list(schedd.query(itself)):
            os._exit(_manage(pool, schedd, own, signals))
    except Evicted:
        pass
    except (KunturError, OSError) as error:
        # To exit would lose the nodes that are running.
        reason = f"The DAG cannot go on: {error}"
        with suppress(OSError):  # Its stderr is in the same folder, which may be full.
            print(reason, file=sys.stderr, flush=True)
        with suppress(KunturError):
            schedd.act(ActRequest(action=ActRequest.HOLD, selection=itself, reason=reason))
    # A manager that dies of a signal stays in the queue.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main(*sys.argv[1:])
