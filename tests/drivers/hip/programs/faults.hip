// Faulty programs, each with its corrected twin. The twins run first.
// A comment names the kind of each finding, on the line at which it is reported.
#include <assert.h>
#include <hip/hip_runtime.h>
#include <stdio.h>

namespace faults {

const int N = 256, BYTES = N * sizeof(int);
bool wrong;
int host[2 * N];

int *zeros() {
  int *p;
  hipMalloc(&p, BYTES);
  hipMemset(p, 0, BYTES);
  return p;
}

hipStream_t new_stream() {
  hipStream_t stream;
  hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
  return stream;
}

void order(hipStream_t first, hipStream_t second) {
  hipEvent_t event;
  hipEventCreate(&event);
  hipEventRecord(event, first);
  hipStreamWaitEvent(second, event, 0);
}

__global__ void number(int *p) { p[threadIdx.x] = threadIdx.x; }

__global__ void past_the_end(int *p, int n) {
  if (threadIdx.x <= n) p[threadIdx.x] = 1;  // out-of-bounds
}
void off_by_one() { past_the_end<<<1, 2 * N>>>(zeros(), wrong ? N : N - 1); }

__global__ void triple(const int *in, int *out) {
  out[threadIdx.x] = 333 * in[threadIdx.x];  // uninitialized
}
void short_upload() {
  int *in;
  hipMalloc(&in, BYTES);
  hipMemcpy(in, host, wrong ? N : BYTES, hipMemcpyHostToDevice);
  triple<<<1, N>>>(in, zeros());
}

__global__ void histogram(int *bins) {
  atomicAdd(&bins[threadIdx.x], 1);  // uninitialized
}
void bins_not_cleared() {
  int *bins;
  hipMalloc(&bins, BYTES);
  if (!wrong) hipMemset(bins, 0, BYTES);
  histogram<<<1, N>>>(bins);
}

void result_never_made() {
  int *out;
  hipMalloc(&out, BYTES);
  number<<<1, N>>>(wrong ? zeros() : out);
  hipMemcpy(host, out, BYTES, hipMemcpyDeviceToHost);  // uninitialized
}

struct Rows { int **rows; };
__global__ void through_a_table(Rows table) {
  table.rows[0][threadIdx.x] = 1;  // use-after-free
}
void stale_table() {
  int *row = zeros(), **rows = (int **)zeros();
  hipMemcpy(rows, &row, sizeof row, hipMemcpyHostToDevice);
  if (wrong) hipFree(row);
  through_a_table<<<1, N>>>({rows});
}

void copy_after_free() {
  int *p = zeros();
  if (wrong) hipFree(p);
  hipMemcpy(host, p, BYTES, hipMemcpyDeviceToHost);  // use-after-free
}

void double_free() {
  int *p = zeros();
  if (wrong) hipFree(p);
  hipFree(p);  // invalid-free
}

void long_copy() {
  hipMemcpy(zeros() + 1, host, wrong ? BYTES : BYTES - 4, hipMemcpyHostToDevice);  // out-of-bounds
}

__constant__ int weights[4];
void long_copy_to_a_variable() {
  hipMemcpyToSymbol(HIP_SYMBOL(weights), host, wrong ? 20 : 16);  // out-of-bounds
}

__device__ int *remembered;
__global__ void scaled() {
  remembered[threadIdx.x] = weights[1];  // out-of-bounds
}
void pointer_in_a_variable() {
  int *p = zeros() + wrong;
  hipMemcpyToSymbol(HIP_SYMBOL(remembered), &p, sizeof p);
  scaled<<<1, N>>>();
}

__global__ void increment(int *p) {
  p[threadIdx.x]++;  // out-of-bounds
}
void pageable_pointer() {
  if (!wrong) hipHostRegister(host, BYTES, 0);
  increment<<<1, N>>>(host);
  if (!wrong) hipHostUnregister(host);
}

__global__ void consume(const int *in, int *out) {
  int x = in[threadIdx.x];  // race
  out[threadIdx.x] = x + 1;
}
void consumer_does_not_wait() {
  int *p = zeros(), *out = zeros();
  hipDeviceSynchronize();
  hipStream_t first = new_stream(), second = new_stream();
  number<<<1, N, 0, first>>>(p);
  if (!wrong) order(first, second);
  consume<<<1, N, 0, second>>>(p, out);
}

// The stream comes too late for the first launch to have been watched.
void download_does_not_wait() {
  int *p = zeros();
  hipDeviceSynchronize();
  number<<<1, N / 2>>>(p);
  hipStream_t late = new_stream();
  hipMemcpyAsync(host, p + (wrong ? 0 : N / 2), BYTES / 2, hipMemcpyDeviceToHost, late);  // race
}

// Only the indices of the time tell what the first launch wrote. It spoils them, and a fill then does too.
__global__ void scatter(int *indices, int *p) {
  p[indices[threadIdx.x]] = 1;
  indices[threadIdx.x] = 0;
}
void steered_by_data_that_is_gone() {
  int *indices = zeros(), *p = zeros();
  number<<<1, N>>>(indices);
  hipDeviceSynchronize();
  scatter<<<1, N / 2>>>(indices, p);
  hipMemset(indices, 0, BYTES);
  hipMemsetAsync(p + N / 2 - wrong, 0, 4, new_stream());  // race
}

__device__ int slots[4];
__global__ void claim(const int *index) { slots[*index] = 1; }
void steered_into_a_variable() {
  int *index = zeros(), *address;
  hipGetSymbolAddress((void **)&address, HIP_SYMBOL(slots));
  hipMemsetD32(index, 3, 1);
  claim<<<1, 1>>>(index);
  hipMemset(index, 0, 4);
  hipMemsetAsync(address + 3 * wrong, 0, 4, new_stream());  // race
}

void long_ago() {
  int *p = zeros(), *other = zeros();
  hipDeviceSynchronize();
  hipMemsetAsync(p, 1, 4);
  for (int i = 0; i < 1100 * wrong; i++) hipMemsetAsync((char *)other + i % BYTES, 1, 1 + i / BYTES);
  hipMemsetAsync(p + !wrong, 2, 4, new_stream());  // race
}

void callback_orders_nothing() {
  int *p = zeros();
  hipDeviceSynchronize();
  hipStream_t first = new_stream(), second = new_stream();
  number<<<1, N, 0, first>>>(p);
  hipLaunchHostFunc(first, [](void *) {}, nullptr);
  if (!wrong) order(first, second);
  hipMemsetAsync(p, 0, BYTES, second);  // race
}

volatile int *pinned() {
  int *p;
  hipHostMalloc(&p, BYTES);
  return p;
}

void host_reads_too_soon() {
  volatile int *p = pinned();
  hipMemcpyAsync((int *)p, zeros(), BYTES, hipMemcpyDeviceToHost);
  if (!wrong) hipStreamSynchronize(0);
  host[0] = p[7];  // race
}

void host_refills_too_soon() {
  volatile int *p = pinned();
  hipMemcpyAsync(zeros(), (int *)p, BYTES, hipMemcpyHostToDevice);
  host[0] = p[0];
  if (wrong) p[7] = 1;  // race
}

void host_refills_part_of_a_page() {
  volatile int *p = pinned();
  hipMemcpyAsync(zeros(), (int *)p, BYTES / 2, hipMemcpyHostToDevice);
  p[N / 2 - wrong] = 1;
  hipDeviceSynchronize();  // race
}

void managed_result_is_read_too_soon() {
  volatile int *p;
  hipMallocManaged((void **)&p, BYTES);
  number<<<1, N>>>((int *)p);
  if (!wrong) hipDeviceSynchronize();
  host[0] = p[N - 1];  // race
}

__global__ void visit(int *p) {
  p[threadIdx.x] = 2;  // out-of-bounds
}
void peer_is_not_enabled() {
  hipSetDevice(1);
  int *p = zeros();
  hipDeviceSynchronize();
  hipSetDevice(0);
  if (!wrong) hipDeviceEnablePeerAccess(1, 0);
  visit<<<1, N>>>(p);
  hipFree(p);
}

void other_device_is_not_waited_for() {
  int *p = zeros();
  hipSetDevice(1);
  hipDeviceSynchronize();
  if (!wrong) hipSetDevice(0), hipDeviceSynchronize(), hipSetDevice(1);
  hipMemsetAsync(p, 1, BYTES);  // race
  hipDeviceSynchronize();
  hipSetDevice(0);
}

void free_on_another_stream() {
  int *p;
  hipStream_t first = new_stream(), second = new_stream();
  hipMallocAsync((void **)&p, BYTES, first);
  number<<<1, N, 0, first>>>(p);
  if (!wrong) order(first, second);
  hipFreeAsync(p, second);  // race
}

__global__ void overwrite(int *p) {
  p[threadIdx.x] = 7;  // race
}
void graph_lacks_an_edge() {
  int *p = zeros();
  void *arguments[] = {&p};
  hipGraph_t graph;
  hipGraphNode_t first, second;
  hipGraphExec_t instance;
  hipKernelNodeParams one = {dim3(N), nullptr, (void *)number, dim3(1), arguments, 0}, other = one;
  other.func = (void *)overwrite;
  hipGraphCreate(&graph, 0);
  hipGraphAddKernelNode(&first, graph, nullptr, 0, &one);
  hipGraphAddKernelNode(&second, graph, &first, !wrong, &other);
  hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0);
  hipGraphLaunch(instance, 0);
}

