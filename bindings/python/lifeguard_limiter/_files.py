"""Opens store files, and chooses the file of middleware that is given no store."""
import hashlib
import os
import stat
import tempfile
import traceback
import weakref
from collections.abc import Callable
from pathlib import Path

from . import _native


class Store:
    """A store in this process's memory, or in the file at `path`."""

    def __init__(self, path: bytes | None, size: int, clock: Callable[[], int] | None) -> None:
        try:
            self.handle = _native.open_store(path, size, clock)
        except _native.StoreError as error:
            raise _native.StoreError(f"{os.fsdecode(path or b'memory')}: {error}") from None


open_files: weakref.WeakValueDictionary[object, Store] = weakref.WeakValueDictionary()


def open_file(path: bytes, size: int, clock: Callable[[], int] | None) -> Store:
    """An application may have hundreds of limiters, so those of one file share its mapping."""
    def identity() -> object:
        about = os.stat(path)
        return about.st_dev, about.st_ino, clock

    store = open_files.get(identity()) if os.path.exists(path) else None
    if store is None:
        store = Store(path, size, clock)
        open_files[identity()] = store
    return store


def find_importer() -> str:
    folder = os.path.dirname(__file__)
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return next((file for file in files
                 if not file.startswith("<") and os.path.dirname(file) != folder), "")


# These are the same in all workers of an application, however they were started.
APPLICATION = [os.path.realpath(find_importer()), os.path.realpath(".")]


def default_path() -> Path:
    folder = Path(tempfile.gettempdir(), f"lifeguard-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    about = folder.lstat()
    if not stat.S_ISDIR(about.st_mode) or about.st_uid != os.geteuid() or about.st_mode & 0o077:
        raise _native.StoreError(f"{folder} is not a folder that only this user can use; remove it,"
                                 " or give a path as `store`")
    return folder / hashlib.sha256(os.fsencode("\0".join(APPLICATION))).hexdigest()[:32]
