"""Writes a site's folder over an earlier one, and touches no file that an export did not write."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from simcore.errors import InputError
from sweeper.inputs.files import read_file, replace_files

MANIFEST = "collsweep.sha256"  # As `sha256sum` writes it.


def write_folder(folder: Path, texts: Mapping[str, str]) -> list[Path]:
    """`texts` are by relative path, and come into place in their order. One that starts with `#!` is a program."""
    contents = {name: text.encode(errors="replace") for name, text in texts.items()}
    manifest = "".join(f"{_digest(content)}  {name}\n" for name, content in contents.items())
    try:
        ours = _unchanged_files(folder)
        for name, content in contents.items():
            if (path := folder / name).exists() and path not in ours and read_file(path) != content:
                raise InputError(f"{path} is not as an export wrote it; move it away, or choose another folder")
        files = {folder / name: content for name, content in (contents | {MANIFEST: manifest.encode()}).items()}
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        replace_files(files)
        for path in (path for path, content in files.items() if content.startswith(b"#!")):
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)
        for path in ours - set(files):
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}; choose another folder") from None
    return list(files)


def _unchanged_files(folder: Path) -> set[Path]:
    """Those of the last export."""
    lines = read_file(folder / MANIFEST).decode(errors="replace").splitlines() if (folder / MANIFEST).exists() else []
    listed = {folder / name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    inside = (path for path in listed if path.is_file() and path.resolve().is_relative_to(folder.resolve()))
    return {path for path in inside if _digest(read_file(path)) == listed[path]}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
