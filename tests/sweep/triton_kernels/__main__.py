from tests.sweep.runner import main
from tests.sweep.triton_kernels import FAMILIES

main(FAMILIES, count=10 * len(FAMILIES))
