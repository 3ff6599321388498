"""Real PostgreSQL on a loopback port.

`python -m tests.real.postgres_server COMMAND…` runs a command with WEIR_TEST_DATABASE_URL set.
"""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.real.tools import conda_bin
from tests.support.weir import eventually, free_port

PACKAGE = "postgresql=18"
PASSWORD = "password-for-tests"


class Postgres:
    def __init__(self, folder):
        self.port = free_port()
        self.process = None
        self._folder = folder
        self._bin = conda_bin("postgres", PACKAGE)
        self._as_owner = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "TZ": "GMT"}}
        if os.geteuid() == 0:
            self._hand_to("nobody")
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        login = ["--username=weir", "--pwfile=password", "--auth=scram-sha-256"]
        initdb = [self._bin / "initdb", "--no-sync", "--no-locale", "-E", "UTF8", *login, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as_owner)

    def url(self, database="postgres"):
        return f"postgresql://weir:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"weir_{uuid.uuid4().hex[:8]}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self._folder / "log").open("ab") as log:
            command = [self._bin / "postgres", "-D", "data", *address]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        eventually(self._is_ready, seconds=60)

    def stop(self):
        """Without a checkpoint or a farewell to clients, as in a crash."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(30)

    def _hand_to(self, user):
        """PostgreSQL refuses to run as root, and another user may not reach root's cache."""
        account = pwd.getpwnam(user)
        os.chown(self._folder, account.pw_uid, account.pw_gid)
        self._as_owner |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        programs = self._folder / "programs"
        unused = shutil.ignore_patterns("include", "conda-meta", "doc", "man", "*.a")
        shutil.copytree(self._bin.parent, programs, symlinks=True, ignore=unused)
        subprocess.run(["chmod", "-R", "a+rX", programs], check=True)
        self._bin = programs / "bin"

    def _is_ready(self):
        assert self.process.poll() is None, (self._folder / "log").read_text()
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def running_postgres():
    # Not one of pytest's folders, which only their owner may enter.
    with tempfile.TemporaryDirectory(prefix="weir-postgres-") as folder:
        server = Postgres(Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()


def main(command):
    if not command:
        return __doc__
    # Unwinds as Ctrl-C does, so that the server is not left running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running_postgres() as server:
        env = {**os.environ, "WEIR_TEST_DATABASE_URL": server.new_database()}
        return subprocess.run(command, env=env).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
