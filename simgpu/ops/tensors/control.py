"""Loops, conditionals and barriers that give tensors. Each tensor that they carry stays in one place throughout."""

from collections.abc import Sequence

from simgpu.engine.decoder import Code
from simgpu.engine.program import Node
from simgpu.engine.values import Datum, Register
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.ops import forall
from simgpu.ops.control import counted_loop
from simgpu.ops.forall import Worker
from simgpu.ops.linalg import bounds
from simgpu.ops.registry import operation
from simgpu.ops.tensors import bindings, destinations, storage, tensor
from simgpu.ops.tensors.lifetimes import is_tensor
from simgpu.ops.views import View


@operation("scf.for", on_tensors=True)
def for_loop(op: Op, code: Code, start: Register, stop: Register, step: Register, *initial: Datum) -> list[Datum]:
    first = len(op.operands) - len(initial)
    homes = {at: storage.updatable(op, code, first + at) for at, value in enumerate(op.results) if is_tensor(value)}
    private = [home for home in homes.values() if not storage.is_shared(op, code, home)]

    def with_tensors(others: Sequence[Datum]) -> list[Datum]:
        remaining = iter(others)
        return [homes[at] if at in homes else next(remaining) for at in range(len(initial))]

    def body(counter: Register, *others: Datum) -> list[Datum]:
        _bound(code, counter, start, stop)
        yielded = code.inline(op.regions[0], [counter, *with_tensors(others)])
        _move(code, [yielded[at] for at in homes], list(homes.values()))
        return [datum for at, datum in enumerate(yielded) if at not in homes]

    for home in private:
        storage.own(code, home, op.body)
    others = [datum for at, datum in enumerate(initial) if at not in homes]
    final = counted_loop(code, start, stop, step, others, body, unsigned=bool(op.attributes.get("unsignedCmp")))
    for home in private:
        storage.own(code, home, storage.block_of(code, op))
    return with_tensors(final)


def _bound(code: Code, counter: Register, start: Register, stop: Register) -> None:
    if start.integer is not None and start.integer >= 0:
        bounds.limit(code, counter, bounds.largest(code, stop))


def _move(code: Code, sources: Sequence[View], homes: Sequence[View]) -> None:
    """All at once, since one tensor's source may be in another's home."""
    moves = [(source, home) for source, home in zip(sources, homes) if not storage.same(code, source, home)]
    changing = {storage.buffer_of(home) for _, home in moves}
    saved = [storage.duplicate(code, view) if storage.buffer_of(view) in changing else view for view, _ in moves]
    for source, (_, home) in zip(saved, moves):
        storage.assign(code, source, home)


@operation("scf.if", on_tensors=True)
def if_else(op: Op, code: Code, condition: Register) -> list[Datum]:
    starts, after = (Node(), Node()), Node()
    code.branch(condition, *starts)
    ends, sides = [], []
    for node, region in zip(starts, op.regions, strict=True):
        code.enter(node)
        sides.append(code.inline(region))
        ends.append(code.node)

    # A tensor that the sides disagree on is copied to a place that fits either, and only its sizes are passed on.
    pairs = zip(op.results, *sides, strict=True)
    homes = {
        at: _room_for(code, *pair) for at, (value, *pair) in enumerate(pairs) if is_tensor(value) and pair[0] != pair[1]
    }
    for end, data in zip(ends, sides):
        code.node = end
        for at, home in homes.items():
            storage.assign(code, data[at], home._replace(sizes=data[at].sizes))
        code.jump(after, [datum.sizes if is_tensor(value) else datum for value, datum in zip(op.results, data)])
    results = list(code.enter(after))
    for at, (value, first, second) in enumerate(zip(op.results, *sides)):
        if at in homes:
            for size, room in zip(results[at], homes[at].sizes):
                bounds.limit(code, size, room.integer)
            sizes = (one if one is other else size for one, other, size in zip(first.sizes, second.sizes, results[at]))
            results[at] = homes[at]._replace(sizes=tuple(sizes))
        elif is_tensor(value):
            results[at] = first
    return results


def _room_for(code: Code, first: View, second: View) -> View:
    sizes = [max(storage.room_for(code, size) for size in pair) for pair in zip(first.sizes, second.sizes, strict=True)]
    return storage.new(code, first.element, sizes)


@operation("scf.while", "scf.index_switch", "scf.parallel", on_tensors=True)
def not_modelled(op: Op, code: Code, *_: Datum) -> None:
    raise op.error("it is not modelled on tensors")


@operation("scf.forall", on_tensors=True)
def forall_loop(op: Op, code: Code, *operands: Datum) -> list[View]:
    first, known = len(operands) - len(op.results), storage.ledger(code)
    initial, cooperative = operands[first:], storage.cooperates(op)
    if forall.worker_of(op) is Worker.WORKGROUP and forall.workgroups_available(code) > 1:
        homes = [bindings.destination_of(op, code, result) for result in op.results]
    else:
        homes = [destinations.home_of(op, code, at, result) for at, result in enumerate(op.results, first)]
    # Reading what was never written stays a fault, even where the home is an output that holds something already.
    seen = [view if storage.is_empty(code, view) and not cooperative else home for view, home in zip(initial, homes)]
    *ops, in_parallel = op.body.ops

    def body(counters: list[Register]) -> None:
        for counter, (start, stop, _) in zip(counters, forall.bounds_of(op)):
            _bound(code, counter, code[start], code[stop])
        code.bind(op.body.arguments, [*counters, *seen])
        code.decode(ops)
        code.bind(op.body.arguments, [*counters, *homes])
        code.decode(in_parallel.body.ops if in_parallel.regions[0].blocks else ())

    known.open += map(storage.buffer_of, homes)
    forall.in_step(op, code, body)
    del known.open[-len(homes) :]
    return homes


@operation("iree_gpu.barrier_region")
def barrier_region(op: Op, code: Code, *operands: Datum) -> list[Datum]:
    """Its tensors are the workgroup's, and all threads have filled them by its end."""
    shared = list(operands)
    for at, (value, view) in enumerate(zip(op.operands, operands)):
        if isinstance(value.type, TensorType) and storage.buffer_of(view) not in storage.ledger(code).workgroup:
            shared[at] = tensor.in_workgroup_memory(code, value.type, view.sizes)
            storage.assign(code, view, shared[at])
    code.emit("gpu.barrier", type=[])
    results = code.inline(op.regions[0], shared)
    code.emit("gpu.barrier", type=[])
    return results


@operation("iree_gpu.value_barrier")
def value_barrier(op: Op, code: Code, *values: Datum) -> list[Datum]:
    code.emit("gpu.barrier", type=[])
    return list(values)
