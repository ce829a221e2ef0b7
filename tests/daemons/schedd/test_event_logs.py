import errno

import pytest

from kuntur._transfer.files import UserFiles
from kuntur.daemons.schedd.event_logs import EventLogs

OLD = "000 submitted\n...\n"
HELD = "012 held\n\tagain\n...\n"


def committed(log, batches):
    """The outbox entries of these batches, as a schedd that went on to append each made them."""
    logs, entries = EventLogs(UserFiles(), []), []
    for batch in batches:
        entries += logs.entries_for({("ada", str(log)): [batch]})
        logs.append(entries[-1:])
    return entries


@pytest.mark.parametrize("written", range(2 * len(HELD) + 1))
def test_a_crash_at_any_byte_leaves_each_event_in_the_log_once(tmp_path, written):
    log = tmp_path / "log"
    log.write_text(OLD + HELD)
    outbox = committed(log, [HELD, HELD])
    log.write_text(OLD + HELD + (HELD * 2)[:written])
    successor = EventLogs(UserFiles(), outbox)
    assert successor.settle() == [1, 2]
    assert (log.read_text(), successor.unsettled) == (OLD + HELD * 3, False)


@pytest.mark.parametrize("ours", ["", HELD])
def test_another_writers_events_do_not_confuse_recovery(tmp_path, ours):
    log = tmp_path / "log"
    outbox = committed(log, [HELD])
    log.write_text(OLD + ours + OLD)
    EventLogs(UserFiles(), outbox).settle()
    assert (log.read_text().count(HELD), log.read_text().count(OLD)) == (1, 2)


class FullDisk(UserFiles):
    full = True

    def open(self, *args, **options):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().open(*args, **options)


def test_events_wait_in_order_for_a_full_disk(tmp_path):
    files, log = FullDisk(), tmp_path / "new/log"
    logs = EventLogs(files, [])
    logs.append(logs.entries_for({("ada", str(log)): [OLD]}))
    assert logs.settle() == []
    files.full = False
    logs.append(logs.entries_for({("ada", str(log)): [HELD]}))
    assert (logs.settle(), log.read_text()) == ([1, 2], OLD + HELD)


def test_a_log_that_can_never_be_written_holds_nothing_up(tmp_path):
    logs = EventLogs(UserFiles(), [])
    logs.append(logs.entries_for({("ada", str(tmp_path)): [OLD], ("ada", "/dev/null"): [OLD]}))
    assert (logs.settle(), logs.unsettled) == ([1, 2], False)
