from tests.sweep.clang_kernels import FAMILY_COUNT, families
from tests.sweep.clang_kernels.building import CLANG
from tests.sweep.runner import argument_parser, sweep

parser = argument_parser(count=10 * FAMILY_COUNT)
parser.add_argument("--compiler", default=CLANG, help="another release of clang")
options = parser.parse_args()
sweep(families(options.compiler), options)
