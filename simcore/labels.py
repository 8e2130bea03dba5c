"""The name of an algorithm with its parameters, as users type it and as results store it."""

import re
from collections.abc import Mapping

from simcore.errors import InputError
from simcore.units import parse_size

USER, TABLE = "user", "table"  # The families of users' functions and of swept tables.


class Label(str):
    """Text such as `openmpi.chain(segment=8192,fanout=2)`, with its parts."""

    __slots__ = ()

    @classmethod
    def of(cls, name: str, parameters: Mapping[str, int]) -> "Label":
        listed = ",".join(f"{key}={value}" for key, value in parameters.items())
        return cls(f"{name}({listed})" if listed else name)

    @property
    def name(self) -> str:
        """`openmpi.chain`"""
        return "".join(self.partition("(")[0].split())

    @property
    def family(self) -> str:
        """`openmpi`"""
        return self.partition(".")[0]

    @property
    def stem(self) -> str:
        """`chain`"""
        return self.name.partition(".")[2]

    @property
    def is_default(self) -> bool:
        """Whether it stands for a library's own decision."""
        return self.stem == "default" and self.family not in (USER, TABLE)

    @property
    def parameters(self) -> dict[str, int]:
        """A value may have a unit, as in `segment=8KiB`."""
        parts = re.fullmatch(r"[^()]+(?:\(((?:\w+=[^=,()]++,?)*+)\))?", "".join(self.split()))
        if not parts:
            raise InputError(f"cannot read the algorithm {self!r}; write it like openmpi.chain(segment=8192,fanout=2)")
        return {name: parse_size(value) for name, value in re.findall(r"(\w+)=([^,]+)", parts[1] or "")}

    def parts(self) -> tuple[str, dict[str, int]]:
        return self.name, self.parameters
