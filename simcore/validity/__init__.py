"""Checks that a schedule can be the collective that it claims to be."""

from simcore.validity.check import Checker, find_fault, sampled_fault

__all__ = ["Checker", "find_fault", "sampled_fault"]
