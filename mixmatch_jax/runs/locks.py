"""Keeps a second process out of a live workdir. The lock of a process that died never stands in the way."""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import filelock
from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.storage import is_remote

RENEWAL_SECONDS = 4.0
_SILENT_RENEWALS = 5


@contextlib.contextmanager
def locked(workdir: epath.Path) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if the lock has been lost since."""
    path = workdir / ".lock"
    if is_remote(workdir):
        with contextlib.closing(_Lease(path)) as lease:
            yield lease.check
        return
    lock = filelock.FileLock(path, blocking=False)  # The system frees it if the process dies.
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _taken(workdir) from None
    try:
        yield lambda: None
    finally:
        lock.release()


class _Lease:
    """A bucket cannot lock, so its holder keeps rewriting an object. One that stops changing is free.

    No two clocks are compared.
    """

    def __init__(self, path: epath.Path) -> None:
        self._path, self._token, self._renewals = path, uuid.uuid4().hex, itertools.count()
        if found := self._read():
            for _ in range(_SILENT_RENEWALS):
                time.sleep(RENEWAL_SECONDS)
                if self._read() not in (found, ""):
                    raise _taken(path.parent)
        self._renew()
        time.sleep(RENEWAL_SECONDS / 2)  # Of two processes that start together, the later writer wins.
        self.check()
        self._closing = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._renewer.start()

    def check(self) -> None:
        if self._is_anothers():
            raise _taken(self._path.parent)

    def close(self) -> None:
        self._closing.set()
        self._renewer.join()
        if not self._is_anothers():
            self._path.unlink(missing_ok=True)

    def _keep_renewing(self) -> None:
        while not self._closing.wait(RENEWAL_SECONDS):
            with contextlib.suppress(Exception):  # The next renewal may get through.
                if self._is_anothers():
                    return
                self._renew()

    def _is_anothers(self) -> bool:
        return self._read().partition(" ")[0] not in (self._token, "")

    def _renew(self) -> None:
        self._path.write_text(f"{self._token} {next(self._renewals)}")

    def _read(self) -> str:
        try:
            return self._path.read_text()
        except FileNotFoundError:
            return ""


def _taken(workdir: epath.Path) -> UserError:
    return UserError(f"Another process is training in {workdir}. Stop it, or choose another --workdir.")
