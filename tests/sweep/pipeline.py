"""`python -m tests.sweep.pipeline` runs all of each list of which `tests/lowering` runs a sample, and verifies it."""

from itertools import product

from simgpu.testing.networks import Network
from tests.lowering import test_corpus, test_expansions, test_models, test_networks, test_operations, test_pipeline
from tests.lowering.checks import assert_mlir_accepts, assert_verifies, compiled
from tests.support import SHARED


def checks():
    """Each is a name, a function and its arguments."""
    for (name, (layers, *_)), target in product(test_networks.NETWORKS.items(), test_networks.TARGETS):
        yield f"{name} on {target} equals NumPy", test_networks.test_it_equals_numpy, name, target
        yield f"{name} on {target} verifies", assert_verifies, Network(layers).source, target
    for target in test_networks.TARGETS:
        yield f"a dynamic matmul on {target} verifies", assert_verifies, test_networks.DYNAMIC_MATMUL, target
    sources = [Network(layers).source for layers, *_ in test_networks.NETWORKS.values()]
    sources += [source for source, _ in test_operations.SOURCES.values()]
    yield "MLIR accepts every stage", assert_mlir_accepts, (compiled(source, "gfx1201") for source in sources)
    yield "a model verifies", assert_verifies, test_models.EMBEDDING, "gfx942"
    for name, program in test_pipeline.PROGRAMS.items():
        yield f"{name} verifies", assert_verifies, *program[:3]
    yield "functions of f32", test_expansions.test_functions, "f32", test_expansions.UNARY + test_expansions.BINARY
    for name in test_corpus.SOURCES if SHARED.is_dir() else ():
        yield f"the source of {name}", test_corpus.test_its_sources_compile_to_its_results, name
    for name in test_corpus.KERNELS if SHARED.is_dir() else ():
        yield f"the kernel of {name}", test_corpus.test_the_conversions_keep_the_bits_of_irees_kernels, name
    for intrinsic in test_corpus.iree_intrinsics():
        yield " ".join(intrinsic), test_corpus.test_an_intrinsic_that_iree_lists, *intrinsic


if __name__ == "__main__":
    for name, check, *arguments in checks():
        print(name, flush=True)
        check(*arguments)
    print("All are right")
