from pathlib import Path

from tests.sweep.iree_kernels import FAMILIES, families
from tests.sweep.iree_kernels.compiler import Compiler
from tests.sweep.runner import argument_parser, sweep

parser = argument_parser(count=10 * len(FAMILIES))
parser.add_argument("--compiler", help="the path of another release's iree-compile")
parser.add_argument("--cache", type=Path, help="keep the compiler's output in this folder, and reuse it")
options = parser.parse_args()
sweep(families(Compiler(options.compiler, options.cache)), options)
