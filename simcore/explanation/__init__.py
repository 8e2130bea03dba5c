"""Why one call of a collective takes the time that it does."""

from simcore.explanation.summary import Explanation, explain_case

__all__ = ["Explanation", "explain_case"]
