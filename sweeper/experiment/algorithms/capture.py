"""Writing a Python function as a file, so that it can be cached, sent to workers and stored like any other.

The file has the function's source, that of the functions beside it that it calls, and the present values of the
variables that they use. Whatever comes from another module is imported.
"""

import __future__

import ast
import dis
import hashlib
import inspect
import keyword
import linecache
import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from simcore.errors import InputError
from sweeper.inputs.errors import blamed

# The name of such a file in `Files.contents`, with that of one of its helpers if the name is the helper's.
CAPTURED_FILE = re.compile(r"(functions/[0-9a-f]{12})/(user\.\w+\.py)(?:: ((?:\w+/)*\w+\.py))?")
_USE_A_FILE = "put it into a .py file, and import it from there"
# Python chooses among these by what else it compiles at the same time, and a notebook compiles one statement at a time.
_CONTEXTUAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


def function_entry(value: Any, code: dict[str, bytes]) -> Any:
    """An entry of `algorithms` with a file, which is added to `code`, in place of its function. Other values stay."""
    entry = {"function": value} if callable(value) else value
    if not (isinstance(entry, Mapping) and callable(entry.get("function"))):
        return value
    function = inner = entry["function"]
    while isinstance(inner, partial):
        inner = inner.func
    name = str(entry.get("name") or getattr(inner, "__name__", type(inner).__name__))
    if not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{name} is no name for an algorithm; write {{'function': f, 'name': 'my_ring'}}")
    with blamed(f"config: cannot store the function {name}"):
        try:
            source = _Module(getattr(inspect.unwrap(inner), "__globals__", None)).source(name, function)
        except InputError:  # A function of a module can still be imported, with whatever it uses.
            source = _Module(None).source(name, function)
    file = f"functions/{hashlib.sha256(source).hexdigest()[:12]}/user.{name}.py"
    code[file] = source
    others = {key: item for key, item in entry.items() if key not in ("name", "function")}
    return {"file": file, "function": name, **others}


class _Module:
    """The text of one file. Functions whose globals are `home` are copied, even if they could be imported."""

    def __init__(self, home: dict[str, Any] | None) -> None:
        self._home = home
        self._imports: set[str] = set()
        self._statements: list[str] = []
        self._values: dict[str, Any] = {}  # By their names in the file.
        self._pending: list[tuple[str, Any]] = []

    def source(self, name: str, function: Any) -> bytes:
        try:
            entry = self._expression(function)
            while self._pending:
                self._bind(*self._pending.pop(0))
        except RecursionError:
            raise InputError(f"it uses a value that contains itself; {_USE_A_FILE}") from None
        self._bind(name, function, entry)
        imports = "\n".join(["from __future__ import annotations", *sorted(self._imports)])
        return "\n\n".join([imports, *self._statements]).encode() + b"\n"

    def _bind(self, name: str, value: Any, expression: str | None = None) -> None:
        if name not in self._values or self._values[name] is not value:
            with blamed(name):
                expression = expression or self._expression(value)
        if name not in self._values:
            self._values[name] = value
            self._statements.append(f"{name} = {expression}")
        elif self._values[name] is not value and expression != self._expression(self._values[name]):
            raise InputError(f"it uses two different values that are both called {name}; rename one")

    def _expression(self, value: Any) -> str:
        """Code that makes an equal value, and that is the same in every process."""
        kind = type(value)
        if value is None or value is ... or kind in (bool, int, str, bytes, range, complex):
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        for name, known in self._values.items():  # Two names of one object stay one object.
            if known is value:
                return name
        if kind is dict:
            pairs = (f"{self._expression(key)}: {self._expression(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind in (list, tuple, set, frozenset):
            items = [self._expression(item) for item in value]
            text = f"[{', '.join(items if kind in (list, tuple) else sorted(items))}]"
            return text if kind is list else f"{kind.__name__}({text})"
        if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufU" and value.size < 1e6:
            array = f"{self._expression(np.array)}({self._expression(value.tolist())}, '{value.dtype}')"
            return f"{array}.reshape({value.shape})" if kind is np.ndarray else f"{array}[()]"
        if kind is partial:
            arguments = f"*{self._expression([value.func, *value.args])}, **{self._expression(value.keywords)}"
            return f"{self._expression(partial)}({arguments})"
        if isinstance(value, ModuleType) and value.__name__ != "__main__":
            return self._import(value.__name__)
        module, name = getattr(value, "__module__", None) or "numpy", getattr(value, "__name__", "")
        home = sys.modules.get(module)
        if getattr(home, name, None) is value and module != "__main__" and vars(home) is not self._home:
            return f"{self._import(module)}.{name}"
        if hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):
            return f"{self._expression(cache)}({self._expression(value.__wrapped__)})"
        if isinstance(value, FunctionType):
            return self._define(value)
        what = "a class" if isinstance(value, type) else f"a value of the type {kind.__name__}"
        raise InputError(f"{what} cannot be written as text; make it within the function, or {_USE_A_FILE}")

    def _import(self, module: str) -> str:
        alias = f"_{module.replace('.', '_')}_module"
        self._imports.add(f"import {module} as {alias}")
        return alias

    def _define(self, function: FunctionType) -> str:
        """Adds the function's definition, and returns the name that it has there."""
        node = _definition(function.__code__)
        name = node.name = f"_{node.name}_{len(self._values)}"
        self._values[name] = function
        variables = _globals(function) | _closure(function, node)
        # A default has the value that it had when the function was defined.
        keywords = function.__kwdefaults__ or {}
        node.args.defaults = [ast.Name(self._expression(value)) for value in function.__defaults__ or ()]
        node.args.kw_defaults = [
            ast.Name(self._expression(keywords[arg.arg])) if arg.arg in keywords else None
            for arg in node.args.kwonlyargs
        ]
        self._statements.append(ast.unparse(node))
        for key, value in vars(function).items():  # Such as `__wrapped__`, which gives a decorated one its parameters.
            self._statements.append(f"{name}.{key} = {self._expression(value)}")
        for variable, value in variables.items():
            self._pending.append((variable, value))
            if isinstance(value, ModuleType):  # `import scipy.sparse` binds only scipy.
                names = (f"{value.__name__}.{part}" for code in _codes(function.__code__) for part in code.co_names)
                for submodule in filter(sys.modules.__contains__, names):
                    self._import(submodule)
        return name


