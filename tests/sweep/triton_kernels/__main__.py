from tests.sweep.runner import argument_parser, sweep
from tests.sweep.triton_kernels import FAMILIES

sweep(FAMILIES, argument_parser(count=10 * len(FAMILIES)).parse_args())
