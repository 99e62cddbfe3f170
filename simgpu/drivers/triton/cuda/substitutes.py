"""Operators that a GPU computes in a way that torch's CPU kernels do not offer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

_NARROW = torch.float16, torch.bfloat16
# Their CPU kernels may keep long sums in a narrow type, where a GPU's keep them in single precision.
_SUMMING = {
    *("native_layer_norm_backward", "native_group_norm", "native_group_norm_backward", "embedding_dense_backward"),
    *("convolution", "_convolution", "convolution_backward", "nll_loss_forward", "nll_loss2d_forward", "mv", "addmv"),
}


def kernel_for(operator: OpOverload) -> Callable[..., Any]:
    """It takes and gives host tensors."""
    match operator._schema.name.removeprefix("aten::"), operator._overloadname:
        case "mm" | "bmm" | "addmm" | "baddbmm", "default":  # as matrix cores add up; on a CPU it is also far faster
            return partial(_in_single_precision, operator, 1)
        case "mm" | "bmm" | "addmm" | "baddbmm", "dtype":
            return partial(_product_as, operator.overloadpacket.default)
        case "mm" | "bmm" | "addmm" | "baddbmm", "out" | "dtype_out" as overload:
            return partial(_product_into, kernel_for(getattr(operator.overloadpacket, overload[:-4] or "default")))
        case "native_layer_norm", "default":
            return partial(_in_single_precision, operator, 1)  # its mean and deviation stay wide
        case name, "default" if name in _SUMMING:
            return partial(_in_single_precision, operator, len(operator._schema.returns))
        case "_softmax" | "_log_softmax", "default":
            return partial(_softmax, operator)
        case "_softmax_backward_data" | "_log_softmax_backward_data", "default":
            return partial(_softmax_backward, operator)
        case "add" | "sub" | "add_" | "sub_" as name, "Tensor":
            return partial(_sum, operator.overloadpacket, name.endswith("_"))
        case "histc", "default":  # a GPU also counts integers
            return lambda x, *bins: operator(x if x.is_floating_point() else x.double(), *bins).to(x.dtype)
        case "_use_cudnn_ctc_loss" | "_use_miopen_ctc_loss", _:
            return lambda *arguments: False
    return operator


def _sum(operator: Callable[..., Tensor], in_place: bool, x: Any, y: Any, **alpha: Any) -> Tensor:
    """A CPU would round a number to the narrow type before it adds it."""
    has_number = not (isinstance(x, Tensor) and isinstance(y, Tensor))
    if not (has_number or alpha) or (dtype := torch.result_type(x, y)) not in _NARROW:
        return operator(x, y, **alpha)
    result = operator(_widened(x), _widened(y), **alpha)
    return x.copy_(result) if in_place else result.to(dtype)


def _product_into(product: Callable[..., Tensor], *arguments: Any, out: Tensor, **scales: Any) -> Tensor:
    result = product(*arguments, **scales)
    if result.dtype != out.dtype:
        raise RuntimeError(f"Expected out tensor to have dtype {result.dtype}, but got {out.dtype} instead")
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


def _product_as(operator: OpOverload, *arguments: Any, **scales: Any) -> Tensor:
    *matrices, dtype = arguments
    return operator(*map(_widened, matrices), **scales).to(dtype)


def _in_single_precision(operator: OpOverload, narrowed: int, *arguments: Any, **keywords: Any) -> Any:
    """If its operands have one narrow type, to which it rounds the first `narrowed` results."""
    named = zip(operator._schema.arguments, arguments)
    operands = [
        each for parameter, each in named if isinstance(each, Tensor) and parameter.name not in ("mean", "rstd")
    ]
    dtypes = {each.dtype for each in operands if each.is_floating_point()}
    if len(dtypes) != 1 or (dtype := dtypes.pop()) not in _NARROW:
        return operator(*arguments, **keywords)
    results = operator(*map(_widened, arguments), **keywords)
    if isinstance(results, Tensor):
        return results.to(dtype)
    return *(each if each is None else each.to(dtype) for each in results[:narrowed]), *results[narrowed:]


def _softmax(operator: OpOverload, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    """A GPU adds a row up as a tree. The CPU's running sum of a long row is as good only in double precision."""
    result = operator(x.double() if x.is_floating_point() else x, dim, False)
    return result.to(torch.float32 if half_to_float else x.dtype)


def _softmax_backward(operator: OpOverload, gradient: Tensor, output: Tensor, dim: int, dtype: torch.dtype) -> Tensor:
    return operator(gradient.double(), output.double(), dim, torch.float64).to(dtype)


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.dtype in _NARROW else value


def lstm_cell(from_input: Tensor, from_state: Tensor, cell: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    """A recurrent layer asks for its cell as one operator. These two are made of others, which autograd can follow."""
    gates = _biased(from_input + from_state, *biases)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def gru_cell(from_input: Tensor, from_state: Tensor, state: Tensor, *biases: Tensor | None) -> tuple[Tensor, ...]:
    inputs, states = _biased(from_input, *biases[:1]).chunk(3, 1), _biased(from_state, *biases[1:]).chunk(3, 1)
    reset, update = (inputs[0] + states[0]).sigmoid(), (inputs[1] + states[1]).sigmoid()
    candidate = (inputs[2] + reset * states[2]).tanh()
    return candidate + update * (state - candidate), candidate


def _biased(gates: Tensor, *biases: Tensor | None) -> Tensor:
    return sum((bias for bias in biases if bias is not None), gates)