def _globals(function: FunctionType) -> dict[str, Any]:
    """Those that it reads."""
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    for name in sorted({"globals", "eval", "exec"}.intersection(names)):
        raise InputError(f"{name}() hides which values it uses; {_USE_A_FILE}")
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def _closure(function: FunctionType, node: ast.FunctionDef) -> dict[str, Any]:
    """The variables of the functions around it. In the file they are globals, so this renames them in `node`."""
    rebound = {name for code in _codes(function.__code__) for name in (*code.co_varnames, *code.co_cellvars)}
    renamed = {name: name if name in rebound else f"{node.name}_{name}" for name in function.__code__.co_freevars}
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name):
            inner.id = renamed.get(inner.id, inner.id)
    found = {}
    for name, cell in zip(renamed.values(), function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            found[name] = cell.cell_contents
    return found


def _definition(code: CodeType) -> ast.FunctionDef:
    """The function's source without its decorators, from its file or from a notebook's cell."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | (code.co_flags & __future__.annotations.compiler_flag)
    text = "".join(linecache.getlines(code.co_filename))
    if not text:
        raise InputError(f"Python did not keep the source of {code.co_name}; {_USE_A_FILE}")
    for retry in (True, False):
        with suppress(SyntaxError):
            if _steps(code) in map(_steps, _codes(compile(text, code.co_filename, "exec", flags, True), code)):
                break
        if not retry:
            raise InputError(f"{code.co_filename} has changed since Python read it; load it again")
        linecache.checkcache(code.co_filename)
        text = "".join(linecache.getlines(code.co_filename))
    nodes = [node for node in ast.walk(ast.parse(text)) if _start(node) == (code.co_name, code.co_firstlineno)]
    match nodes:
        case [ast.Lambda(arguments, body)]:
            nodes = [ast.FunctionDef("lambda", arguments, [ast.Return(body)], [], lineno=1)]
    if len(nodes) != 1 or not isinstance(node := nodes[0], ast.FunctionDef):
        raise InputError(f"cannot tell where {code.co_name} starts; write it with def, on a line of its own")
    if any(isinstance(inner, ast.Nonlocal) and set(inner.names) & set(code.co_freevars) for inner in ast.walk(node)):
        raise InputError(f"{code.co_name} changes a variable of the function around it; {_USE_A_FILE}")
    node.decorator_list = []
    return node


def _start(node: ast.AST) -> tuple[str, int] | None:
    if isinstance(node, ast.FunctionDef):
        return node.name, node.decorator_list[0].lineno if node.decorator_list else node.lineno
    return ("<lambda>", node.lineno) if isinstance(node, ast.Lambda) else None


def _codes(code: CodeType, like: CodeType | None = None) -> Iterator[CodeType]:
    """The code and all that is defined within it, or only that which starts on the same line as `like`."""
    if like is None or code.co_firstlineno == like.co_firstlineno:
        yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant, like)


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    """What the code does, in a form that can be compared."""
    return [
        (step.opname.replace("METHOD", "ATTR"), None if step.opcode in dis.hasjrel else step.argval)
        for inner in _codes(code)
        for step in dis.get_instructions(inner)
        if step.opname not in _CONTEXTUAL and not isinstance(step.argval, CodeType)
    ]
