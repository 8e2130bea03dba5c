"""Reading and writing users' files."""

import glob
import os
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from simcore.errors import InputError
from simcore.network.files import read_limited

OUTPUTS = Path("outputs")
DEFAULT_CACHE = OUTPUTS / "cache.sqlite"
MAX_FILE_BYTES = 256 << 20
_ABANDONED_SECONDS = 60


def read_file(path: Path) -> bytes:
    return read_limited(path, "file", MAX_FILE_BYTES)


def write_output(path: Path, content: str | bytes, inputs: Iterable[Path | None] = ()) -> None:
    """Refuses to replace one of the command's `inputs`."""
    if path.is_file() and any(file and file.is_file() and file.samefile(path) for file in inputs):
        raise InputError(f"{path} is an input of this command; choose another file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another file") from None


def replace_files(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Moves the files into place, in order, once all are on the disk, so that a crash never leaves half of one."""
    drafts = {path: path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        for path, draft in drafts.items():
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()
    for path in contents:
        for draft in path.parent.glob(f".{glob.escape(path.name)}.*.tmp"):  # A killed sweep leaves its drafts.
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()
