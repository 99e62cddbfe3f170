"""Loops and conditionals that give tensors. Each tensor that they carry stays in one place throughout."""

from collections.abc import Sequence

from simgpu.frontends.mlir import workers
from simgpu.frontends.mlir.structured import bounds
from simgpu.frontends.mlir.tensors import bindings, claims, destinations, storage
from simgpu.frontends.mlir.tensors.lifetimes import is_tensor
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.frontends.mlir.workers import Worker
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.control import counted_loop
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.values import Datum


@operation("scf.for", on_tensors=True)
def for_loop(op: Op, build: Translator, start: Value, stop: Value, step: Value, *initial: Datum) -> list[Datum]:
    first = len(op.operands) - len(initial)
    homes = {at: storage.updatable(op, build, first + at) for at, value in enumerate(op.results) if is_tensor(value)}
    private = [home for home in homes.values() if not storage.is_shared(op, build, home)]

    def with_tensors(others: Sequence[Datum]) -> list[Datum]:
        remaining = iter(others)
        return [homes[at] if at in homes else next(remaining) for at in range(len(initial))]

    def body(counter: Value, *others: Datum) -> list[Datum]:
        _bound(build, counter, start, stop)
        yielded = build.inline(op.regions[0], [counter, *with_tensors(others)])
        _move(build, [yielded[at] for at in homes], list(homes.values()))
        return [datum for at, datum in enumerate(yielded) if at not in homes]

    for home in private:
        storage.own(build, home, op.body)
    others = [datum for at, datum in enumerate(initial) if at not in homes]
    final = counted_loop(build, start, stop, step, others, body, unsigned=bool(op.attributes.get("unsignedCmp")))
    for home in private:
        storage.own(build, home, storage.block_of(build, op))
    return with_tensors(final)


def _bound(build: Translator, counter: Value, start: Value, stop: Value) -> None:
    if start.integer is not None and start.integer >= 0:
        bounds.limit(build, counter, bounds.largest(build, stop))


def _move(build: Translator, sources: Sequence[View], homes: Sequence[View]) -> None:
    """All at once, since one tensor's source may be in another's home."""
    moves = [(source, home) for source, home in zip(sources, homes) if not storage.same(build, source, home)]
    changing = {storage.buffer_of(home) for _, home in moves}
    saved = [storage.duplicate(build, view) if storage.buffer_of(view) in changing else view for view, _ in moves]
    for source, (_, home) in zip(saved, moves):
        storage.assign(build, source, home)


@operation("scf.if", on_tensors=True)
def if_else(op: Op, build: Translator, condition: Value) -> list[Datum]:
    starts, after = (BasicBlock(), BasicBlock()), BasicBlock()
    build.branch(condition, *starts)
    ends, sides = [], []
    for block, region in zip(starts, op.regions, strict=True):
        build.enter(block)
        sides.append(build.inline(region))
        ends.append(build.block)

    # A tensor that the sides disagree on is copied to a place that fits either, and only its sizes are passed on.
    pairs = zip(op.results, *sides, strict=True)
    homes = {
        at: _room_for(build, *pair)
        for at, (value, *pair) in enumerate(pairs)
        if is_tensor(value) and pair[0] != pair[1]
    }
    for end, data in zip(ends, sides):
        build.block = end
        for at, home in homes.items():
            storage.assign(build, data[at], home._replace(sizes=data[at].sizes))
        build.jump(after, [datum.sizes if is_tensor(value) else datum for value, datum in zip(op.results, data)])
    results = list(build.enter(after))
    for at, (value, first, second) in enumerate(zip(op.results, *sides)):
        if at in homes:
            for size, room in zip(results[at], homes[at].sizes):
                bounds.limit(build, size, room.integer)
            sizes = (one if one is other else size for one, other, size in zip(first.sizes, second.sizes, results[at]))
            results[at] = homes[at]._replace(sizes=tuple(sizes))
        elif is_tensor(value):
            results[at] = first
    return results


def _room_for(build: Translator, first: View, second: View) -> View:
    sizes = [
        max(storage.room_for(build, size) for size in pair) for pair in zip(first.sizes, second.sizes, strict=True)
    ]
    return storage.new(build, first.element, sizes)


@operation("scf.while", "scf.index_switch", "scf.parallel", on_tensors=True)
def not_modelled(op: Op, build: Translator, *_: Datum) -> None:
    raise op.error("it is not modelled on tensors")


@operation("scf.forall", on_tensors=True)
def forall_loop(op: Op, build: Translator, *operands: Datum) -> list[View]:
    first, ledger = len(operands) - len(op.results), storage.ledger(build)
    initial, cooperative = operands[first:], storage.cooperates(op)
    if workers.worker_of(op) is Worker.WORKGROUP and workers.workgroups_available(build) > 1:
        homes = [bindings.destination_of(op, build, result) for result in op.results]  # the race check watches those
    else:
        homes = [destinations.home_of(op, build, at, result) for at, result in enumerate(op.results, first)]
        claims.watch(op, build, homes)
    # Reading what was never written stays a fault, even where the home is an output that holds something already.
    seen = [view if storage.is_empty(build, view) and not cooperative else home for view, home in zip(initial, homes)]
    *ops, in_parallel = op.body.ops

    def body(counters: list[Value]) -> None:
        for counter, (start, stop, _) in zip(counters, workers.bounds_of(op)):
            _bound(build, counter, build[start], build[stop])
        build.bind(op.body.arguments, [*counters, *seen])
        build.translate(ops)
        build.bind(op.body.arguments, [*counters, *homes])
        build.translate(in_parallel.body.ops if in_parallel.regions[0].blocks else ())

    ledger.open += map(storage.buffer_of, homes)
    workers.in_step(op, build, body)
    del ledger.open[-len(homes) :]
    claims.release(op, build)
    return homes
