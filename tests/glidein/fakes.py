"""A controller on a fake clock, between a pool and a cluster that tests move by hand."""

from kuntur._errors import KunturError
from kuntur._glidein.controller import Controller
from kuntur._glidein.folder import FAREWELL, Folder
from kuntur._glidein.order import Bounds
from kuntur._glidein.slurm import Pilot, Stage
from tests.glidein.test_need import ORDER, jobs, slot


class World:
    """It plays both the pool and Slurm. A pilot has room for four jobs."""

    def __init__(self, path, least=0, most=10):
        self.folder, self.bounds = Folder(path), Bounds(least, most)
        self.now, self.idle_jobs, self.invitations = 0, 0, 0
        self.queue, self.slots, self.grants, self.faults = {}, {}, set(), {}
        self.said, self.submits, self.looks = [], [], []
        self.restart()

    def restart(self):
        self.controller = Controller(
            ORDER, self.bounds, self.folder, self, self, [], self.said.append, self.now
        )

    def run(self, seconds):
        for _ in range(seconds // 2):
            self.controller.step(self.now)
            self.now += 2

    def start(self, pilot):
        self.queue[pilot] = Pilot(pilot, Stage.RUNNING, "", self.now, self.now + ORDER.wall_time)

    def join(self, pilot):
        self.start(pilot)
        taken = min(4, self.idle_jobs)
        self.idle_jobs -= taken
        self.slots[pilot] = [slot(free=4 - taken)]
        self.grants.add(pilot)

    def end(self, pilot, last_words=FAREWELL):
        del self.queue[pilot]
        self.slots.pop(pilot, None)
        if last_words:
            self.folder.log(pilot).write_text(f"{last_words}\n")

    @property
    def kept(self):
        return self.folder.kept(self.now)

    def saying(self, words):
        return [line for line in self.said if words in line]

    def _fail_if(self, part):
        if part in self.faults:
            raise KunturError(self.faults[part])

    def joined(self):
        self._fail_if("pool")
        return dict(self.slots)

    def waiting(self):
        return [jobs(self.idle_jobs)]

    def renew_invitation(self):
        self.invitations += 1

    def withdraw_invitation(self):
        self.invitations = 0

    def revoke_all_but(self, alive):
        self.grants &= alive

    def pilots(self):
        self.looks.append(self.now)
        self._fail_if("squeue")
        return [*self.queue.values()]

    def submit(self, *_):
        self.submits.append(self.now)
        self._fail_if("sbatch")
        pilot = len(self.submits)
        self.queue[pilot] = Pilot(pilot, Stage.PENDING)
        return pilot

    def cancel_pending(self, ids):
        for pilot in ids:
            assert self.queue.pop(pilot).stage is Stage.PENDING
