"""Finds a function by its symbol, or by its name as C++ source spells it."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from simgpu.errors import InputError

_LISTED = 8
_TOKEN = re.compile(r"\w+|::|\S")
_UNWRITTEN = re.compile(r"\(anonymous namespace\)::|\[abi:\w+\]| \(\..*\)$")  # what only the demangler prints
# In a template's argument, `8u` and `(short)8` are written 8; in a parameter, `const` has two places.
_FREELY_WRITTEN = re.compile(r"(?<=\d)[uU]?[lL]{0,2}\b|\([\w: ]+\)(?=-?\d)|\b(?:const|__restrict__|restrict|AS\d+)\b")


class _Name(NamedTuple):
    scopes: tuple[str, ...]  # with the function's own name last
    arguments: str  # of its template: `<8, float>`
    parameters: str  # `(float*, int)`

    def __str__(self) -> str:
        return "::".join(self.scopes) + self.arguments


def symbols_called(name: str, symbols: Iterable[str]) -> list[str]:
    """Those that fit best. Outer namespaces, a template's arguments and the parameters may each be left out."""
    name, symbols = name.lstrip("@"), list(dict.fromkeys(symbols))
    if name in symbols:
        return [name]
    wanted = _parsed(name)
    fits = {symbol: fit for symbol in symbols if (fit := _fit(wanted, _name_of(symbol))) is not None}
    best = max(fits.values(), default=None)
    return [symbol for symbol, fit in fits.items() if fit == best]


def symbol_called(name: str, symbols: Iterable[str]) -> str | None:
    """Raises if the name fits several."""
    symbols = list(symbols)
    found = symbols_called(name, symbols)
    if len(found) > 1:
        raise InputError(f"several functions are called {name!r}; choose an entry among: {listed(found, symbols)}")
    return found[0] if found else None


def variable_called(name: str, symbols: Iterable[str]) -> str:
    symbols = list(symbols)
    if len(found := symbols_called(name, symbols)) != 1:
        choice = f"choose among {listed(found or symbols, symbols)}" if symbols else "it has none"
        raise InputError(f"{len(found) or 'no'} variables of the module are called {name!r:.80}: {choice}")
    return found[0]


def listed(symbols: Sequence[str], others: Sequence[str] = ()) -> str:
    """For a message: each by the shortest spelling that chooses it, from these and the others."""

    def spelled(symbol: str) -> str:
        name = _name_of(symbol)
        spellings = (str(name), f"{name}{name.parameters}")
        return next((each for each in spellings if symbols_called(each, [*symbols, *others]) == [symbol]), symbol)

    return ", ".join(map(spelled, symbols[:_LISTED])) + ", ..." * (len(symbols) > _LISTED)


def demangled(symbol: str) -> str:
    """A function as C++ source spells it, without its parameters."""
    return str(_name_of(symbol))


def variable_name(symbol: str) -> str:
    """`tile` for a mangled `swap(int*)::tile`, and else `@tile`."""
    name = _name_of(symbol)
    if name.scopes == (symbol,):
        return f"@{symbol}"
    return name.parameters.rpartition("::")[2] or str(name)


def parameter_types(symbol: str) -> list[str]:
    """As a mangled name has them, less the arguments of templates and functions; else none."""
    text, removed = _name_of(symbol).parameters[1:-1], 1
    while removed:
        text, removed = re.subn(r"<[^<>()]*>|\([^<>()]*\)", "#", text)
    return text.split(", ") if text else []


def _name_of(symbol: str) -> _Name:
    if re.fullmatch(r"_Z[\w.$]+", symbol, re.ASCII):
        from pycxxfilt import demangle

        with suppress(ValueError):  # hand-written kernels have names that only look mangled
            if demangled := demangle(symbol):
                return _parsed(demangled)
    return _Name((symbol,), "", "")


def _parsed(text: str) -> _Name:
    """Drops any return type."""
    text = _UNWRITTEN.sub("", text)
    scopes, arguments, depth, previous = [""], "", 0, ""
    for token in _TOKEN.finditer(text):
        if not depth and token[0] == "(":
            return _Name(tuple(scopes), arguments, text[token.start() :])
        if not depth and token[0] == "<":
            opened = token.start()
        if token[0] in "<>":
            depth += 1 if token[0] == "<" else -1
            arguments = text[opened : token.end()] if depth == 0 and "<" in text[: token.start()] else arguments
        elif not depth and token[0] == "::":
            scopes, arguments = [*scopes[:-1], scopes[-1] + arguments, ""], ""
        elif not depth:
            scopes, arguments = [*scopes[:-1], token[0]] if previous == "::" else [token[0]], ""
        previous = token[0]
    return _Name(tuple(scopes), arguments, "") if not depth else _Name((text,), "", "")


def _fit(wanted: _Name, name: _Name) -> tuple[bool, ...] | None:
    """None if it does not fit. The less is left out or written otherwise, the greater."""
    is_rooted = wanted.scopes[0] == ""  # `::fill`
    scopes, own = [*map(_essence, wanted.scopes[is_rooted:])], [*map(_essence, name.scopes)]
    pairs = (wanted.arguments, name.arguments), (wanted.parameters, name.parameters)
    if scopes != (own if is_rooted else own[-len(scopes) :]) or any(a and _essence(a) != _essence(b) for a, b in pairs):
        return None
    is_as_printed = (_TOKEN.findall(given) == _TOKEN.findall(printed) for given, printed in pairs)
    return scopes == own, *is_as_printed


def _essence(text: str) -> list[str]:
    return _TOKEN.findall(_FREELY_WRITTEN.sub("", text).replace("(void)", "()"))
