"""The complete trees of the user's MPICH. A file replaces one whole, and they differ between versions."""

import json
import mmap
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simcore.algorithms.registry import COLLECTIVES
from simcore.errors import InputError
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.json_file import decode, parse_json
from sweeper.libraries.assumptions import Version
from sweeper.libraries.mpich.algorithms import COMMENT, DEVICE_SUFFIX, LEAVES, Tree, leaf_key

_FIX = "give `base=` your libmpich.so or libmpi.so, or maint/tuning/coll/mpir/generic.json from that version's source"
_LIBRARY_NAMES = ("libmpich.so*", "libmpi.so*", "libmpich*.dylib", "libmpi.*dylib")
_SHARED = b"release_gather bcast cannot"  # A message that is left out with that code.


class Base(NamedTuple):
    path: Path
    tree: Tree
    version: Version  # The oldest that the file's contents allow.
    is_library: bool = False
    device: Tree | None = None  # The ch4 device's tree. A library built with ch3 has none.
    shared_memory: bool = True  # Whether the device has collectives in shared memory, as far as the file shows.


def read_base(path: Path) -> Base:
    """The trees that are built into a library, or the one in a JSON file and the device's beside it."""
    try:
        with path.open("rb") as file:
            is_json = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"")
            if not is_json:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
                    return _from_library(path, binary)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; {_FIX}") from None
    tree = read_tree(path)
    return Base(path, tree, _version(leaf_keys(tree)), device=read_device_tree(_device_path(path)))


def _device_path(path: Path) -> Path:
    beside, in_source = Path(f"{path}{DEVICE_SUFFIX}"), path.resolve().parent.parent / "ch4/generic.json"
    if found := next(filter(Path.exists, (beside, in_source)), None):
        return found
    raise InputError(
        f"{path} is the generic tree, but the ch4 device decides first, and its tree is needed too; copy "
        f"maint/tuning/coll/ch4/generic.json from the same source to {beside}, or give `base=` your libmpich.so "
        "or libmpi.so"
    )


def leaf_keys(tree: Tree) -> set[str]:
    return set(re.findall(r"algorithm=\w+", json.dumps(tree)))


def read_tree(path: Path) -> Tree:
    with blamed(str(path)):
        return _checked(parse_json(decode(read_file(path))))


def read_device_tree(path: Path) -> Tree:
    with blamed(str(path)):
        return _checked_device(parse_json(decode(read_file(path))))


def _from_library(path: Path, binary: mmap.mmap) -> Base:
    texts = re.findall(rb'\{\s*"collective=[^\0]*', binary)
    # The device's own trees start alike, but lack the non-blocking collectives.
    for text in texts:
        if b"collective=ibcast" in text and b"algorithm=MPIR_" in text:
            with blamed(str(path)):
                tree = _checked(parse_json(decode(text)))
                devices = (_checked_device(parse_json(decode(other))) for other in texts if b"composition=" in other)
                device = next(devices, None)
            series = _version({key.decode() for key in re.findall(rb"algorithm=MPIR_\w+", binary)})
            # The release is a string of its own, like those of the libraries that were built in.
            patches = re.findall(rb"\x00%d\.%d\.(\d{1,2})(?=\x00)" % series, binary)
            return Base(path, tree, (*series, *sorted(map(int, patches))[:1]), True, device, binary.find(_SHARED) >= 0)
    raise InputError(f"{path} holds no selection tree of MPICH 4 or later; {_FIX}")


def _version(keys: set[str]) -> Version:
    if leaf_key("allreduce", "ccl") in keys:
        return 5, 0
    named = (leaf for key, leaves in LEAVES.items() for name, leaf in leaves.items() if leaf_key(key, name) in keys)
    return max([(4, 0), *(leaf.since[:2] for leaf in named)])


def _checked(tree: Tree) -> Tree:
    tree = _unspaced(tree, "the top")
    if '"composition=' in json.dumps(tree):
        raise InputError(f"it is a tree of the ch4 device; {_FIX}")
    needed = [f"{prefix}{name}" for prefix in ("", "i") for name in COLLECTIVES]
    if missing := [name for name in needed if f"collective={name}" not in tree]:
        raise InputError(f"it is no complete tree: MPICH would abort at the first {missing[0]}; {_FIX}")
    return tree


def _checked_device(tree: Tree) -> Tree:
    tree = _unspaced(tree, "the top")
    if missing := [name for name in COLLECTIVES if '"composition=' not in json.dumps(tree.get(f"collective={name}"))]:
        raise InputError(
            f"it is no complete tree of the ch4 device, as it has no composition for {missing[0]}; "
            "that tree is maint/tuning/coll/ch4/generic.json in MPICH's source"
        )
    return tree


def _unspaced(tree: object, where: str) -> Tree:
    """Without the spaces in keys and the comments in leaves, which MPICH ignores."""
    if not isinstance(tree, dict):
        raise InputError(f"the value of {where} is no object, but in MPICH's trees every value is one")
    keys = (key for key in tree if not (key.startswith(COMMENT) and where.startswith("'algorithm=")))
    return {key.replace(" ", ""): _unspaced(tree[key], repr(key)) for key in keys}


def find_base() -> Base:
    """The tree of the MPICH whose `mpichversion` is on the PATH."""
    if not (program := shutil.which("mpichversion")):
        raise InputError(
            f"an MPICH file is the library's own tree, patched, and no mpichversion is on the PATH; {_FIX}"
        )
    for path in _libraries(Path(program)):
        try:
            return read_base(path)
        except InputError:  # Open MPI's library has the same name.
            continue
    raise InputError(f"found no selection tree in the library of {program}; {_FIX}")


def has_ucx() -> bool:
    """Whether the MPICH on the PATH can send through UCX."""
    return bool(re.search(r"Device:.*ucx", _output("mpichversion")))


def _libraries(program: Path) -> Iterator[Path]:
    yield from map(Path, re.findall(r"libmpi\S* => (/.*) \(0x", _output("ldd", program)))
    prefix = program.resolve().parents[1]
    folders = [prefix / "lib", prefix / "lib64"]
    folders += [Path(lib.replace("${prefix}", str(prefix))) for lib in re.findall(r"--libdir=(\S+)", _output(program))]
    yield from (path for folder in folders for name in _LIBRARY_NAMES for path in sorted(folder.glob(name)))


def _output(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
