"""Hands each wave's operands to the loop that the interpreter multiplies with too."""

from llvmlite import ir

from simgpu.engine.native.routines.calls import Call
from simgpu.numerics.matrix.plans import DATA_WORDS, WORDS
from simgpu.numerics.simd import I64, WIDTH, Memory, Variable, loop, when

_C = 2  # among the operands; D takes its place


def multiply(call: Call, wave: int, operands: tuple[tuple[int, int], ...]) -> None:
    """Each operand has its slots and their width. The plan expects a slot's lanes together, and the slots in order."""
    results = [call.plane(operands[_C][1]) for _ in range(operands[_C][0])]
    planes = [[call.plane(width) for _ in range(slots)] for slots, width in operands]
    active, code, plan = call.plane(1), call.word(), Memory.at(call.word(), I64)
    rows = [Memory.on_stack(call.builder, ir.IntType(width), slots * wave) for slots, width in operands]
    words = Memory.on_stack(call.builder, I64, WORDS)
    words[0] = plan.vector(0, WORDS)
    for word, row in zip(DATA_WORDS, [*rows[: _C + 1], *rows[_C:]]):
        words[word] = row.address
    with call.each(wave) as first:
        any_active, all_active = Variable(call.truth(False)), Variable(call.truth(True))
        with loop(first.like(wave), WIDTH) as lane:
            any_active.value |= active[first + lane].any()
            all_active.value &= active[first + lane].all()
            for row, own in zip(rows, planes):
                for slot, plane in enumerate(own):
                    row[lane + slot * wave] = plane[first + lane]
        call.stop_if(any_active.value & ~all_active.value)
        with when(all_active.value):
            call.run(code, words.address, code, code)
            for slot, plane in enumerate(results):
                plane[first] = rows[_C].vector(slot * wave, wave)
