"""Source programs, as users write them."""


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def zero(element):
    return "0" if element.startswith("i") else "0.0"


def filled(name, type, element, value=None):
    return f"""  %{name}_value = arith.constant {value or zero(element)} : {element}
  %{name}_empty = tensor.empty() : {type}
  %{name} = linalg.fill ins(%{name}_value : {element}) outs(%{name}_empty : {type}) -> {type}"""


def generic(name, spec, ins, out, body):
    """`spec` is as for einsum; `ins` and `out` are (name, type). The body makes %r of %x0, %x1, ... and %acc."""
    sources, result = spec.split("->")
    loops = list(dict.fromkeys(result + sources.replace(",", "")))
    maps = ", ".join(
        f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for axes in [*sources.split(","), result]
    )
    kinds = ", ".join('"parallel"' if loop in result else '"reduction"' for loop in loops)
    arguments = ", ".join(f"%x{number}: {element_of(type)}" for number, (_, type) in enumerate(ins))
    names, types = ", ".join(f"%{name}" for name, _ in ins), ", ".join(type for _, type in ins)
    return f"""  %{name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
      ins({names} : {types}) outs(%{out[0]} : {out[1]}) {{
  ^bb0({arguments}, %acc: {element_of(out[1])}):
    {body}
    linalg.yield %r : {element_of(out[1])}
  }} -> {out[1]}"""


def element_of(type):
    return type.removeprefix("tensor<").removesuffix(">").rpartition("x")[2]


def function(arguments, result, *lines):
    signature = ", ".join(f"%{name}: {type}" for name, type in arguments)
    body = "\n".join(lines)
    return f"func.func @main({signature}) -> {result} {{\n{body}\n  return %result : {result}\n}}\n"


def matmul(m, n, k, a="f16", b=None, c="f32", *, accumulate=False):
    lhs, rhs, out = tensor((m, k), a), tensor((k, n), b or a), tensor((m, n), c)
    product = f"  %result = linalg.matmul ins(%a, %b : {lhs}, {rhs}) outs(%c : {out}) -> {out}"
    if accumulate:
        return function([("a", lhs), ("b", rhs), ("c", out)], out, product)
    return function([("a", lhs), ("b", rhs)], out, filled("c", out, c), product)


def matvec(m, k, a="f16", c="f32"):
    lhs, rhs, out = tensor((m, k), a), tensor((k,), a), tensor((m,), c)
    product = f"  %result = linalg.matvec ins(%a, %b : {lhs}, {rhs}) outs(%c : {out}) -> {out}"
    return function([("a", lhs), ("b", rhs)], out, filled("c", out, c), product)


_MULTIPLY_F16 = """%p = arith.extf %x0 : f16 to f32
    %q = arith.extf %x1 : f16 to f32
    %pq = arith.mulf %p, %q : f32
    %r = arith.addf %acc, %pq : f32"""


def einsum(spec, **sizes):
    """A contraction of f16 into f32."""
    shapes = ([sizes[axis] for axis in axes] for axes in spec.replace("->", ",").split(","))
    lhs, rhs, out = map(tensor, shapes, ("f16", "f16", "f32"))
    ins = [("a", lhs), ("b", rhs)]
    return function(ins, out, filled("c", out, "f32"), generic("result", spec, ins, ("c", out), _MULTIPLY_F16))


def matmul_with_epilogue(m, n, k, element, *, transposed=False):
    """Adds a bias, applies ReLU and narrows."""
    lhs, rhs, bias, wide = tensor((m, k), "f16"), tensor((k, n), "f16"), tensor((n,), "f32"), tensor((m, n), "f32")
    out = tensor((n, m) if transposed else (m, n), element)
    body = f"""%sum = arith.addf %x0, %x1 : f32
    %relu = arith.maximumf %sum, %c_value : f32
    %r = arith.truncf %relu : f32 to {element}"""
    spec = "mn,n->nm" if transposed else "mn,n->mn"
    return function(
        [("a", lhs), ("b", rhs), ("bias", bias)],
        out,
        filled("c", wide, "f32"),
        f"  %product = linalg.matmul ins(%a, %b : {lhs}, {rhs}) outs(%c : {wide}) -> {wide}",
        f"  %out = tensor.empty() : {out}",
        generic("result", spec, [("product", wide), ("bias", bias)], ("out", out), body),
    )


def scaled_matmul(m, n, blocks, a="f4E2M1FN", b=None):
    """Operands of less than a byte arrive as bytes."""
    arguments, ins, casts = [], [], []
    for name, rows, element in (("a", m, a), ("b", n, b or a)):
        type, bits = tensor((rows, blocks, 32), element), int(element[1])
        arguments.append((name, type if bits == 8 else tensor((rows, blocks, 4 * bits), "i8")))
        if bits < 8:
            casts.append(f"  %{name}_cast = iree_tensor_ext.bitcast %{name} : {arguments[-1][1]} -> {type}")
        ins.append((name if bits == 8 else f"{name}_cast", type))
    scales = [("a_scale", tensor((m, blocks), "f8E8M0FNU")), ("b_scale", tensor((n, blocks), "f8E8M0FNU"))]
    body = f"""%p = arith.scaling_extf %x0, %x2 : {a}, f8E8M0FNU to f32
    %q = arith.scaling_extf %x1, %x3 : {b or a}, f8E8M0FNU to f32
    %pq = arith.mulf %p, %q : f32
    %r = arith.addf %acc, %pq : f32"""
    out = tensor((m, n), "f32")
    product = generic("result", "mkj,nkj,mk,nk->mn", ins + scales, ("c", out), body)
    return function(arguments + scales, out, *casts, filled("c", out, "f32"), product)


def reduction(spec, shape, op="addf", element="f32", start=None):
    source, result = spec.split("->")
    operand, out = tensor(shape, element), tensor([shape[source.index(axis)] for axis in result], element)
    reduce = generic("result", spec, [("x", operand)], ("c", out), f"%r = arith.{op} %acc, %x0 : {element}")
    return function([("x", operand)], out, filled("c", out, element, start), reduce)


def elementwise(shape, body, ins=("f32",), out="f32"):
    axes = "ijkl"[: len(shape)]
    arguments, result = [(f"in{number}", tensor(shape, type)) for number, type in enumerate(ins)], tensor(shape, out)
    spec = f"{','.join(axes for _ in ins)}->{axes}"
    return function(
        arguments,
        result,
        f"  %out = tensor.empty() : {result}",
        generic("result", spec, arguments, ("out", result), body),
    )


def truncation(shape, to, source="f32"):
    return elementwise(shape, f"%r = arith.truncf %x0 : {source} to {to}", (source,), to)
