"""Undefined bits spread as far as they do on the hardware, and no further."""

import numpy as np
import pytest

from simgpu import KernelFault
from tests.amdgcn.kernels import assembled
from tests.amdgcn.vector.support import needs_llvm

pytestmark = needs_llvm

# v1 is defined, v9 is not, and only the low half of v2 is. The result goes in v3.
BODY = """
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    v_add_u32 v1, 0x3c003c00, v0
    v_lshl_or_b32 v2, v9, 16, v0
    {}
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v3, s[0:1]
"""

# A line that leaves out what is undefined, and one much like it that does not.
PAIRS = [
    ("v_add_f16 v3, v2, v1", "v_add_f32 v3, v2, v1"),
    ("v_pk_add_f16 v3, v2, v1 op_sel_hi:[0,1]", "v_pk_add_f16 v3, v2, v1"),
    ("v_pk_mul_f16 v3, v2, v1\n v_and_b32 v3, 0xffff, v3", "v_pk_mul_f16 v3, v2, v1\n v_lshrrev_b32 v3, 16, v3"),
    ("v_mov_b32 v8, v1\n v_pk_add_f32 v[2:3], v[8:9], v[8:9] op_sel_hi:[0,0]", "v_pk_add_f32 v[2:3], v[8:9], v[0:1]"),
    ("v_fma_mixlo_f16 v3, v1, v1, v1\n v_fma_mixhi_f16 v3, v1, v1, v1", "v_fma_mixlo_f16 v3, v1, v1, v1"),
    ("v_cvt_pk_fp8_f32 v4, v1, v9\n v_and_b32 v3, 0xff, v4", "v_cvt_pk_fp8_f32 v4, v9, v1\n v_and_b32 v3, 0xff, v4"),
    ("v_cvt_pkrtz_f16_f32 v4, v1, v9\n v_cvt_f32_f16 v3, v4", "v_cvt_pkrtz_f16_f32 v4, v9, v1\n v_cvt_f32_f16 v3, v4"),
    ("v_cvt_f32_ubyte1 v3, v2", "v_cvt_f32_ubyte2 v3, v2"),
    ("v_mov_b32_sdwa v3, v2 src0_sel:WORD_0", "v_mov_b32_sdwa v3, v2 src0_sel:BYTE_3"),
    (
        "v_cmp_ne_u32 vcc, 1, v0\n v_cndmask_b32 v3, v9, v1, vcc",
        "v_cmp_ne_u32 vcc, 4, v0\n v_cndmask_b32 v3, v9, v1, vcc",
    ),
    ("s_mov_b32 s4, 0x01040c00\n v_perm_b32 v3, v2, v2, s4", "s_mov_b32 s4, 0x02040c00\n v_perm_b32 v3, v2, v2, s4"),
    ("v_and_b32 v4, 4, v0\n v_perm_b32 v3, v2, v2, v4", "v_and_b32 v4, 4, v0\n v_perm_b32 v3, v9, v2, v4"),
    ("s_mov_b32 s4, 0xffff\n v_bfi_b32 v3, s4, v2, v1", "s_mov_b32 s4, 0x1ffff\n v_bfi_b32 v3, s4, v2, v1"),
    ("v_alignbit_b32 v3, v2, v1, 16", "v_alignbit_b32 v3, v2, v1, 17"),
    ("v_lshlrev_b32 v3, v2, v1", "v_lshlrev_b32 v3, v9, v1"),
    ("v_or_b32 v2, 0x100, v2\n v_ffbl_b32 v3, v2", "v_ffbl_b32 v3, v2"),
    ("v_bfe_u32 v3, v2, 4, 12", "v_bfe_u32 v3, v2, 4, 13"),
    ("v_bitop3_b32 v3, v1, v9, v0 bitop3:0x5a", "v_bitop3_b32 v3, v1, v9, v0 bitop3:0x96"),
    (
        "v_mov_b32 v8, v1\n v_mad_u64_u32 v[4:5], vcc, v0, v0, v[8:9]\n v_mov_b32 v3, v4",
        "v_mad_u64_u32 v[2:3], vcc, v0, v0, v[8:9]",
    ),
    ("v_mov_b32_dpp v3, v1 row_shr:1 bound_ctrl:1", "v_mov_b32_dpp v3, v1 row_shr:1"),
    (
        "v_writelane_b32 v9, 5, 0\n v_readfirstlane_b32 s4, v9\n v_mov_b32 v3, s4",
        "v_writelane_b32 v9, 5, 3\n v_readlane_b32 s4, v9, 2\n v_mov_b32 v3, s4",
    ),
]


def launch(lines):
    assembled(BODY.format(lines), "gfx950", "p").launch(np.zeros(64, np.uint32), grid=1, block=64)


@pytest.mark.parametrize(("right", "wrong"), PAIRS)
def test_only_what_is_read_must_be_defined(right, wrong):
    launch(right)
    with pytest.raises(KernelFault, match="uninitialized"):
        launch(wrong)
