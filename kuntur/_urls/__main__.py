"""It starts as its daemon's user, since the job's may be unable to read Python.

So it has the daemon's environment, and imports all that it needs before it becomes the job's user.
It looks at no URL until then.
"""

import codecs
import json
import os
import sys
from functools import partial

from kuntur._job.urls import parts_of
from kuntur._processes import become
from kuntur._urls import local, web
from kuntur._urls.messages import Move, Moved, Setup
from kuntur._urls.retries import with_retries


def perform(move: Move, setup: Setup) -> Moved:
    if parts_of(move.url).scheme == "file":
        copy = local.store if move.is_upload else local.fetch
        return with_retries(partial(copy, move, setup), setup.tries)
    if move.is_upload:
        return with_retries(partial(web.upload, move, setup), setup.tries)
    try:
        with local.create(move.path) as file:
            download = web.Download(move, file, setup)
            return with_retries(download.attempt, setup.tries, download.progress)
    except OSError as error:
        return Moved(problem=f"cannot write it: {error.strerror}", number=error.errno or 0)


def main() -> None:
    setup = Setup(*json.loads(sys.stdin.readline()))
    for encoding in ("ascii", "idna", "iso-8859-1", "punycode"):
        codecs.lookup(encoding)
    if setup.ids:
        become(setup.ids)
    os.environ.update(setup.variables)
    for line in sys.stdin:
        print(json.dumps(perform(Move(*json.loads(line)), setup)), flush=True)


if __name__ == "__main__":
    main()
