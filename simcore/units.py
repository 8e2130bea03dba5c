"""Sizes, rates and times as people type them, to and from bytes and seconds."""

import re
from decimal import Decimal
from numbers import Real

from simcore.errors import InputError

MAX_SIZE = 1 << 62
_LARGEST = Decimal("1e30")
_QUANTITY = re.compile(r"\+?((?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)\s*([^\d.,]*)")
_POWERS = {prefix: power for power, prefix in enumerate(["", *"kmgtp"])}
_SIZE_UNIT = re.compile(r"(?:([kmgtp])(i?))?(b|bytes?|)", re.IGNORECASE | re.ASCII)
_RATE_UNIT = re.compile(r"(?:([kmgtp])(i?))?(b|bits?|bytes?) ?(ps|/ ?s|/ ?sec|e|)", re.IGNORECASE | re.ASCII)
_SPEED_UNIT = re.compile(r"([kmgtp]?)(?:f|flops?|flops?/s)|", re.IGNORECASE | re.ASCII)
_MESSAGES_UNIT = re.compile(r"([kKMG]?) ?(?:msgs?|messages)?(?:/ ?s|pps)?")
_SECONDS = {
    name: Decimal(seconds)
    for seconds, names in {
        "1e-12": ["ps"],
        "1e-9": ["ns", "nsec"],
        "1e-6": ["us", "usec", "\N{GREEK SMALL LETTER MU}s"],  # casefold() turns the micro sign into mu.
        "1e-3": ["ms", "msec"],
        "1": ["", "s", "sec"],
        "60": ["min"],
        "3600": ["h"],
    }.items()
    for name in names
}
_EXAMPLES = {
    "size": "4096, 4KiB, 4k or 1MB",
    "bandwidth": "100Gbps or 12.5GB/s",
    "time": "300ns, 1.5us or 2ms",
    "speed": "10Gflops",
    "message rate": "50M/s or 800k/s",
    "number": "2 or 0.75",
}


def _wrong(value: object, kind: str, why: str = "") -> InputError:
    return InputError(f"{value!r:.80} is not a {kind}{': ' + why if why else ''}; write it like {_EXAMPLES[kind]}")


def _split(value: object, kind: str) -> tuple[Decimal, str]:
    """The number and the unit. Decimals keep 1.5us and 1.5e-6 the same float."""
    text = str(value).strip() if isinstance(value, str | Real) else ""
    match = _QUANTITY.fullmatch(text) if len(text) < 80 else None
    if not match:
        why = "it is negative" if text.startswith("-") else "a comma is ambiguous" if "," in text else ""
        raise _wrong(value, kind, why)
    if Decimal(match[1]) > _LARGEST:
        raise _wrong(value, kind, "it is too large")
    return Decimal(match[1]), match[2]


def parse_number(value: object) -> float:
    """A number of 0 or more without a unit, which YAML may have left as text (1e6)."""
    number, unit = _split(value, "number")
    if unit:
        raise _wrong(value, "number")
    return float(number)


def parse_size(value: object) -> int:
    """Bytes. 4k, 4KiB and 4KB are 4096, and 4M is 4MiB, as in MPI's tools; kB, MB and GB are powers of 1000."""
    number, unit = _split(value, "size")
    match = _SIZE_UNIT.fullmatch(unit)
    if not match:
        raise _wrong(value, "size", f"the unit {unit!r} is unknown")
    prefix, binary, noun = match.groups("")
    if noun == "b" and not binary:
        raise _wrong(value, "size", f"{unit!r} may mean bits")
    nbytes = number * (1024 if binary or not noun or prefix == "K" else 1000) ** _POWERS[prefix.lower()]
    if nbytes > MAX_SIZE:
        raise _wrong(value, "size", "it is too large")
    if nbytes % 1:
        raise _wrong(value, "size", "it is not a whole number of bytes")
    return int(nbytes)


def parse_bandwidth(value: object) -> float:
    """Bytes per second, above 0. A small b is bits and a capital B bytes; a bare number is bytes per second."""
    number, unit = _split(value, "bandwidth")
    if unit:
        match = _RATE_UNIT.fullmatch(unit)
        if not match or (not match[4] and not match[3].lower().startswith("bit")):
            raise _wrong(value, "bandwidth", f"the unit {unit!r} does not say bits or bytes per second")
        prefix, binary, noun, per = match.groups("")
        # Typed all in one case, b and B tell nothing. Only "gbps" is settled by custom.
        if len(noun) == 1 and prefix and per.lower() != "e" and (unit.isupper() or (unit.islower() and per != "ps")):
            raise _wrong(value, "bandwidth", f"{unit!r} may mean bits or bytes")
        in_bytes = noun.lower().startswith("byte") or (noun == "B" and per.lower() != "e")
        number = number * (1024 if binary else 1000) ** _POWERS[prefix.lower()] / (1 if in_bytes else 8)
    elif 0 < number < 100_000:
        raise _wrong(value, "bandwidth", "it needs a unit")
    if number < 1:
        raise _wrong(value, "bandwidth", "it must be at least 1 B/s")
    return float(number)


def parse_time(value: object) -> float:
    """Seconds. A bare number is seconds."""
    number, unit = _split(value, "time")
    if unit.casefold() not in _SECONDS:
        raise _wrong(value, "time", f"the unit {unit!r} is unknown")
    return float(number * _SECONDS[unit.casefold()])


def parse_speed(value: object) -> float:
    """Floating-point operations per second, above 0."""
    number, unit = _split(value, "speed")
    match = _SPEED_UNIT.fullmatch(unit)
    if not match or not float(number):
        raise _wrong(value, "speed")
    return float(number * 1000 ** _POWERS[(match[1] or "").lower()])


def parse_rate(value: object) -> float:
    """Messages per second, from 1."""
    number, unit = _split(value, "message rate")
    if not (match := _MESSAGES_UNIT.fullmatch(unit)):
        raise _wrong(value, "message rate", f"the unit {unit!r} is unknown")
    if (rate := float(number * 1000 ** _POWERS[match[1].lower()])) < 1:
        raise _wrong(value, "message rate", "it must be at least 1/s")
    return rate


def format_size(nbytes: int) -> str:
    """Exact, in the largest binary unit that divides it: 4KiB, 1500B."""
    for power, prefix in ((40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
        if nbytes and nbytes % (1 << power) == 0:
            return f"{int(nbytes) >> power}{prefix}B"
    return f"{int(nbytes)}B"


def _scaled(value: float, units: dict[str, float]) -> str:
    """Four digits in the largest unit that fits, of those given in descending order."""
    value = float(f"{value:.4g}")
    unit = next((unit for unit, scale in units.items() if abs(value) >= scale), list(units)[-1])
    return f"{value / units[unit]:.4g}{unit}"


def format_bandwidth(bytes_per_second: float) -> str:
    return _scaled(bytes_per_second, {"TB/s": 1e12, "GB/s": 1e9, "MB/s": 1e6, "kB/s": 1e3, "B/s": 1})


def format_time(seconds: float) -> str:
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}) if seconds else "0s"


def format_rate(per_second: float) -> str:
    return _scaled(per_second, {"G/s": 1e9, "M/s": 1e6, "k/s": 1e3, "/s": 1})


def format_speed(flops: float) -> str:
    return _scaled(flops, {"Tflops": 1e12, "Gflops": 1e9, "Mflops": 1e6, "kflops": 1e3, "flops": 1})
