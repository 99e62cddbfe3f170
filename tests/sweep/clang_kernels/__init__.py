"""The sweep over random integer programs, through clang: `python -m tests.sweep.clang_kernels --help`."""

from functools import partial

from tests.sweep.clang_kernels.building import TARGETS, trial

FAMILY_COUNT = 4 * len(TARGETS)


def families(compiler):
    return [partial(trial, compiler, target, level) for target in TARGETS for level in range(4)]
