"""Which pool, and which of its jobs, a command line names."""

import os
import re
from collections.abc import Iterable

from kuntur._cli.options import Arguments, Option
from kuntur._client.ids import job_ref
from kuntur._errors import KunturError
from kuntur._pool.directory import PoolDirectory, find_pool
from kuntur._text import excerpt
from kuntur.classad._errors import ClassAdException
from kuntur.classad._expr import old_expression
from kuntur.v1.schedd_pb2 import Selection

CONSTRAINT = Option("con|straint", "only those for which this ClassAd expression is true", "EXPR")

_USER = re.compile(r"(\w[\w.$-]*)(?:@[\w.-]+)?")


def chosen_pool(arguments: Arguments) -> PoolDirectory:
    return find_pool(arguments.value("dir"), os.environ)


def select_jobs(words: Iterable[str], constraints: Iterable[str] = ()) -> Selection:
    """The jobs that any word names (every job, with no words) and that pass every constraint."""
    selection = Selection(constraint=all_of(constraints))
    for word in words:
        if (ref := job_ref(word)) is not None:
            selection.ids.append(ref)
        elif (user := _USER.fullmatch(word)) and not word[0].isdigit():
            selection.owners.append(user[1])
        else:
            raise KunturError(
                f"{excerpt(word)} is not a cluster (12), a job (12.3) or a user's name",
                remedy="put -constraint before an expression",
            )
    return selection


def all_of(constraints: Iterable[str]) -> str:
    """Join constraints, as users write them, into one as daemons take it. "" if there are none."""
    texts = []
    for constraint in constraints:
        try:
            texts.append(old_expression(constraint).text)
        except ClassAdException as error:
            raise KunturError(
                f"in the constraint {excerpt(constraint)}, {error.cause}", remedy=error.remedy
            ) from None
    return texts[0] if len(texts) == 1 else " && ".join(f"({text})" for text in texts)
