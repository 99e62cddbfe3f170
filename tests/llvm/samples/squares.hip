// Unoptimised: calls, pointers kept on the stack, dynamic LDS, a struct by value, a loop of compare-and-swap.
// To make squares.ll again:
// clang -x hip --offload-arch=gfx1100 --cuda-device-only -nogpulib -nogpuinc -O0 -S -emit-llvm -o squares.ll squares.hip
struct Options { int n; float scale; };
__attribute__((device)) int bias = 5;

template <class T> __attribute__((device)) T square(T x) { return x * x; }

extern "C" __attribute__((global)) void squares(const float *in, float *sums, int *count, Options options) {
  extern __attribute__((shared)) float partial[];
  int t = __builtin_amdgcn_workitem_id_x();
  int g = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + t;
  partial[t] = g < options.n ? square(in[g]) * options.scale : 0;
  for (int step = 32; step; step >>= 1) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    if (t < step) partial[t] += partial[t + step];
  }
  if (!t) sums[__builtin_amdgcn_workgroup_id_x()] = partial[0] + bias;
  int old = __atomic_load_n(count, __ATOMIC_RELAXED);
  while (t < 3 && !__atomic_compare_exchange_n(count, &old, old + 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}
