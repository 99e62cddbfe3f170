"""What an operation's form implies: its operands, results, regions, successors and attributes, and how types agree.

The custom form cannot say much that breaks these. The generic form and LLVM IR can.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.elements import Attr, Body, Element, Mixed, Optional, Successor
from simgpu.ir.mlir.form import SEGMENTS, Form, forms_of, stated_type
from simgpu.ir.mlir.kinds import ARRAY64
from simgpu.ir.verifier.rules import Invalid, counted, ill_typed, need

_READS_REGIONS = re.compile(r"@\w*(?:Body|Masked|Regions|Execute|Condition)")


@dataclass(frozen=True)
class _Outline:
    required: list[str]  # attributes
    lists: list[Mixed]
    regions: int  # at least
    may_have_regions: bool
    successors: int | None  # None for a switch


def check_structure(op: Op, with_types: bool) -> None:
    """It must fit one of its spellings. If it fits none, today's says why."""
    misfits = []
    for form in forms_of(op.name):
        try:
            return _check(op, form, with_types)
        except Invalid as misfit:
            misfits.append(misfit)
    if misfits:
        raise misfits[0]


@cache
def _outline(form: Form) -> _Outline:
    always = form.elements
    every: list[Element] = [e for each in always for e in (each.elements if isinstance(each, Optional) else [each])]
    required = [each.name for each in always if isinstance(each, Attr) and each.kind.default is None]
    return _Outline(
        required + [each.attribute for each in always if isinstance(each, Mixed)],
        [each for each in every if isinstance(each, Mixed)],
        max((int(each.index) + 1 for each in always if isinstance(each, Body)), default=0),
        bool(_READS_REGIONS.search(form.syntax)),
        None if "@Cases" in form.syntax else sum(isinstance(each, Successor) for each in every),
    )


def _check(op: Op, form: Form, with_types: bool) -> None:
    attributes, outline = op.attributes, _outline(form)
    for name in filter(form.kinds.__contains__, attributes):
        kind = form.kinds[name]
        if not (kind.fits(attributes[name]) or kind.fits(kind.normal(attributes[name]))):
            raise ill_typed(name)
    if form.is_generic_only:
        need(not op.regions, "it cannot have a region")
        return
    if (groups := form.split(op)) is None:
        given = counted(len(op.operands), "operand")
        raise Invalid(f"{SEGMENTS} does not fit its {given}" if form.has_segments else f"it cannot have {given}")
    least = sum(result[-1] not in "*?" for result in form.results)
    most = len(op.results) if any(result[-1] == "*" for result in form.results) else len(form.results)
    if not least <= len(op.results) <= most:
        raise Invalid(f"it cannot have {counted(len(op.results), 'result')}")
    if len(op.regions) < outline.regions or (op.regions and not outline.may_have_regions):
        raise Invalid(f"it cannot have {counted(len(op.regions), 'region')}")
    if outline.successors not in (None, len(op.successors)):
        raise Invalid(f"it cannot have {counted(len(op.successors), 'successor')}")
    for name in outline.required:
        need(name in attributes, f"its attribute {name} is missing")
    for mixed in outline.lists:
        if not ARRAY64.fits(entries := attributes.get(mixed.attribute, ())):
            raise ill_typed(mixed.attribute)
        marked = entries.count(int(mixed.mark))
        need(
            marked == len(groups[mixed.group]), f"its operands are not one for each dynamic entry of {mixed.attribute}"
        )
    if with_types:
        _check_types(op, form, groups)


def _check_types(op: Op, form: Form, groups: dict[str, list[Value]]) -> None:
    variables: dict[str, Any] = {}
    if form.results and form.results[0][-1] in "*?":
        many = form.results[0][-1] == "*"
        variables = {form.results[0][:-1]: [value.type for value in op.results]} if many else {}
        slots = [] if many else [(form.results[0][:-1], op.results)]
    else:
        slots = [(expression, [value]) for expression, value in zip(form.results, op.results)]
    # A list of operands whose type is its own variable may hold any types.
    slots[:0] = [(g.type, groups[g.name]) for g in form.groups if g.count != "*" or g.type != g.name.upper()]
    for expression, values in slots:
        if values and expression.isupper():
            variables.setdefault(expression, values[0].type)
    for expression, values in slots:
        try:
            stated = stated_type(expression, variables)
        except ValueError as error:  # a type function's own refusal
            raise Invalid(str(error)) from None
        if isinstance(stated, list):
            need(len(stated) == len(values), f"it has {counted(len(stated), 'result')} for {len(values)} values")
        for value, type in zip(values, stated if isinstance(stated, list) else [stated] * len(values)):
            if type is not None and value.type is not type and value.type != type:
                raise Invalid(f"{value.name or 'a value'} is {value.type}, where {type} belongs")
