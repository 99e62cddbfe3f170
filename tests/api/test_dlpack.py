"""Other libraries' arrays are shared with the kernel, or refused."""

import numpy as np
import pytest

import simgpu

COPY = """define amdgpu_kernel void @copy(ptr addrspace(1) %from, ptr addrspace(1) %to) {
  %x = load float, ptr addrspace(1) %from
  store float %x, ptr addrspace(1) %to
  ret void
}"""


class Legacy:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Modern(Legacy):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class CopiesIfAllowed(Legacy):
    def __dlpack__(self, *, copy=None, **options):
        return self.array.__dlpack__(copy=copy is not False, **options)


class AlwaysCopies(Legacy):
    def __dlpack__(self, *, copy=None, **options):
        return self.array.__dlpack__(copy=True, **options)


class Negated(Modern):
    """As PyTorch's `conj().imag` is."""

    def is_neg(self):
        return True


def copy(source, destination):
    simgpu.parse(COPY, target="gfx942").launch(source, destination)


@pytest.mark.parametrize("library", [Legacy, Modern, CopiesIfAllowed])
def test_writes_reach_the_callers_array(library):
    out = np.zeros(1, np.float32)
    copy(library(np.ones(1, np.float32)), library(out))
    assert out[0] == 1


@pytest.mark.parametrize(("library", "cause"), [(AlwaysCopies, "only a copy"), (Negated, "resolve_neg")])
def test_an_array_whose_memory_is_not_its_values_is_refused(library, cause):
    with pytest.raises(simgpu.InputError, match=cause):
        copy(np.ones(1, np.float32), library(np.zeros(1, np.float32)))


def test_read_only_memory_stays_so():
    out = np.frombuffer(bytes(4), np.float32)
    with pytest.raises(simgpu.InputError, match="read-only"):
        copy(np.ones(1, np.float32), Modern(out))
