// Loads the code object that its argument names, a matmul whose sizes are all dynamic, and checks what it computes.
#include <hip/hip_runtime_api.h>
#include <stdio.h>

int main(int, char **argv) {
  int m = 67, n = 3, k = 5, wrong = 0;
  float *a, *c;
  _Float16 *b;
  hipMallocManaged(&a, m * k * sizeof *a);
  hipMallocManaged(&b, k * n * sizeof *b);
  hipMallocManaged(&c, m * n * sizeof *c);
  for (int i = 0; i < m * k; i++) a[i] = i % 7;
  for (int i = 0; i < k * n; i++) b[i] = i % 4;

  hipModule_t module;
  hipFunction_t kernel;
  void *arguments[] = {&a, &b, &c, &m, &k, &k, &n, &m, &n};
  int grid = (m + 63) / 64 * ((n + 63) / 64);
  if (hipModuleLoad(&module, argv[1]) || hipModuleGetFunction(&kernel, module, "network") ||
      hipModuleLaunchKernel(kernel, grid, 1, 1, 256, 1, 1, 0, 0, arguments, 0) || hipDeviceSynchronize())
    return 1;

  for (int i = 0; i < m * n; i++) {
    float sum = 0;
    for (int j = 0; j < k; j++) sum += (i / n * k + j) % 7 * ((j * n + i % n) % 4);
    wrong += c[i] != sum;
  }
  printf("%d of %d wrong\n", wrong, m * n);
}
