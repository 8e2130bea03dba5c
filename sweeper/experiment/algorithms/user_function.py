"""Running an algorithm from a user's Python file."""

import ast
import builtins
import hashlib
import importlib.util
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from simcore.algorithms.registry import Algorithm, define
from simcore.errors import InputError, NotApplicable, unknown
from sweeper.experiment.algorithms import syntax
from sweeper.experiment.algorithms.helpers import (
    PROVIDED,
    Imports,
    find_module,
    imports_of,
    installed_digest,
    is_installed,
)
from sweeper.experiment.files import Files
from sweeper.inputs.errors import untrusted

_NUMBERS = itertools.count()
_namespaces: dict[str, "_Namespace"] = {}  # By the name of their package.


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
        names = _Namespace(user.imports).run(user.source, user.file)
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
    if "truth value of an array" in message:
        return f"{message}; comm.rank holds all ranks, so write where= in place of if"
    return message


class _Namespace(Loader):
    """Runs a user's file with the very helpers that were read for it. The class is the finder on `sys.meta_path`.

    Python would keep a helper as it first found it, in a notebook or a worker, and has one module of each name. So the
    helpers become modules of a new package, to which the imports in the user's code are redirected.
    """

    def __init__(self, imports: Imports) -> None:
        self._name = f"collsweep_user_{next(_NUMBERS)}"
        self._helpers = {helper.module: helper for helper in imports.helpers}
        self._installed = dict(imports.installed)
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=importlib.__getattribute__)

    def run(self, source: bytes, file: str) -> dict[str, Any]:
        """The file's names."""
        _namespaces[self._name] = self
        if _Namespace not in sys.meta_path:
            sys.meta_path.insert(0, _Namespace)
        module = sys.modules[self._name] = ModuleType(self._name)  # Dataclasses look their module up.
        module.__path__ = []
        self._execute(source, file, module)
        return vars(module)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None, /) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if (namespace := _namespaces.get(package)) is None:
            return None
        if helper := namespace._helpers.get(module):
            return ModuleSpec(name, namespace, is_package=helper.is_package)
        if module in namespace._installed:  # A compiled module in a package of helpers.
            return PathFinder.find_spec(name, [str(Path(namespace._helpers[module.rpartition(".")[0]].path).parent)])
        return None

    def exec_module(self, module: ModuleType) -> None:
        helper = self._helpers[module.__name__.partition(".")[2]]
        module.__file__ = helper.path
        self._execute(helper.source, helper.file, module)

    def _execute(self, source: bytes, file: str, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, file, "exec"), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and top in self._helpers:
            module = builtins.__import__(f"{self._name}.{name}", fromlist=fromlist)
            return module if fromlist else sys.modules[f"{self._name}.{top}"]
        if not level and top not in PROVIDED and top != self._name:
            self._check(top)
        module = builtins.__import__(name, globals, locals, fromlist, level)
        return self._importlib if module is importlib else module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if name.startswith("."):
            name = importlib.util.resolve_name(name, package)
        return self._import(name, fromlist=["__name__"])

    def _check(self, name: str) -> None:
        """Refuses code that the algorithm's digest does not cover, since an edit to it would leave stale times."""
        spec = find_module(name)
        if spec and name in self._installed:
            if installed_digest(spec) != self._installed[name]:
                raise InputError(f"the package {name} is not the client's; install the same one, and restart Python")
        elif (spec and not is_installed(spec)) or (not spec and name in sys.modules):
            raise InputError(
                f"cannot tell from the text where {name} comes from, so its edits would go unnoticed; "
                f"write `import {name}`, and put it beside the algorithm's file or on PYTHONPATH"
            )
