"""Real Unix users for tests that run as root, and commands that run as them."""

import os
import pwd
import subprocess
import sysconfig
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from textwrap import dedent

from kuntur._processes import kill_user
from tests.integration.pools import PATIENCE

# Of the same minor version as ours, which other users may be unable to run.
_PYTHON = "/usr/bin/python3"
_IMPORTED = Path(__file__).parents[2], sysconfig.get_path("purelib")


class User:
    def __init__(self, name):
        entry = pwd.getpwnam(name)
        self.name, self.uid, self.gid = name, entry.pw_uid, entry.pw_gid
        self.home = Path(entry.pw_dir)

    def execute(self, *command, env=(), **options):
        """Run any program as this user, by default in their home."""
        return subprocess.run(
            [*map(str, command)],
            user=self.uid,
            group=self.gid,
            extra_groups=[],
            env={"PATH": "/usr/bin:/bin", "HOME": str(self.home), "USER": self.name, **dict(env)},
            capture_output=True,
            text=True,
            timeout=100 * PATIENCE,
            **{"cwd": self.home} | options,
        )

    def python(self, pool, *words, env=(), check=True, **options):
        """Run a Python that can import Kuntur, and has `pool` selected unless that is None."""
        with ExitStack() as opened:
            # A descriptor leads into a folder even if one above it is closed to the user.
            folders = [os.open(path, os.O_PATH) for path in _IMPORTED]
            for folder in folders:
                opened.callback(os.close, folder)
            ours = {"PYTHONPATH": ":".join(f"/proc/self/fd/{folder}" for folder in folders)}
            if pool:
                ours["CONDOR_CONFIG"] = str(pool.directory.config_file)
            done = self.execute(
                _PYTHON, "-P", *words, env=ours | dict(env), pass_fds=folders, **options
            )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def run(self, pool, *words, **options):
        """Run `kuntur WORDS...`. It cannot start daemons, which would not inherit the imports."""
        return self.python(pool, "-m", "kuntur", *words, **options)

    def write(self, name, text, mode=0o644):
        path = self.home / name
        path.write_text(dedent(text).lstrip())
        path.chmod(mode)
        os.chown(path, self.uid, self.gid)
        return path

    def submit(self, pool, description, *options):
        """Submit from the user's home, and return the cluster."""
        self.write("job.sub", description)
        return int(self.run(pool, "submit", "-terse", *options, "job.sub").stdout.split(".")[0])


@contextmanager
def open_folder():
    """Unlike pytest's, a temporary folder that every user can reach."""
    with tempfile.TemporaryDirectory(prefix="kuntur-test-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@contextmanager
def unix_user(folder):
    """A new account, with a home in `folder` that is closed to others."""
    name = f"kt{os.urandom(4).hex()}"
    subprocess.run(["/usr/sbin/useradd", "-lmU", "-d", folder / name, name], check=True)
    user = User(name)
    try:
        user.home.chmod(0o700)
        yield user
    finally:
        kill_user(user.uid)
        if any(entry.pw_name == name for entry in pwd.getpwall()):
            subprocess.run(["/usr/sbin/userdel", "-f", name], check=True)
