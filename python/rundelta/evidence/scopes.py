"""Which imported callable each call names, judged from syntax alone and only where that is certain."""

import ast
from dataclasses import dataclass, field, replace
from typing import NamedTuple

Position = tuple[int, int, int]  # cell (0 in a script), line, column


class Call(NamedTuple):
    """A call, with the dotted name of what it calls if that came from an import, and "" if not."""

    name: str
    node: ast.Call
    position: Position


class _Import(NamedTuple):
    name: str
    position: Position


@dataclass
class _Scope:
    parent: "_Scope | None" = None
    is_class: bool = False
    has_star: bool = False
    host: "_Scope | None" = None  # the class around a comprehension, which cannot see the class's names
    names: dict[str, _Import | None] = field(default_factory=dict)  # None: bound some other way, or twice

    def bind(self, name: str, source: _Import | None = None) -> None:
        self.names[name] = None if name in self.names else source
        if self.host:
            self.host.bind(name)

    def cancel_outwards(self, name: str) -> None:
        """A write that may reach a name of any enclosing scope."""
        self.names[name] = None
        if self.parent:
            self.parent.cancel_outwards(name)

    def child(self, *, is_class: bool = False) -> "_Scope":
        return _Scope(self.parent if self.is_class else self, is_class)  # nested code skips a class body

    def find(self, name: str) -> _Import | None:
        if self.has_star:
            return None
        if name in self.names:
            return self.names[name]
        return self.parent.find(name) if self.parent else None


def _dotted(node: ast.expr) -> list[str]:
    """`a.b.c` as its parts; nothing if the chain does not start at a name."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


class Scopes:
    """Reads the cells of one program in order, then resolves its calls."""

    def __init__(self, cells: dict[int, ast.Module]) -> None:
        self.imported: set[str] = set()  # top-level modules, wherever they are imported
        self._calls: list[tuple[Position, ast.Call, _Scope]] = []
        module = _Scope()
        for self._cell, tree in cells.items():
            self._body(tree.body, module)

    def calls(self) -> list[Call]:
        """Every call, in source order."""
        found = []
        for position, node, scope in sorted(self._calls, key=lambda call: call[0]):
            parts = _dotted(node.func)
            source = scope.find(parts[0]) if parts else None
            name = ".".join([source.name, *parts[1:]]) if source and source.position < position else ""
            found.append(Call(name, node, position))
        return found

    def _position(self, node: ast.stmt | ast.expr) -> Position:
        return self._cell, node.lineno, node.col_offset

    def _body(self, statements: list[ast.stmt], scope: _Scope) -> None:
        for statement in statements:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._import(statement, scope, certain=True)
            else:
                self._visit(statement, scope)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope, *, certain: bool) -> None:
        relative = isinstance(node, ast.ImportFrom) and node.level > 0
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                bound, name = alias.name, f"{node.module}.{alias.name}"
            else:
                bound = alias.name.partition(".")[0]
                name = alias.name if alias.asname else bound
            if not relative:
                self.imported.add(name.partition(".")[0])
            scope.has_star |= alias.name == "*"
            source = _Import(name, self._position(node)) if certain and not relative else None
            scope.bind(alias.asname or bound, source)

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        match node:
            case ast.Import() | ast.ImportFrom():
                return self._import(node, scope, certain=False)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda():
                return self._definition(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp() if scope.is_class:
                scope = replace(scope.child(), host=scope)
            case ast.Call():
                self._calls.append((self._position(node), node, scope))
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                scope.bind(name)
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
            ):
                scope.bind(name)
            case ast.Attribute(ctx=ast.Store() | ast.Del()) if parts := _dotted(node):
                scope.cancel_outwards(parts[0])
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                for name in names:
                    scope.cancel_outwards(name)
        for child in ast.iter_child_nodes(node):
            self._visit(child, scope)
        return None

    def _definition(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda, outer: _Scope
    ) -> None:
        if not isinstance(node, ast.Lambda):
            outer.bind(node.name)
        if getattr(node, "type_params", None):  # PEP 695 adds a scope that is not modelled here
            return
        inner = outer.child(is_class=isinstance(node, ast.ClassDef))
        if not isinstance(node, ast.ClassDef):
            for child in ast.iter_child_nodes(node.args):
                if isinstance(child, ast.arg):
                    inner.bind(child.arg)
        body = [ast.Expr(node.body)] if isinstance(node, ast.Lambda) else node.body
        inside = {node.body} if isinstance(node, ast.Lambda) else set(node.body)
        for child in ast.iter_child_nodes(node):
            if child not in inside:  # decorators, bases, defaults and annotations
                self._visit(child, outer)
        self._body(body, inner)
