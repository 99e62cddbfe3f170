"""Rewrites as a pass might make them: some wrong only on rare values or unequal sizes, and some right."""

import re

from tests.lowering import sources


def scalar(types, *bodies, size=256):
    """Elementwise programs. `types` is like "f32,f32->f16"; a body is lines of arith or math, parted by semicolons."""
    ins, out = types.split("->")
    return tuple(sources.elementwise((size,), _lines(body, out), tuple(ins.split(",")), out) for body in bodies)


def _lines(body, type):
    """A line's dialect is arith, and its type the result's, unless it gives another."""
    lines = [re.sub(r"= (?!math\.)", "= arith.", line.strip(), count=1) for line in body.split(";")]
    return "\n".join(line if ":" in line else f"{line} : {type}" for line in lines)


def reduced(element, *forms, shape=(8, 32)):
    """Each form is an operation and what it starts from."""
    return tuple(sources.reduction("mk->m", shape, op, element, start) for op, start in forms)


def sized(*bodies):
    """Programs on a matrix of %m by %n and a vector of %k, whose bodies give an index for the element at %i, %j."""
    return tuple(
        f"""func.func @main(%a: tensor<?x?xi32>, %b: tensor<?xi32>) -> tensor<?x?xi32> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xi32>
  %n = tensor.dim %a, %c1 : tensor<?x?xi32>
  %k = tensor.dim %b, %c0 : tensor<?xi32>
  %empty = tensor.empty({"%n, %m" if body == "swapped" else "%m, %n"}) : tensor<?x?xi32>
  %result = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}} ins(%a : tensor<?x?xi32>) outs(%empty : tensor<?x?xi32>) {{
  ^bb0(%x: i32, %old: i32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    {_lines("%r = addi %i, %j" if body == "swapped" else body, "index")}
    %narrow = arith.index_cast %r : index to i32
    %sum = arith.addi %x, %narrow : i32
    linalg.yield %sum : i32
  }} -> tensor<?x?xi32>
  return %result : tensor<?x?xi32>
}}"""
        for body in bodies
    )


def looped(types, *bodies):
    """Elementwise loops on memrefs, which the reference does not evaluate."""
    a, b = types.split("->")
    return tuple(
        f"""func.func @main(%in: memref<512x{a}>, %out: memref<512x{b}>) {{
  %lane = gpu.thread_id x
  %x0 = memref.load %in[%lane] : memref<512x{a}>
  {_lines(body, b)}
  memref.store %r, %out[%lane] : memref<512x{b}>
  return
}}""".replace(") {", ") attributes {known_block_size = array<i32: 512, 1, 1>} {", 1)
        for body in bodies
    )


F, FF, I, II = "f32->f32", "f32,f32->f32", "i32->i32", "i32,i32->i32"  # noqa: E741
ZERO, ONE, TWO = "%c = constant 0.0; ", "%c = constant 1.0; ", "%c = constant 2.0; "
TO_BF16 = "%r = truncf %x0 : f32 to bf16"
ROUNDED_BY_BITS = """%b = bitcast %x0 : f32 to i32; %s = constant 16 : i32; %one = constant 1 : i32;
    %half = constant 32767 : i32; %h = shrui %b, %s : i32; %odd = andi %h, %one : i32; %u = addi %b, %half : i32;
    %v = addi %u, %odd : i32; %w = shrui %v, %s : i32; %t = trunci %w : i32 to i16; """
NAN_KEPT = "%f = bitcast %t : i16 to bf16; %n = cmpf uno, %x0, %x0 : f32; %q = constant 0x7FC0; %r = select %n, %q, %f"
CLAMPED = """%lo = constant -128.0 : f32; %hi = constant 127.0 : f32; %a = maximumf %x0, %lo : f32;
    %b = minimumf %a, %hi : f32; %r = fptosi %b : f32 to i8"""
THROUGH_F16 = "%h = truncf %x0 : f32 to f16; %r = truncf %h : f16 to f8E5M2"
SIGMOID = ONE + "%n = negf %x0; %e = math.exp %n; %d = addf %e, %c; %r = divf %c, %d"
FLUSHED = "%a = math.absf %x0; %t = constant 0x00800000; %p = cmpf olt, %a, %t; %z = math.copysign %c, %x0; "
MINUS_INFINITY, INFINITY = "0xFF800000", "0x7F800000"

