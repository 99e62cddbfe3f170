"""Affine maps and sets: reading them, and printing them as MLIR does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from simgpu.ir.affine import AffineMap, Binary, Dim, Expr, IntegerSet, Sym
from simgpu.ir.mlir.scanner import INTEGER, Scanner

MAX_TERMS = 200  # in one expression: those who walk it recurse


class ExpressionReader:
    """`leaf` reads whatever stands for a dimension or a symbol."""

    def __init__(self, scanner: Scanner, leaf: Callable[[], Expr]) -> None:
        self.scanner = scanner
        self.leaf = leaf
        self.terms = 0

    def expression(self) -> Expr:
        self.terms = 0
        return self._sum()

    def _sum(self) -> Expr:
        total = self._product()
        while True:
            if self.scanner.accept("+"):
                total = combined("+", total, self._product())
            elif self.scanner.accept("-"):
                total = combined("+", total, combined("*", self._product(), -1))
            else:
                return total

    def _product(self) -> Expr:
        product = self._term()
        while True:
            operator = "*" if self.scanner.at("*") else self.scanner.next_word()
            if operator not in ("*", "mod", "floordiv", "ceildiv"):
                return product
            self.scanner.expect(operator)
            product = combined(operator, product, self._term())

    def _term(self) -> Expr:
        scanner = self.scanner
        self.terms += 1
        if self.terms > MAX_TERMS:
            raise scanner.fail(f"an affine expression has more than {MAX_TERMS} terms")
        if scanner.accept("-"):
            return combined("*", self._term(), -1)
        if scanner.accept("("):
            inner = self._sum()
            scanner.expect(")")
            return inner
        return scanner.integer() if INTEGER.match(scanner.text, scanner.position) else self.leaf()


def combined(operator: str, left: Expr, right: Expr) -> Expr:
    """Folds the constants of sums and products, and keeps a constant on the right."""
    if operator not in ("+", "*"):
        return Binary(operator, left, right)
    if isinstance(left, int):
        if isinstance(right, int):
            return left + right if operator == "+" else left * right
        left, right = right, left
    if right == (0 if operator == "+" else 1):
        return left
    if (
        isinstance(right, int)
        and isinstance(left, Binary)
        and left.operator == operator
        and isinstance(left.right, int)
    ):
        return combined(operator, left.left, combined(operator, left.right, right))
    return Binary(operator, left, right)


def _variables(scanner: Scanner) -> tuple[int, int, ExpressionReader]:
    dims = scanner.enclosed("(", scanner.word)
    symbols = scanner.enclosed("[", scanner.word) if scanner.at("[") else []
    leaves: dict[str, Expr] = {name: Dim(at) for at, name in enumerate(dims)}
    leaves |= {name: Sym(at) for at, name in enumerate(symbols)}
    if len(leaves) != len(dims) + len(symbols):
        raise scanner.fail("two dimensions or symbols have the same name")

    def leaf() -> Expr:
        if scanner.next_word() not in leaves:
            raise scanner.expected("a dimension or a symbol")
        return leaves[scanner.word()]

    return len(dims), len(symbols), ExpressionReader(scanner, leaf)


@lru_cache(maxsize=4096)
def read_map(text: str) -> AffineMap:
    scanner = Scanner(text)
    dims, symbols, reader = _variables(scanner)
    scanner.expect("->")
    results = scanner.enclosed("(", reader.expression)
    if not scanner.at_end():
        raise scanner.expected("'>'")
    return AffineMap(dims, symbols, tuple(results))


def read_set(text: str) -> IntegerSet:
    scanner = Scanner(text)
    dims, symbols, reader = _variables(scanner)

    def constraint() -> tuple[Expr, bool]:
        left = reader.expression()
        relation = next((relation for relation in ("==", ">=", "<=") if scanner.accept(relation)), None)
        if relation is None:
            raise scanner.expected("'==', '>=' or '<='")
        right = reader.expression()
        if relation == "<=":
            left, right = right, left
        return combined("+", left, combined("*", right, -1)), relation == "=="

    scanner.expect(":")
    constraints = scanner.enclosed("(", constraint) or [(0, True)]
    if not scanner.at_end():
        raise scanner.expected("'>'")
    return IntegerSet(dims, symbols, tuple(each[0] for each in constraints), tuple(each[1] for each in constraints))


def identity_map(rank: int) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(Dim, range(rank))))


def expression_text(expr: Expr, leaf: Callable[[Dim | Sym], str] = str, tight: bool = False) -> str:
    """`tight` is for an operand of `*`, `mod` or a division."""
    if not isinstance(expr, Binary):
        return str(expr) if isinstance(expr, int) else leaf(expr)
    left, right = expr.left, expr.right
    if expr.operator == "*" and right == -1:
        text = f"-{expression_text(left, leaf, True)}"
    elif expr.operator != "+":
        text = f"{expression_text(left, leaf, True)} {expr.operator} {expression_text(right, leaf, True)}"
    elif _is_negative(right):
        negated = combined("*", right, -1)
        text = f"{expression_text(left, leaf)} - {expression_text(negated, leaf, _is_sum(negated))}"
    else:
        text = f"{expression_text(left, leaf)} + {expression_text(right, leaf, _is_sum(right))}"
    return f"({text})" if tight else text


def _is_sum(expr: Expr) -> bool:
    return isinstance(expr, Binary) and expr.operator == "+"


def _is_negative(expr: Expr) -> bool:
    factor = expr.right if isinstance(expr, Binary) and expr.operator == "*" else expr
    return isinstance(factor, int) and factor < 0


def _variables_text(dims: int, symbols: int) -> str:
    def listed(letter: str, positions: Sequence[int]) -> str:
        return ", ".join(f"{letter}{position}" for position in positions)

    return f"({listed('d', range(dims))})" + (f"[{listed('s', range(symbols))}]" if symbols else "")


def map_text(value: AffineMap) -> str:
    """Without `affine_map<>` around it."""
    return f"{_variables_text(value.dims, value.symbols)} -> ({', '.join(map(expression_text, value.results))})"


def set_text(value: IntegerSet) -> str:
    constraints = (
        f"{expression_text(constraint)} {'==' if equality else '>='} 0"
        for constraint, equality in zip(value.constraints, value.equalities)
    )
    return f"{_variables_text(value.dims, value.symbols)} : ({', '.join(constraints)})"
