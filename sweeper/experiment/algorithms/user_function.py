"""An algorithm in a user's own Python file."""

import ast
import hashlib
import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any

from simcore.algorithms.registry import Algorithm, define
from simcore.errors import InputError, NotApplicable, unknown
from sweeper.experiment.algorithms import syntax
from sweeper.experiment.algorithms.helpers import Imports, imports_of
from sweeper.experiment.algorithms.namespace import Namespace
from sweeper.experiment.files import Files
from sweeper.inputs.errors import untrusted

_ARRAY_IN_IF = "truth value of an array"


@dataclass(frozen=True)
class UserFunction:
    """The file runs when the algorithm is first needed, and only if it is `trusted`."""

    name: str
    collective: str
    function: str
    file: str
    source: bytes = field(repr=False)
    trusted: bool
    imports: Imports = field(repr=False)
    digest: str

    @classmethod
    def read(cls, function: str, collective: str, file: str, files: Files) -> "UserFunction":
        source = files.read(file)
        reached = syntax.code_behind(function, syntax.parse(source, file))
        imports = imports_of(reached, file, files)
        digest = hashlib.sha256(f"{function}\n{imports.digest}\n{ast.unparse(reached)}".encode()).hexdigest()
        return cls(f"user.{function}", collective, function, file, source, files.trusted, imports, digest)

    def algorithm(self, collective: str) -> Algorithm | None:
        return _define(self) if collective == self.collective else None

    def selector(self) -> None:
        return None


@lru_cache(maxsize=64)
def _define(user: UserFunction) -> Algorithm:
    """The only place where a user's Python starts to run, so the only one that has to ask for consent."""
    if not user.trusted:
        raise untrusted(f"{user.name} is Python code that came with a result ({user.file}), and would run as you")
    try:
        names = Namespace(user.imports).run(user.source, user.file)
    except (Exception, SystemExit) as error:
        raise InputError(_located(error, user)) from None
    functions = {name: value for name, value in names.items() if callable(value)}
    if user.function not in functions:
        raise InputError(f"{user.file}: {unknown('function', user.function, functions)}")
    try:
        inspect.signature(functions[user.function]).bind("comm", "call")
    except TypeError:
        raise InputError(
            f"{user.file}: {user.function} must take (comm, call), and parameters only with defaults, as in "
            f"`def {user.function}(comm, call, *, segment=0)`"
        ) from None
    if inspect.isgeneratorfunction(functions[user.function]):
        raise InputError(f"{user.file}: {user.function} must not yield; its calls on comm make the schedule")
    return define(user.collective, user.name, _blaming(functions[user.function], user))


def _blaming(function: Callable[..., None], user: UserFunction) -> Callable[..., None]:
    """Only a line of text comes back from a worker, so it must say where the function failed."""

    @wraps(function)
    def build(*arguments: Any, **parameters: int) -> None:
        try:
            function(*arguments, **parameters)
        except (NotApplicable, MemoryError):
            raise
        except Exception as error:
            raise InputError(_located(error, user)) from error

    return build


def _located(error: BaseException, user: UserFunction) -> str:
    files = {user.file, *(helper.file for helper in user.imports.helpers)}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else user.file
    message = f"{where}: {error}" if isinstance(error, InputError) else f"{where}: {type(error).__name__}: {error}"
    if isinstance(error, ModuleNotFoundError):
        return f"{message}; put it beside {user.file}, or install it here and on every worker"
    if _ARRAY_IN_IF in message:
        return f"{message}; comm.rank holds all ranks, so write where= in place of if"
    return message