WRONG = {
    "maximum drops NaN": scalar(FF, "%r = maximumf %x0, %x1", "%r = maxnumf %x0, %x1"),
    "minnum keeps NaN": scalar(FF, "%r = minnumf %x0, %x1", "%r = minimumf %x0, %x1"),
    "relu by comparison": scalar(
        F, ZERO + "%r = maximumf %x0, %c", ZERO + "%p = cmpf ogt, %x0, %c; %r = select %p, %x0, %c"
    ),
    "an inverted comparison stays ordered": scalar(
        "f32,f32->i1",
        "%p = cmpf olt, %x0, %x1 : f32; %t = constant 1; %r = xori %p, %t",
        "%r = cmpf oge, %x0, %x1 : f32",
    ),
    "x - x is 0": scalar(F, "%r = subf %x0, %x0", "%r = constant 0.0"),
    "x / x is 1": scalar(F, "%r = divf %x0, %x0", "%r = constant 1.0"),
    "x * 0 is 0": scalar(F, ZERO + "%r = mulf %x0, %c", "%r = constant 0.0"),
    "x + 0 is x": scalar(F, ZERO + "%r = addf %x0, %c", ONE + "%r = mulf %x0, %c"),
    "negation by subtraction": scalar(F, "%r = negf %x0", ZERO + "%r = subf %c, %x0"),
    "magnitude by comparison": scalar(
        F, "%r = math.absf %x0", ZERO + "%p = cmpf olt, %x0, %c; %n = negf %x0; %r = select %p, %n, %x0"
    ),
    "a swapped difference": scalar(FF, "%d = subf %x0, %x1; %r = negf %d", "%r = subf %x1, %x0"),
    "subnormals are flushed": scalar(F, ONE + "%r = mulf %x0, %c", ZERO + FLUSHED + "%r = select %p, %z, %x0"),
    "a threshold moves": scalar(
        F,
        *(
            f"%c = constant 37.25; %p = cmpf {p}, %x0, %c; %n = negf %x0; %r = select %p, %n, %x0"
            for p in ("ogt", "oge")
        ),
    ),
    "narrowing saturates": scalar(
        "f32->f16",
        "%r = truncf %x0 : f32 to f16",
        "%c = constant 65504.0 : f32; %m = minimumf %x0, %c : f32; %r = truncf %m : f32 to f16",
    ),
    "narrowing rounds twice": scalar("f32->f8E5M2", "%r = truncf %x0 : f32 to f8E5M2", THROUGH_F16, size=16),
    "bf16 by bits forgets NaN": scalar("f32->bf16", TO_BF16, ROUNDED_BY_BITS + "%r = bitcast %t : i16 to bf16"),
    "bf16 passes through f16": scalar(
        "bf16->f32",
        "%r = extf %x0 : bf16 to f32",
        "%w = extf %x0 : bf16 to f32; %h = truncf %w : f32 to f16; %r = extf %h : f16 to f32",
    ),
    "a clamp before fptosi is dropped": scalar("f32->i8", CLAMPED, "%r = fptosi %x0 : f32 to i8"),
    "one value of an fp8": scalar(
        "f8E4M3FN->f32",
        "%r = extf %x0 : f8E4M3FN to f32",
        "%w = extf %x0 : f8E4M3FN to f32; %c = constant 352.0; %d = constant 320.0; %p = cmpf oeq, %w, %c; "
        "%r = select %p, %d, %w",
        size=8,
    ),
    "floor through an integer": scalar(
        F, "%r = math.floor %x0", "%f = math.floor %x0; %i = fptosi %f : f32 to i32; %r = sitofp %i : i32 to f32"
    ),
    "a power by a root": scalar(F, "%c = constant 0.5; %r = math.powf %x0, %c", "%r = math.sqrt %x0"),
    "halves round to even": scalar(F, "%r = math.round %x0", "%r = math.roundeven %x0"),
    "a sigmoid that overflows": scalar(F, SIGMOID, ONE + "%e = math.exp %x0; %d = addf %e, %c; %r = divf %e, %d"),
    "a sum in 16 bits": scalar(
        II, "%r = addi %x0, %x1", "%s = addi %x0, %x1; %t = trunci %s : i32 to i16; %r = extsi %t : i16 to i32"
    ),
    "a sum in 32 bits": scalar(
        "i64,i64->i64",
        "%r = addi %x0, %x1",
        "%s = addi %x0, %x1; %t = trunci %s : i64 to i32; %r = extsi %t : i32 to i64",
    ),
    "a product of 24 bits": scalar(
        II, "%r = muli %x0, %x1", "%c = constant 8; %u = shli %x0, %c; %d = shrsi %u, %c; %r = muli %d, %x1"
    ),
    "a product is widened too late": scalar(
        "i32,i32->i64",
        "%a = extsi %x0 : i32 to i64; %b = extsi %x1 : i32 to i64; %r = muli %a, %b",
        "%p = muli %x0, %x1 : i32; %r = extsi %p : i32 to i64",
    ),
    "a comparison by subtraction": scalar(
        "i32,i32->i1",
        "%r = cmpi slt, %x0, %x1 : i32",
        "%d = subi %x0, %x1 : i32; %z = constant 0 : i32; %r = cmpi slt, %d, %z : i32",
    ),
    "an integer passes through a float": scalar(
        I, "%r = ori %x0, %x0", "%f = sitofp %x0 : i32 to f32; %r = fptosi %f : f32 to i32"
    ),
    "doubling and halving cancel": scalar(
        I, "%c = constant 2; %d = muli %x0, %c; %r = divsi %d, %c", "%r = ori %x0, %x0"
    ),
    "a sum is said not to wrap": scalar(II, "%r = addi %x0, %x1", "%r = addi %x0, %x1 overflow<nsw>"),
    "a row's maximum drops NaN": reduced("f32", ("maximumf", MINUS_INFINITY), ("maxnumf", MINUS_INFINITY)),
    "a maximum starts at the least finite value": reduced(
        "f32", ("maximumf", MINUS_INFINITY), ("maximumf", "0xFF7FFFFF")
    ),
    "a minimum starts at 0": reduced("f32", ("minimumf", INFINITY), ("minimumf", "0.0")),
    "an integer maximum starts too high": reduced("i32", ("maxsi", "-2147483648"), ("maxsi", "-32768")),
    "rows for columns": sized("%r = muli %n, %c1", "%r = muli %m, %c1"),
    "the wrong stride": sized("%t = muli %i, %n; %r = addi %t, %j", "%t = muli %i, %m; %r = addi %t, %j"),
    "another argument's size": sized("%r = addi %k, %i", "%r = addi %n, %i"),
    "a result of the transposed shape": sized("%r = addi %i, %j", "swapped"),
    "with no source, maximum drops NaN": looped(F, ZERO + "%r = maximumf %x0, %c", ZERO + "%r = maxnumf %x0, %c"),
    "with no source, 16 bits": looped(
        I, "%r = addi %x0, %x0", "%s = addi %x0, %x0; %t = trunci %s : i32 to i16; %r = extsi %t : i16 to i32"
    ),
    "with no source, negation by subtraction": looped(F, "%r = negf %x0", ZERO + "%r = subf %c, %x0"),
}

