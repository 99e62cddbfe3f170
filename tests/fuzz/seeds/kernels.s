// As people write it. Each thread scales its element, adds one of a table, and stores the sum of three rounds.
.amdgcn_target "amdgcn-amd-amdhsa--gfx942:xnack-"
.set ROUNDS, 3
.equ DWORD, 1 << 2
args = 4
next = 1
.macro vgpr name:req, count=1     ; gives a name to the next free registers
  .set \name, next
  next = next + \count
.endm
.macro each op, operands:vararg
  \op \operands
.endm
.macro countdown n
  .if \n > 0
    s_nop \n
    countdown (\n-1)
  .elseif \n == 0
    .exitm
  .else
    .error "negative"
  .endif
.endm
vgpr x
vgpr count=2, name=pair
vgpr sum
.text
.globl scale
.p2align 8
.type scale,@function
scale:
  s_load_dwordx4 s[args:args+3], [s0, s1], 0
  s_getpc_b64 s[8:9]
  s_add_u32 s8, s8, table@rel32@lo+4
  s_addc_u32 s9, s9, table@rel32@hi+12
  v_lshlrev_b32 v0, 2, v0 /* a comment
     of two lines */
  v_and_b32 v[pair], 3*DWORD, v0
  s_waitcnt lgkmcnt(0)
  global_load_dword v[x], v0, s[args:args+1]
  global_load_dword v[pair+1], v[pair], s[8:9] offset:0
  v_mov_b32 v[sum], 0
  s_movk_i32 s3, ROUNDS
  s_waitcnt vmcnt(0) & lgkmcnt(0)
# The loop's label is a number.
1: each v_fma_f32 v[sum], abs(v[x]), 2.0, v[sum]
  s_sub_u32 s3, s3, 1
  s_cmp_eq_u32 s3, 0
  s_cbranch_scc1 1f
  s_branch 1b
1:
  .irp source, v[pair+1], 0.5
    v_add_f32 v[sum], \source, v[sum]
  .endr
  .rept ROUNDS - 1
    .irpc n, 01
      s_nop \n
    .endr
  .endr
  countdown 2
  .ifdef MISSING
    no such instruction
  .endif
  .ifnc a, b
    .long 0xbf800000
  .endif
  global_store_dword v0, v[sum], s[args+2:args+3]
  s_endpgm
.Lend: .size scale, .Lend - scale
.section .rodata,"a",@progbits
.balign 16
table: .float 10, 20.0, -3e1
  .long 0x42200000
  .asciz "a;b\n\101"
  .fill 3, 2, 0x1234
  .byte 'a', -1, 1 + 2 & 2, 1 << 2 + 3, 7 / -2, -7 % 4, 2 > 1, !5, 0b11, 017
  .short .Lend - scale
.p2align 6
.amdhsa_kernel scale
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr .amdgcn.next_free_vgpr
  .amdhsa_next_free_sgpr max(.amdgcn.next_free_sgpr, later)
  .amdhsa_accum_offset 8
.end_amdhsa_kernel
later = 20
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: scale      ; a comment of the assembler's
    .symbol: 'scale.kd'
    .kernarg_segment_size: 0x10
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 20
    .vgpr_count: 8
    .max_flat_workgroup_size: 64
    .args:
      - {.name: !str n, .offset: 0, .size: 8, .value_kind: global_buffer, .is_const: true}
      - {.name: out, .offset: 8, .size: 8, .value_kind: global_buffer}
...
.end_amdgpu_metadata
; -----
.amdgcn_target "amdgcn-amd-amdhsa--gfx1100"
.altmacro
.macro clear reg
  v_mov_b32 v\reg, 0
.endm
.macro skip
  s_branch .Lskip\@
  s_trap 2
.Lskip\@:
.endm
.text
.p2align 8
.type mixed,@function
mixed:
  i = 0
  .rept 3
    clear %i+1
    i = i + 1
  .endr
.noaltmacro
  skip
  skip
  .if .amdgcn.gfx_generation_number >= 11 && .amdgcn.gfx_generation_minor == 0
    v_dual_mov_b32 v4, 1.5 :: v_dual_add_f32 v5, v2, v3
  .endif
  v_add_f16 v1.h, -|v2.l|, 0.1 clamp
  v_cmp_lt_f32 vcc_lo, neg(1.0), v2
  v_mov_b32 v1, v2 dpp8:[7,6,5,4,3,2,1,0]
  v_add_f32 v1, v2, v3 row_shr:1 row_mask:0x3 bound_ctrl:0
  v_pk_add_f16 v1, v2, 1.0 op_sel_hi:[1,0] neg_lo:[0,1]
  ds_swizzle_b32 v1, v2 offset:swizzle(BITMASK_PERM, "01pip")
  ds_read2_b32 v[2:3], v1 offset0:1, offset1:2
  tbuffer_load_format_x v1, off, s[4:7], 0 format:[BUF_FMT_32_FLOAT] glc
  s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(SALU_CYCLE_1)
  s_waitcnt_depctr depctr_va_vdst(0)
  s_waitcnt vmcnt_sat(100), lgkmcnt(1)
  s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3
  s_getpc_b64 s[0:1]
.Lafter:
  s_add_u32 s0, s0, (.Lfar-.Lafter)&4294967295
  s_addc_u32 s1, s1, (.Lfar-.Lafter)>>32
  s_add_i32 s2, .Lfar, 4
  s_mov_b32 s3, .Lafter - mixed
  .p2align 5
.Lfar:
  S_SENDMSG sendmsg(MSG_DEALLOC_VGPRS)
  s_endpgm
  .p2alignl 7, 3214868480
.pushsection .debug_info,"",@progbits
  .long .debug_abbrev
  .uleb128 5
.popsection
.comm counter, 8, 8
.rodata
.amdhsa_kernel mixed
  .amdhsa_next_free_vgpr .amdgcn.next_free_vgpr
  .amdhsa_next_free_sgpr 8
  .amdhsa_float_denorm_mode_32 3
.end_amdhsa_kernel
