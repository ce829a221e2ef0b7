"""The standard library's Executor, on the pool."""

import concurrent.futures
import concurrent.futures.thread  # Its exit hook, which stops the threads we use, must follow ours.
import logging
import os
import shlex
import shutil
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from itertools import islice
from numbers import Number
from pathlib import Path
from types import TracebackType
from typing import Any, ParamSpec, TypeAlias, TypeVar

from kuntur._api.config import current_pool
from kuntur._api.macros import Values
from kuntur._api.problems import wrong_type
from kuntur._errors import KunturError
from kuntur._mw.command import STDERR, STDOUT, Command, output_name
from kuntur._mw.inputs import Inputs
from kuntur._mw.master import Master
from kuntur._mw.options import DEFAULT_TRIES, MOST_TRIES, MOST_WORKERS, Options
from kuntur._mw.pickles import pickle_call
from kuntur._text import excerpt
from kuntur._transfer.walking import Source

P = ParamSpec("P")
T = TypeVar("T")
Name: TypeAlias = str | os.PathLike[str]

_masters = weakref.WeakSet[Master]()


class Executor(concurrent.futures.Executor):
    """Runs functions and commands on up to `max_workers` jobs, or on a private pool if none is up.

    `job` has submit keys for the workers, such as `request_memory`. A task that kills its worker is
    tried `max_tries` times. With `copy_stragglers`, a slow task may run twice at once. Commands
    that finish are recorded in the folder `progress`, and with `project` they go to volunteers.
    Workers dial `port`, where 0 means any.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        job: Values | None = None,
        max_tries: int = DEFAULT_TRIES,
        copy_stragglers: bool = False,
        progress: Name | None = None,
        project: Name | None = None,
        port: int = 0,
    ) -> None:
        if max_workers is not None:
            _check_range("max_workers", max_workers, 0 if project else 1, MOST_WORKERS)
        _check_range("max_tries", max_tries, 1, MOST_TRIES)
        _check_range("port", port, 0, 65535)
        if not isinstance(job, Mapping | None):
            raise wrong_type("job", "a dict or a Submit", job)
        options = Options(
            current_pool(),
            max_workers=max_workers,
            job=job or {},
            max_tries=max_tries,
            copy_stragglers=bool(copy_stragglers),
            progress=None if progress is None else _absolute(progress),
            project=None if project is None else _absolute(project),
            port=port,
        )
        self._inputs = Inputs()
        self._master = Master(options, logging.getLogger("kuntur").warning)
        _masters.add(self._master)
        weakref.finalize(self, self._master.close)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """The function and its arguments are pickled now. If they cannot be, the future says so."""
        try:
            call = pickle_call(fn, args, kwargs)
        except KunturError as error:
            self._master.check_open()
            future = Future[T]()
            future.set_exception(error)
            return future
        return self._master.submit_call(call)

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **options: Any,
    ) -> Iterator[T]:
        """As ProcessPoolExecutor's: `chunksize` calls make one task, and share one copy of `fn`."""
        _check_range("chunksize", chunksize, 1, 2**63 - 1)
        if chunksize == 1:
            return super().map(fn, *iterables, timeout=timeout, **options)
        calls = zip(*iterables, strict=False)
        chunks = iter(lambda: list(islice(calls, chunksize)), [])
        results = super().map(partial(_each, fn), chunks, timeout=timeout, **options)
        return (result for chunk in results for result in chunk)

    def submit_command(
        self,
        program: Name,
        *arguments: object,
        inputs: Iterable[Name] = (),
        outputs: Iterable[str] | Mapping[str, Name] = (),
        stdout: Name | None = None,
        stderr: Name | None = None,
    ) -> Future[list[Path]]:
        """Run a program in a folder with copies of `inputs`. The result is the files it returned.

        A program with a relative path is sent too. One with an absolute path must be on the
        machines, and a bare name is first looked up in this process's PATH. `outputs` come back to
        the current folder, or to the paths that a dict gives for them.
        """
        for name, names in (("inputs", inputs), ("outputs", outputs)):
            if isinstance(names, str | os.PathLike):
                raise wrong_type(name, "a list", names)
        words = [os.fspath(program), *map(_word, arguments)]
        if any("\0" in word for word in words):
            raise ValueError("a command cannot have a NUL character")
        sources = [Source(str(path), below=path.name) for path in map(_absolute, inputs)]
        # Path("./x") loses its dot.
        if "/" not in words[0] and not isinstance(program, os.PathLike):
            there = _on_the_path(words[0])
        elif not os.path.isabs(there := words[0]):
            there = os.path.basename(there)
            sources.append(Source(os.path.abspath(program), below=there, executable=True))
        wanted = outputs if isinstance(outputs, Mapping) else {name: name for name in outputs}
        streams = {STDOUT: stdout, STDERR: stderr}
        command = Command(
            f"the command {excerpt(shlex.join(words))}",
            there,
            tuple(words[1:]),
            inputs=self._inputs.read(sources),
            outputs={output_name(os.fspath(name)): _absolute(to) for name, to in wanted.items()}
            | {name: _absolute(to) for name, to in streams.items() if to not in (None, os.devnull)},
        )
        return self._master.submit_command(command)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The workers go when the tasks have ended. Ctrl-C while this waits stops them at once."""
        self._master.close(cancel=cancel_futures)
        if wait:
            self._master.join()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._master.abort()
        self.shutdown()


def _each(function: Callable[..., T], calls: list[tuple[Any, ...]]) -> list[T]:
    return [function(*arguments) for arguments in calls]


def _word(argument: object) -> str:
    if isinstance(argument, str | bytes | os.PathLike):
        return os.fsdecode(argument)
    if isinstance(argument, Number):
        return str(argument)
    raise wrong_type("each argument", "a str, path or number", argument)


def _absolute(name: Any) -> Path:
    if "\0" in (path := os.fsdecode(name)):
        raise ValueError("a path cannot have a NUL character")
    return Path(os.path.abspath(path))


def _on_the_path(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise KunturError(
        f"there is no program {excerpt(name)} in PATH",
        remedy="start its name with ./ to send it, or give its whole path on the machines",
    )


def _check_range(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int):
        raise wrong_type(name, "an int", value)
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}")


def _finish_at_exit() -> None:
    """As the standard executors do, unless it is Ctrl-C that ends the program."""
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    for master in list(_masters):
        if is_interrupted:
            master.abort()
        master.close()
        master.join()


# atexit would be too late: by then no thread can be started.
threading._register_atexit(_finish_at_exit)  # type: ignore[attr-defined]