void null_result() {
  int *p;
  hipMalloc(wrong ? nullptr : &p, 4);  // invalid-call
}

void unmapped_source() {
  hipMemcpy(zeros(), wrong ? (int *)4096 : host, 4, hipMemcpyHostToDevice);  // out-of-bounds
}

void destroyed_stream() {
  hipStream_t stream = new_stream();
  if (wrong) hipStreamDestroy(stream);
  hipStreamSynchronize(stream);  // invalid-call
}

void block_too_large() {
  int *p = zeros();
  number<<<1, wrong ? 2048 : N>>>(p);  // invalid-call
}

__global__ void insist(int n) {
  assert(n > 0);  // assertion
}
void failed_assertion() { insist<<<1, 1>>>(!wrong); }

void run_all() {
  for (auto program : {off_by_one, short_upload, bins_not_cleared, result_never_made, stale_table, copy_after_free,
                       double_free, long_copy, long_copy_to_a_variable, pointer_in_a_variable, pageable_pointer,
                       consumer_does_not_wait, download_does_not_wait, steered_by_data_that_is_gone,
                       steered_into_a_variable, long_ago,
                       callback_orders_nothing, host_reads_too_soon, host_refills_too_soon, host_refills_part_of_a_page,
                       managed_result_is_read_too_soon, peer_is_not_enabled, other_device_is_not_waited_for,
                       free_on_another_stream, graph_lacks_an_edge, null_result, unmapped_source, destroyed_stream,
                       block_too_large, failed_assertion}) {
    program();
    hipError_t error = hipGetLastError();
    hipDeviceSynchronize();
    printf("%s %s\n", hipGetErrorName(error), hipGetErrorName(hipDeviceSynchronize()));  // only a sticky one is left
    for (int device : {1, 0}) hipSetDevice(device), hipDeviceReset();
  }
  int *leaked;
  hipMalloc(&leaked, 12345);
  if (!wrong) hipFree(leaked);
}

void run() {
  run_all();
  wrong = true;
  run_all();
}

}  // namespace faults
