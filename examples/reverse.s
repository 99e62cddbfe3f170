; Reverses 128 words through LDS. The barrier does not wait for the write before it.
        .amdgcn_target "amdgcn-amd-amdhsa--gfx942"
        .text
reverse:
        s_load_dwordx2 s[0:1], s[0:1], 0
        v_lshlrev_b32 v0, 2, v0
        v_sub_u32 v2, 508, v0
        s_waitcnt lgkmcnt(0)
        global_load_dword v1, v0, s[0:1]
        s_waitcnt vmcnt(0)
        ds_write_b32 v0, v1
        s_barrier
        ds_read_b32 v1, v2
        s_waitcnt lgkmcnt(0)
        global_store_dword v0, v1, s[0:1]
        s_endpgm

        .rodata
        .p2align 6
        .amdhsa_kernel reverse
          .amdhsa_user_sgpr_kernarg_segment_ptr 1
          .amdhsa_group_segment_fixed_size 512
          .amdhsa_next_free_vgpr 4
          .amdhsa_next_free_sgpr 4
          .amdhsa_accum_offset 4
        .end_amdhsa_kernel

        .amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: reverse
    .symbol: reverse.kd
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
    .reqd_workgroup_size: [128, 1, 1]
    .max_flat_workgroup_size: 128
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 512
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 4
    .vgpr_count: 4
...
        .end_amdgpu_metadata
