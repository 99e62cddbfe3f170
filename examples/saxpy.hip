// y = a * x + y, with a mistake that a GPU would let pass: the bound should be `i < n`.
#include <hip/hip_runtime.h>
#include <stdio.h>

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) y[i] += a * x[i];
}

int main() {
  const int n = 1000;
  float host[n] = {1}, *x, *y;
  hipMalloc(&x, sizeof host);
  hipMalloc(&y, sizeof host);
  hipMemcpy(x, host, sizeof host, hipMemcpyHostToDevice);
  hipMemcpy(y, host, sizeof host, hipMemcpyHostToDevice);
  saxpy<<<4, 256>>>(n, 2, x, y);
  hipMemcpy(host, y, sizeof host, hipMemcpyDeviceToHost);
  printf("y[0] = %g\n", host[0]);
  hipFree(x);
  hipFree(y);
}
