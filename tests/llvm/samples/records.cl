// Structs, constant tables, a switch, a private array, LDS and a flat pointer. To make records.ll again:
// clang -target amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -cl-std=CL2.0 -O2 -gline-tables-only -S -emit-llvm records.cl
typedef struct { float a; int b[3]; char c; double d; } Record;
constant float table[2][3] = {{1, 2, 3}, {4, 5, 6}};
constant Record originals[2] = {{1.5f, {1, 2, 3}, 4, 5.0}, {2.5f, {4, 5, 6}, 7, 8.0}};
constant char word[] = "hi\n";

static float pick(int k, float x) {
  switch (k) { case 0: return x; case 1: return -x; case 3: return x * x; default: return 7; }
}

kernel void records(global const float *in, global float *out, global Record *copies, int n) {
  local float tile[64];
  int t = __builtin_amdgcn_workitem_id_x();
  int g = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + t;
  float multiples[5] = {0};
  for (int i = 0; i < 5; i++) multiples[i] += in[g] * i;
  tile[t] = multiples[t % 5];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  Record own = originals[t & 1];
  own.b[t % 3] = g;
  copies[g] = own;
  float *either = t & 1 ? (float *)tile : (float *)multiples;
  if (g < n)
    out[g] = pick(t % 5, tile[63 - t]) + table[t & 1][t % 3] + word[t % 3] + either[1] + __builtin_amdgcn_grid_size_x();
}
