"""bufferize: turns a function on tensors into kernels of one thread on memrefs, and a plan for running them."""

from collections import defaultdict
from collections.abc import Sequence

from simgpu.ir.affine import Expr
from simgpu.ir.core import Block, Op, Region, Value
from simgpu.ir.types import FunctionType
from simgpu.lowering.builder import editing
from simgpu.lowering.config import choose_target, set_launch, set_target
from simgpu.lowering.kernels.fused_kernel import FusedKernel
from simgpu.lowering.kernels.fusion import Group, groups_of
from simgpu.lowering.kernels.sizes import Sizes
from simgpu.lowering.kernels.storage import Storage
from simgpu.lowering.kernels.supported import RESHAPES, check_supported
from simgpu.lowering.plan import Plan
from simgpu.lowering.rewriter import functions, remove_dead_code, replace_op
from simgpu.program.types import width_of


def bufferize(module: Op, *, chipset: str = "") -> None:
    for function in functions(module):
        target = choose_target(function, chipset)
        check_supported(function)
        split = _Split(function)
        plan, kernels = split.finish()
        for kernel in kernels:
            set_target(kernel, target)
            set_launch(kernel, grid=1, block=1)
        plan.attach(module, len(split.sizes.symbols))
        replace_op(module, function, [*split.storage.constants.values(), *kernels])


class _Split:
    """Splits a function into kernels."""

    def __init__(self, function: Op) -> None:
        self.function, self.sizes, self.storage = function, Sizes(function), Storage(function.attributes["sym_name"])
        self.kernels: list[tuple[Op, FusedKernel]] = []
        for value in function.body.arguments:
            self.storage.places[value] = self._new_buffer(value, value.name)
        returned = function.body.ops[-1].operands
        self.results = [(value, self._new_buffer(value, f"%result{at}")) for at, value in enumerate(returned)]
        for group in groups_of(function):
            self._store(group.stored, group)
        by_shape: dict[tuple[Expr, ...], list[tuple[Value, int]]] = defaultdict(list)
        for value, number in self.results:
            if self.storage.places.get(value) != number:
                by_shape[self.sizes.shapes[value]].append((value, number))
        for stores in by_shape.values():
            self._emit(stores, None)

    def _new_buffer(self, value: Value, name: str = "", reshapes: int | None = None) -> int:
        return self.storage.add(value.type, self.sizes.shapes[value], name, reshapes)

    def _place(self, tensor: Value) -> int:
        """A producer gets a kernel after all if it is reshaped or gathered from."""
        if tensor.op and tensor not in self.storage.places:
            if tensor.op.name in RESHAPES:
                self.storage.places[tensor] = self._new_buffer(tensor, reshapes=self._place(tensor.op.operands[0]))
            else:
                self._store([tensor], None)
        return self.storage.places[tensor]

    def _store(self, tensors: Sequence[Value], group: Group | None) -> None:
        for tensor in tensors:
            if tensor.op and width_of(tensor.type) in range(2, 8):
                raise tensor.op.error(f"it would need a temporary {tensor.type}, whose elements share their bytes")
        results = dict(reversed(self.results))
        stores = [(tensor, results[tensor] if tensor in results else self._new_buffer(tensor)) for tensor in tensors]
        self._emit(stores, group)
        self.storage.places.update(stores)

    def _emit(self, stores: Sequence[tuple[Value, int]], group: Group | None) -> None:
        function = Op("func.func", regions=[Region([Block()])], line=self.function.line)
        with editing(function) as build:
            kernel = FusedKernel(build, self.sizes, self.storage, self._place, group)
            kernel.emit(stores)
            build.op("func.return")
        remove_dead_code(function)
        self.kernels.append((function, kernel))

    def finish(self) -> tuple[Plan, list[Op]]:
        """A function's only kernel has its name, and takes all of its arguments."""
        name, is_alone = self.function.attributes["sym_name"], len(self.kernels) == 1
        plan = Plan(
            name, len(self.function.body.arguments), len(self.results), self.storage.buffers, self.sizes.requirements
        )
        for at, (function, kernel) in enumerate(self.kernels):
            numbers = sorted({*kernel.arguments, *range((plan.inputs + plan.results) * is_alone)})
            arguments = function.body.arguments = [kernel.argument(number) for number in numbers]
            own = name if is_alone else f"{name}_{at}"
            function.attributes = {"sym_name": own, "function_type": FunctionType(tuple(a.type for a in arguments), ())}
            plan.kernels[own] = numbers
        return plan, [function for function, _ in self.kernels]
