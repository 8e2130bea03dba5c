"""Reading a user's Python without running it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from simcore.errors import InputError

# These reach a function without naming it.
_REFLECTION = {"globals", "locals", "eval", "exec", "vars", "__name__"}
_FILE_NAME = re.compile(r".+\.\w+")
_WRITING_MODE = re.compile(r"[wax][bt]?")


def parse(source: bytes, file: str) -> ast.Module:
    """The code that importing the file runs, without docstrings unless it reads them."""
    try:
        module = ast.parse(source, file)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise InputError(f"{file}{line}: not valid Python: {getattr(error, 'msg', error)}") from None
    if b"__doc__" not in source and b"getdoc" not in source:
        for node in ast.walk(module):
            if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                node.body = [statement for statement in node.body if not _is_literal(statement)]
    module.body = [node for node in module.body if not _only_as_script(node)]
    return module


def code_behind(function: str, module: ast.Module) -> ast.Module:
    """The module without the functions and constants that this function cannot reach."""
    definitions = defaultdict(list)
    for node in module.body:
        definitions[_defined_name(node)].append(node)
    pending = definitions.pop(None, []) + definitions.pop(function, [])
    reached = set()
    while pending:
        reached.add(node := pending.pop())
        for name in (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)):
            if name in _REFLECTION:
                return module
            pending += definitions.pop(name, [])
    return ast.Module([node for node in module.body if node in reached], [])


def imported_names(code: ast.Module) -> Iterator[str]:
    """All that may be a module that the code imports, at any depth. A relative name starts with dots."""
    for node in ast.walk(code):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ("." * level + ".".join(filter(None, [module, alias.name])) for alias in names)
            case ast.Call(ast.Name(function) | ast.Attribute(attr=function), [ast.Constant(str(name)), *_]):
                if function in ("import_module", "__import__"):
                    yield name
            case ast.Assign([ast.Name("__all__")], listed):
                yield from (f".{name}" for name in strings(listed))


def strings(code: ast.AST) -> list[str]:
    return [node.value for node in ast.walk(code) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def read_names(code: ast.Module) -> list[str]:
    """The strings that look like a file's name, but for those that the code opens for writing."""
    written = {text for node in ast.walk(code) if _writes(node) for text in strings(node)}
    return [text for text in strings(code) if _FILE_NAME.fullmatch(text) and text not in written]


def _writes(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("open") | ast.Attribute(attr="open")):
            return any(_WRITING_MODE.fullmatch(text) for text in strings(node))
    return False


def _is_literal(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _only_as_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _defined_name(node: ast.stmt) -> str | None:
    """The name that a statement binds, if it does nothing else."""
    match node:
        case ast.FunctionDef(name, arguments, decorator_list=[]):
            return None if _has_effects(arguments) else name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return None if _has_effects(node) else name
    return None


def _has_effects(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))
