"""One writer for each output, which builds it out of sight and then puts it in place whole."""

import hashlib
import os
import platform
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

if sys.platform != "win32":
    import fcntl

_PREFIX, _DISCARDED = ".neurill-partial-", ".discarded"
_LOCK, _NEW, _EARLIER = "lock", "new", "earlier"
# A lock may not reach another machine, whose folder is left until it has been idle for this long.
_IDLE_SECONDS = 600.0
_MACHINE = f"{platform.node()}\n".encode()
# Whoever only tests a lock holds it for an instant.
_ATTEMPTS, _PAUSE_SECONDS = 10, 0.02


class Claim:
    """The sole right to write a path, until `close` or the end of the process.

    It is a lock in a hidden folder beside the path. Making one also clears away the folders of
    writers that have gone. Use it in a `with` block.

    Attributes:
        path: With its links resolved. Missing parent folders are made.
        draft: Where to build what `publish` moves to `path`. It has the same name.
        lock: A file descriptor. A child process that inherits it shares the claim.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).resolve()
        self._folder = _folder_of(self.path)
        self.draft = self._folder / _NEW / self.path.name
        self.path.parent.mkdir(parents=True, exist_ok=True)
        _sweep_beside(self.path)
        self.lock = _acquire(path, self._folder)
        try:
            _restore(self._folder)
            for name in (_NEW, _EARLIER):
                shutil.rmtree(self._folder / name, ignore_errors=True)
                (self._folder / name).mkdir()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def publish(self) -> None:
        """Move the draft to the path. A file never takes the place of a folder."""
        if self.path.is_dir() and self.draft.is_dir():
            self.path.rename(self._folder / _EARLIER / self.path.name)
        self.draft.replace(self.path)

    def close(self) -> None:
        _discard(self._folder, self.lock)


def check_unclaimed(path: Path | str) -> None:
    """Refuse a path that is being written. What killed writers left beside it goes first."""
    _sweep_beside(place := Path(path).resolve())
    if _folder_of(place).exists():
        Claim(path).close()


@contextmanager
def replacing(path: Path | str) -> Iterator[Path]:
    """The block writes a file at the path that it gets, which then takes the place of `path`."""
    with failures_named(path), Claim(path) as claim:
        yield claim.draft
        with claim.draft.open("r+b") as file:  # a network drive may admit only now that it is full
            os.fsync(file.fileno())
        if claim.path.exists():
            shutil.copymode(claim.path, claim.draft)
        claim.publish()


@contextmanager
def failures_named(path: Path | str) -> Iterator[None]:
    """Put the output's name to what the system says, in place of a hidden folder's or none."""
    try:
        yield
    except OSError as error:
        if not error.strerror:
            raise
        raise type(error)(
            f"Cannot write {path}: {error.strerror}. Choose a folder that is writable and has room."
        ) from error


def _folder_of(path: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()
    return path.parent / f"{_PREFIX}{digest[:16]}"


def _acquire(path: Path | str, folder: Path) -> int:
    for _ in range(_ATTEMPTS):
        folder.mkdir(exist_ok=True)
        with suppress(BlockingIOError, FileNotFoundError):
            return _lock(folder)
        time.sleep(_PAUSE_SECONDS)
    raise FileExistsError(f"{path} is being written by another process. Choose another name.")


def _lock(folder: Path) -> int:
    """Raises BlockingIOError if another holds the lock. A lock that works names its machine."""
    lock = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        locked = _flock(lock)
        if not os.path.samestat(os.fstat(lock), (folder / _LOCK).stat()):
            raise BlockingIOError  # its last holder discarded the folder in the meantime
        with suppress(OSError):  # a full disk is the very one to clear
            os.ftruncate(lock, 0)
            os.write(lock, _MACHINE if locked else b"")
    except BaseException:
        os.close(lock)
        raise
    return lock


def _flock(lock: int) -> bool:
    """False on Windows, and on file systems without locks."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _sweep_beside(path: Path) -> None:
    for folder in path.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            _sweep(folder)


def _sweep(folder: Path) -> None:
    """Remove a writer's folder if the writer has gone."""
    if folder.suffix == _DISCARDED:
        return shutil.rmtree(folder)
    if (folder / "old").exists() and (folder / _NEW).exists():
        return None  # release 0.1.0 was killed while the earlier store was nowhere else
    local = (folder / _LOCK).exists() and (folder / _LOCK).read_bytes() == _MACHINE
    if local or _is_idle(folder):
        _discard(folder, _lock(folder))


def _is_idle(folder: Path) -> bool:
    since = time.time() - _IDLE_SECONDS
    return all(path.lstat().st_mtime < since for path in [folder, *folder.rglob("*")])


def _restore(folder: Path) -> None:
    """Put back an earlier store whose successor never took its place."""
    for earlier in (folder / _EARLIER).glob("*"):
        place = folder.parent / earlier.name
        if (folder / _NEW / earlier.name).exists() and not place.exists():
            earlier.rename(place)


def _discard(folder: Path, lock: int) -> None:
    """The folder leaves its name first, which is then free for the next writer."""
    discarded = folder.with_name(f"{_PREFIX}{uuid.uuid4().hex}{_DISCARDED}")
    try:
        _restore(folder)
        try:
            folder.rename(discarded)
        except OSError:  # on a full disk, or on Windows while the lock is open
            discarded = folder
    finally:
        os.close(lock)
    shutil.rmtree(discarded, ignore_errors=True)