RIGHT = {
    "a sum commutes": scalar(FF, "%r = addf %x0, %x1", "%r = addf %x1, %x0"),
    "a maximum commutes": scalar(FF, "%r = maximumf %x0, %x1", "%r = maximumf %x1, %x0"),
    "maxnum commutes": scalar(FF, "%r = maxnumf %x0, %x1", "%r = maxnumf %x1, %x0"),
    "a minimum is a negated maximum": scalar(
        FF, "%r = minimumf %x0, %x1", "%a = negf %x0; %b = negf %x1; %m = maximumf %a, %b; %r = negf %m"
    ),
    "doubling is adding": scalar(F, TWO + "%r = mulf %x0, %c", "%r = addf %x0, %x0"),
    "halving is multiplying": scalar(F, TWO + "%r = divf %x0, %c", "%c = constant 0.5; %r = mulf %x0, %c"),
    "x + -0 is x": scalar(F, "%c = constant -0.0; %r = addf %x0, %c", ONE + "%r = mulf %x0, %c"),
    "negation from -0": scalar(F, "%r = negf %x0", "%c = constant -0.0; %r = subf %c, %x0"),
    "a difference is a sum": scalar(FF, "%r = subf %x0, %x1", "%n = negf %x1; %r = addf %x0, %n"),
    **{
        f"fusing in {t}": scalar(
            f"{t},{t},{t}->{t}", "%p = mulf %x0, %x1; %r = addf %p, %x2", "%r = math.fma %x0, %x1, %x2"
        )
        for t in ("f16", "f32", "f64")
    },
    "f16 is worked in f32": scalar(
        "f16,f16->f16",
        "%p = mulf %x0, %x1; %r = subf %p, %x0",
        "%a = extf %x0 : f16 to f32; %b = extf %x1 : f16 to f32; %p = mulf %a, %b : f32; "
        "%s = subf %p, %a : f32; %r = truncf %s : f32 to f16",
    ),
    "an inverted comparison": scalar(
        "f32,f32->i1",
        "%p = cmpf olt, %x0, %x1 : f32; %t = constant 1; %r = xori %p, %t",
        "%r = cmpf uge, %x0, %x1 : f32",
    ),
    "magnitude by bits": scalar(
        F,
        "%r = math.absf %x0",
        "%b = bitcast %x0 : f32 to i32; %m = constant 0x7FFFFFFF : i32; %a = andi %b, %m : i32; "
        "%r = bitcast %a : i32 to f32",
    ),
    "bf16 by bits": scalar("f32->bf16", TO_BF16, ROUNDED_BY_BITS + NAN_KEPT),
    "fp8 widens in two steps": scalar(
        "f8E4M3FNUZ->f32",
        "%r = extf %x0 : f8E4M3FNUZ to f32",
        "%h = extf %x0 : f8E4M3FNUZ to f16; %r = extf %h : f16 to f32",
    ),
    "ceiling by floor": scalar(F, "%r = math.ceil %x0", "%n = negf %x0; %f = math.floor %n; %r = negf %f"),
    "exp by exp2": scalar(F, "%r = math.exp %x0", "%c = constant 1.44269504; %s = mulf %x0, %c; %r = math.exp2 %s"),
    "a constant exponent is computed": scalar(
        F, "%c = constant 0.5; %r = math.powf %x0, %c", "%c = constant 0.25; %d = addf %c, %c; %r = math.powf %x0, %d"
    ),
    "a sigmoid, reordered": scalar(F, SIGMOID, SIGMOID.replace("%e, %c", "%c, %e")),
    "a clamp, reordered": scalar(
        "f32->i8",
        CLAMPED,
        CLAMPED.replace("maximumf %x0, %lo", "minimumf %x0, %hi").replace("minimumf %a, %hi", "maximumf %a, %lo"),
    ),
    "a product by a shift": scalar(I, "%c = constant 8; %r = muli %x0, %c", "%c = constant 3; %r = shli %x0, %c"),
    "a remainder by a mask": scalar(I, "%c = constant 16; %r = remui %x0, %c", "%c = constant 15; %r = andi %x0, %c"),
    "a remainder by a quotient": scalar(
        II, "%r = remsi %x0, %x1", "%q = divsi %x0, %x1; %p = muli %q, %x1; %r = subi %x0, %p"
    ),
    "a sum is narrowed with its result": scalar(
        "i64,i64->i16",
        "%s = addi %x0, %x1 : i64; %r = trunci %s : i64 to i16",
        "%a = trunci %x0 : i64 to i16; %b = trunci %x1 : i64 to i16; %r = addi %a, %b",
    ),
    "a sum that does not wrap is compared": scalar(
        "i64->i1",
        "%c = constant 1 : i64; %s = addi %x0, %c overflow<nsw> : i64; %r = cmpi sgt, %s, %x0 : i64",
        "%r = cmpi eq, %x0, %x0 : i64",
    ),
    "a shift is masked": scalar(II, "%r = shli %x0, %x1", "%c = constant 31; %m = andi %x1, %c; %r = shli %x0, %m"),
    "an unsigned maximum by comparison": scalar(
        II, "%r = maxui %x0, %x1", "%p = cmpi ugt, %x0, %x1; %r = select %p, %x0, %x1"
    ),
    "an integer sum becomes a float": scalar(
        "i64->f32", "%r = sitofp %x0 : i64 to f32", "%o = ori %x0, %x0 : i64; %r = sitofp %o : i64 to f32"
    ),
    "a sum starts at -0": reduced("f32", ("addf", "0.0"), ("addf", "-0.0")),
    "a narrow sum starts at -0": reduced("f16", ("addf", "0.0"), ("addf", "-0.0")),
    "maxnum starts at NaN": reduced("f32", ("maxnumf", MINUS_INFINITY), ("maxnumf", "0x7FC00000")),
    "sizes commute": sized("%r = muli %m, %n", "%r = muli %n, %m"),
    "an index below its size": sized("%r = remui %j, %n", "%r = addi %j, %c0"),
    "with no source, fusing": looped(
        F, "%p = mulf %x0, %x0; %r = subf %p, %x0", "%n = negf %x0; %r = math.fma %x0, %x0, %n"
    ),
    "with no source, f16 is worked in f32": looped(
        "f16->f16",
        "%p = mulf %x0, %x0; %r = divf %p, %x0",
        "%a = extf %x0 : f16 to f32; %p = mulf %a, %a : f32; %q = divf %p, %a : f32; %r = truncf %q : f32 to f16",
    ),
}
