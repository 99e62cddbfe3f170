"""The checks that a native launch runs. Between them, they stop wherever one of `checks.suite` would report."""

from simgpu.checks.native.addresses import Addresses
from simgpu.checks.native.promises import Promises
from simgpu.checks.native.races import Races
from simgpu.checks.native.undefined import Lenient, Strict

STRICT = (Strict, Promises, Addresses, Races)
LENIENT = (Lenient, *STRICT[1:])  # for a program that has stopped in doubt
