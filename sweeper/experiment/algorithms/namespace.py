"""Running a user's file with the very helpers that were read for it.

Python would keep a helper as it first found it, in a notebook or a worker, and has one module of each name. So the
helpers become modules of a new package, to which the imports in the user's code are redirected.
"""

import builtins
import importlib.util
import itertools
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from simcore.errors import InputError
from sweeper.experiment.algorithms.helpers import PROVIDED, Imports, find_module, installed_digest, is_installed

_NUMBERS = itertools.count()
_namespaces: dict[str, "Namespace"] = {}  # By the name of their package.


class Namespace(Loader):
    """The class is the finder on `sys.meta_path`, and an instance loads the modules of one package."""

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
        if Namespace not in sys.meta_path:
            sys.meta_path.insert(0, Namespace)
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
