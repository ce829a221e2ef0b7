"""A daemon's rotated log."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import structlog
from structlog.typing import EventDict

from kuntur._config.knobs import DaemonSettings
from kuntur._text import printable

_LOGGER = logging.getLogger("kuntur")


def open_log(path: Path, settings: DaemonSettings) -> None:
    """Send structlog's entries, and those of libraries such as asyncio, to the file."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handler = RotatingFileHandler(
        path,
        maxBytes=settings.max_default_log,
        backupCount=settings.max_num_default_log,
        encoding="utf-8",
    )
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.format_exc_info,
                structlog.processors.JSONRenderer(default=str)
                if settings.log_format == "json"
                else _as_text,
            ]
        )
    )
    # On a full disk, entries are lost. Each must not also cost a traceback on stderr.
    logging.raiseExceptions = False
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _LOGGER.setLevel(settings.log_level.upper())
    structlog.configure(
        processors=[structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=lambda *_: _LOGGER,
    )


def is_debugging() -> bool:
    """For paths that every job takes, where even an entry that is dropped costs too much."""
    return _LOGGER.isEnabledFor(logging.DEBUG)


def _as_text(_logger: Any, _method: str, entry: EventDict) -> str:
    """One line, whatever users put in the values. Only a traceback follows, indented."""
    head = f"{entry.pop('timestamp')} {entry.pop('level'):7} {printable(str(entry.pop('event')))}"
    traceback = [f"\n    {printable(line)}" for line in entry.pop("exception", "").splitlines()]
    fields = [f" {name}={_quoted(str(value))}" for name, value in entry.items()]
    return "".join([head, *fields, *traceback])


def _quoted(text: str) -> str:
    return text if text.isprintable() and text and not set(text) & set(" '\"=") else repr(text)
