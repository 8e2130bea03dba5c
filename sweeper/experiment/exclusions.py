"""The `exclude` list."""

from collections.abc import Callable, Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any

from simcore.errors import InputError, unknown
from simcore.labels import Label
from sweeper.experiment.settings import dimension_named, is_between, parse_axis, span
from sweeper.inputs import values
from sweeper.inputs.errors import blamed

Condition = Callable[[Any], bool]
Exclusion = Mapping[str, Condition]
"""Leaves out the cells that meet its condition in every dimension that it names."""


def parse_exclusions(section: Any, dimensions: Collection[str], platforms: Mapping[str, str]) -> list[Exclusion]:
    """`platforms` gives the label of each platform by its name as typed."""
    exclusions: list[Exclusion] = []
    for rule in values.listed(section):
        exclusion = {}
        for key, listed in values.mapping(rule).items():
            if (dimension := dimension_named(key)) not in dimensions:
                raise unknown("dimension", key, dimensions)
            with blamed(key):
                exclusion[dimension] = _any_of(dimension, listed, platforms)
        if not exclusion:
            raise InputError("an empty rule would leave out every cell; write {algorithm: NAME, nodes: 64..1024}")
        exclusions.append(exclusion)
    return exclusions


def _any_of(dimension: str, listed: Any, platforms: Mapping[str, str]) -> Condition:
    conditions = values.several(listed, lambda item: _condition(dimension, item, platforms))
    return lambda value: any(condition(value) for condition in conditions)


def _condition(dimension: str, item: Any, platforms: Mapping[str, str]) -> Condition:
    if dimension == "workload":
        return lambda name: fnmatchcase(name, values.text(item))
    if dimension in ("algorithm", "selector"):
        pattern, fixed = Label(values.text(item)).parts()
        return lambda found: fnmatchcase(found.origin.name, pattern) and fixed.items() <= found.parameters.items()
    if dimension == "platform":
        return lambda label: fnmatchcase(label, platforms.get(values.text(item), values.text(item)))
    if dimension == "collective":
        return {values.collective(item)}.__contains__
    if ends := span(dimension, item):
        return lambda value: is_between(dimension, value, ends)
    return parse_axis([item], dimension).__contains__
