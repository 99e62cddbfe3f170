"""Edits of a kernel's text, in either language. `vary` mostly keeps it valid, and `damage` mostly does not."""

import re
from pathlib import Path

SEEDS = Path(__file__).parent / "seeds"

_TOKEN = re.compile(r'[%#!@^]?[\w$.]+|"[^"\n]*"|\s+|.')
_NUMBER = re.compile(r"(?<![\w%#^.<$])-?\d+(\.\d+)?(?![\w.]| x)")
_INTEGERS = ("0", "1", "2", "3", "-1", "7", "31", "64", "100")
_FLOATS = ("0.0", "-0.0", "1.5", "-2.0", "65536.0")
_HUGE = ("-1", "0", "65536", "1000000", "2147483648", "9223372036854775807", "9" * 30)
_ODDITIES = ("0x", "1e999", "?", "i0", "i99999", "[]", "{}", "()", "<>", '"', "%", "@", "\0", "é", "\n", "(" * 200)


def seeds(name):
    return re.split(r"(?m)^(?://|;) -----\n", (SEEDS / name).read_text())


def vary(text, chance, siblings, types):
    """Changes a word for one of its `siblings`, a number, or one of `types` wherever it stands."""
    kind = chance.random()
    if kind < 0.55:
        places = [(found, row) for row in siblings for found in re.finditer(_any_of(row), text)]
        if places:
            found, row = chance.choice(places)
            return _replaced(text, found, chance.choice(row.split()))
    if kind < 0.8 and (numbers := list(_NUMBER.finditer(text))):
        found = chance.choice(numbers)
        return _replaced(text, found, chance.choice(_FLOATS if found[1] else _INTEGERS))
    row = chance.choice([row for row in types if re.search(_any_of(row), text)] or types)
    old = chance.choice(re.findall(_any_of(row), text) or row.split())
    return re.sub(_any_of(old), chance.choice(row.split()), text)


def _any_of(words):
    return rf"(?:(?<![\w%@])|(?<=\dx))(?:{'|'.join(map(re.escape, words.split()))})(?!\w)"


def _replaced(text, found, new):
    return text[: found.start()] + new + text[found.end() :]


def damage(text, chance, oddities=()):
    tokens = _TOKEN.findall(text)
    at = chance.choice([at for at, token in enumerate(tokens) if not token.isspace()] or [0])
    span = slice(at, at + chance.choice((1, 1, 1, 2, 5, 30)))
    match chance.randrange(10):
        case 0:
            del tokens[span]
        case 1:
            tokens[span] = tokens[span] * chance.choice((2, 3, 300))
        case 2:
            tokens[at : at + 1] = [chance.choice((*_ODDITIES, *oddities))]
        case 3:
            del tokens[at:]
        case 4:
            lines = text.split("\n")
            lines[chance.randrange(len(lines))] = chance.choice(("", chance.choice(lines)))
            return "\n".join(lines)
        case 5 | 6 if sized := [token for token in tokens if re.search(r"\d", token) and token[0] != "%"]:
            old = chance.choice(sized)  # perhaps everywhere, which keeps types in agreement
            new = _replaced(old, chance.choice(list(re.finditer(r"\d+", old))), chance.choice(_HUGE))
            share = chance.choice((0.3, 1))
            tokens = [new if token == old and chance.random() < share else token for token in tokens]
        case _ if tokens:
            tokens[at] = chance.choice([token for token in tokens if token[0] == tokens[at][0]])
    return "".join(tokens)
