"""The gallery's SQLite file: opening it safely, transactions, and errors in the user's terms."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdk.errors import GalleryError

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"dVis", "big")
_PATIENCE = 60  # Seconds to wait for another process's write.
_CHECKED_BYTES = 32 << 20  # Up to this size, every page is checked on opening. Beyond, pages are checked as read.
_SETTINGS = (
    "synchronous = EXTRA",  # A commit deletes the journal. Without this, a power cut could bring it back.
    "fullfsync = ON",  # On macOS a plain sync stops at the drive's cache.
    "secure_delete = ON",
    "temp_store = MEMORY",  # No copies of rows in temporary files.
    "trusted_schema = OFF",
    "cell_size_check = ON",
)
_ADVICE = {
    "locked": f"Another process has held it for {_PATIENCE} seconds. Try again when that is done.",
    "full": "Free some space and try again. The gallery is as it was.",
    "I/O": "Check the disk and its free space. The gallery is as it was.",
    "readonly": "Check the permissions of the file and its folder.",
    "unable to open": "Check the path, and the permissions of the file and its folder.",
}
_RESTORE = "It is damaged or not a gallery, and was left as it is. Restore a backup, or choose another path."
_inherited: list[sqlite3.Connection] = []  # Closing a parent's connection in its child would drop the child's locks.


class Database:
    """One connection, which follows its file through a fork or a replacement. With no path, it is in memory."""

    def __init__(self, path: Path | None, create: Callable[[sqlite3.Connection], None] | None) -> None:
        """`create` makes the tables in a new file. Without it, the file must exist."""
        self.name = f"Gallery '{path}'" if path else "The gallery"
        self._path = path and path.absolute()
        self._process, self._lock = os.getpid(), threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._file: tuple[int, int] | None = None
        with self._explained():
            if self._path and create:
                with suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            self._connect(create)

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing, and on the disk when it ends. One within another joins it."""
        if self._process != os.getpid():
            self._leave_parent()
        with self._lock:
            if self._connection is not None and self._connection.in_transaction:
                yield self._connection
                return
            with self._explained():
                if self._connection is None:
                    raise GalleryError(f"{self.name} is closed. Open it again.")
                if self._file != self._identity():
                    self._connect(None)
                with _transaction(self._connection, write):
                    yield self._connection

    def close(self) -> None:
        if self._process != os.getpid():
            self._leave_parent()
        with self._lock:
            if self._connection is not None and self._connection not in _inherited:
                self._connection.close()
            self._connection = None

    def damaged(self, cause: str) -> GalleryError:
        return GalleryError(f"{self.name} cannot be used ({cause}). {_RESTORE}")

    def _leave_parent(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()
        if self._path and self._connection:
            _inherited.append(self._connection)
            self._file = None

    def _identity(self) -> tuple[int, int] | None:
        status = self._path and os.stat(self._path)
        return (status.st_dev, status.st_ino) if status else None

    def _connect(self, create: Callable[[sqlite3.Connection], None] | None) -> None:
        file, address = self._identity(), f"{self._path.as_uri()}?mode=rw" if self._path else ":memory:"
        connection = sqlite3.connect(
            address, timeout=_PATIENCE, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
            connection.execute("PRAGMA user_version")  # Rolls back what a crash left, even a half-made file.
            if create and self._is_empty():
                with _transaction(connection, write=True):
                    if self._is_empty():  # Another process may have been quicker.
                        if self._path:
                            self._path.chmod(0o600)
                        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                        connection.execute(f"PRAGMA user_version = {FORMAT}")
                        create(connection)
            self._check(connection)
        except BaseException:
            connection.close()
            raise
        self.close()
        self._connection, self._file = connection, file

    def _is_empty(self) -> bool:
        return not self._path or self._path.stat().st_size == 0

    def _check(self, connection: sqlite3.Connection) -> None:
        def pragma(name: str) -> int | str:
            value: int | str = connection.execute(f"PRAGMA {name}").fetchone()[0]
            return value

        if pragma("application_id") != _APPLICATION_ID:
            raise self.damaged("deepvisage did not write it")
        if (version := pragma("user_version")) != FORMAT:
            raise GalleryError(f"{self.name} has format {version} and this release reads {FORMAT}. Upgrade deepvisage.")
        if self._path and self._path.stat().st_size <= _CHECKED_BYTES and pragma("integrity_check(1)") != "ok":
            raise self.damaged("SQLite's integrity check fails")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            advice = next((advice for word, advice in _ADVICE.items() if word in str(error)), _RESTORE)
            raise GalleryError(f"{self.name} cannot be used ({error}). {advice}") from error
        except OSError as error:
            raise GalleryError(f"{self.name} cannot be opened ({error.strerror}). Check the path.") from error


@contextmanager
def _transaction(connection: sqlite3.Connection, write: bool) -> Iterator[None]:
    try:
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield
        connection.commit()
    finally:
        connection.rollback()
