"""The indexing maps of a structured operation, of which some are implied by its name."""

from collections.abc import Sequence

from simgpu.ir.affine import Dim, Expr
from simgpu.ir.core import Op


def maps_of(op: Op, ranks: Sequence[int]) -> list[tuple[Expr, ...]]:
    """An indexing map's results for each operand, given their ranks."""
    loops = tuple(Dim(loop) for loop in range(max(ranks)))
    if maps := op.attributes.get("indexing_maps") or op.attributes.get("linalg.memoized_indexing_maps"):
        return [map.results for map in maps]
    match op.name.removeprefix("linalg."):
        case "copy" | "fill" | "map" | "elementwise":
            return [loops if rank else () for rank in ranks]
        case "transpose":
            return [tuple(Dim(op.attributes["permutation"].index(loop.position)) for loop in loops), loops]
        case "broadcast" | "reduce" as name:
            fewer = tuple(loop for loop in loops if loop.position not in op.attributes["dimensions"])
            if name == "broadcast":
                return [fewer, loops]
            return [loops if rank == len(loops) else fewer for rank in ranks]
    raise op.error("this operation is not modelled")
