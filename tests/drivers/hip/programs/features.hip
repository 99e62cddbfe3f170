// Uses most of the runtime, and checks every result. It prints what the test compares with its own figures.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRUE(claim) ((claim) ? (void)0 : (printf("line %d: %s\n", __LINE__, #claim), exit(1)))
#define OK(call) TRUE((call) == hipSuccess)

namespace features {

const int N = 128, BYTES = N * sizeof(int);

__device__ int calls = 10;
__constant__ int weights[2] = {1, 2};
__managed__ int shared_with_host = 5;

extern "C" __global__ void add(int *p, char by, double more) { p[blockIdx.x * blockDim.x + threadIdx.x] += by + more; }
__global__ void count() { calls += weights[1], shared_with_host *= 2; }
__global__ void greet(int n) { printf("device: %d %.1f\n", n, 2.5); }

struct Padded { char tag; int value; };
__global__ void make(Padded *out) {
  __shared__ Padded staged[4];
  staged[3 - threadIdx.x].tag = 1, staged[3 - threadIdx.x].value = 3 - threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = staged[threadIdx.x];
}
__global__ void move(const Padded *in, Padded *out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void rotate(int *p) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, next = p[(i + 64) % N];
  __ockl_grid_sync();  // which cooperative_groups::this_grid().sync() calls
  p[i] = next;
}

int *numbers() {
  int host[N], *p;
  for (int i = 0; i < N; i++) host[i] = i;
  OK(hipMalloc(&p, BYTES));
  OK(hipMemcpy(p, host, BYTES, hipMemcpyHostToDevice));
  return p;
}

void check_and_free(int *p, int added) {
  int host[N];
  OK(hipMemcpy(host, p, BYTES, hipMemcpyDefault));
  for (int i = 0; i < N; i++) TRUE(host[i] == i + added);
  OK(hipFree(p));
}

void properties() {
  hipDeviceProp_t p;
  int processors, depth, blocks;
  hipFuncAttributes attributes;
  OK(hipGetDeviceProperties(&p, 0));
  OK(hipDeviceGetAttribute(&processors, hipDeviceAttributeMultiprocessorCount, 0));
  OK(hipDeviceGetAttribute(&depth, hipDeviceAttributeMaxBlockDimZ, 0));
  TRUE(processors == p.multiProcessorCount && depth == p.maxThreadsDim[2] && p.arch.hasDoubles && p.arch.has3dGrid);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add, 256, 30000));
  OK(hipFuncGetAttributes(&attributes, (void *)add));
  TRUE(attributes.maxThreadsPerBlock == 1024 && attributes.maxDynamicSharedSizeBytes == 65536);
  printf("%s: %d lanes, %d processors, %zu bytes, %d blocks\n", p.gcnArchName, p.warpSize, processors,
         p.sharedMemPerBlock, blocks);
  TRUE(hipSetDevice(2) == hipErrorInvalidDevice && hipPeekAtLastError() == hipErrorInvalidDevice);
  TRUE(hipGetLastError() == hipErrorInvalidDevice && hipGetLastError() == hipSuccess);
  TRUE(hipSetDevice(2) && !hipSetDevice(0) && !hipGetLastError());  // it is linked against HIP 6, which forgets
  void *huge;
  TRUE(hipMalloc(&huge, 1ul << 60) == hipErrorOutOfMemory && hipGetLastError() == hipErrorOutOfMemory);
}

void host_memory() {
  int *pinned, *managed, own[N] = {};
  hipPointerAttribute_t attributes;
  OK(hipHostMalloc(&pinned, BYTES));
  OK(hipMallocManaged(&managed, BYTES));
  OK(hipHostRegister(own, BYTES, 0));
  for (int *p : {pinned, managed, own}) {
    p[3] = 100;
    add<<<1, 4>>>(p + 1, 2, 1);
    OK(hipDeviceSynchronize());
    TRUE(p[3] == 103);
  }
  OK(hipPointerGetAttributes(&attributes, managed + 1));
  TRUE(attributes.type == hipMemoryTypeManaged && attributes.hostPointer == managed + 1);
  OK(hipHostUnregister(own));
  OK(hipHostFree(pinned));
  OK(hipFree(managed));
}

void pitched() {
  char in[2][3][5], out[2][3][5] = {}, *plane;
  for (int i = 0; i < 30; i++) ((char *)in)[i] = i;
  size_t pitch;
  OK(hipMallocPitch((void **)&plane, &pitch, 5, 3));
  OK(hipMemcpy2D(plane, pitch, in[1], 5, 5, 3, hipMemcpyHostToDevice));
  OK(hipMemset2D(plane + pitch + 1, pitch, 99, 2, 2));
  OK(hipMemcpy2DAsync(out, 5, plane, pitch, 5, 3, hipMemcpyDeviceToHost));
  TRUE(out[0][0][1] == 16 && out[0][2][2] == 99 && out[0][2][3] == 28);
  hipPitchedPtr box;
  OK(hipMalloc3D(&box, {5, 3, 2}));
  OK(hipMemset3DAsync(box, 7, {5, 3, 2}));
  hipMemcpy3DParms up = {nullptr, {1, 1, 1}, {in, 5, 5, 3}, nullptr, {0, 0, 1}, box, {2, 2, 1}, hipMemcpyDefault};
  hipMemcpy3DParms down = {nullptr, {}, box, nullptr, {}, {out, 5, 5, 3}, {5, 3, 2}, hipMemcpyDefault};
  OK(hipMemcpy3D(&up));
  OK(hipMemcpy3D(&down));
  TRUE(out[0][0][0] == 7 && out[1][0][0] == in[1][1][1] && out[1][1][1] == in[1][2][2] && out[1][1][2] == 7);
  OK(hipFree(plane));
  OK(hipFree(box.ptr));
}

void variables() {
  int value = 30, *address;
  count<<<1, 1>>>();
  OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), &value, 4, 4));
  count<<<1, 1>>>();
  OK(hipGetSymbolAddress((void **)&address, HIP_SYMBOL(calls)));
  add<<<1, 1>>>(address, 100, 0);
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(calls), 4));
  TRUE(value == 10 + 2 + 30 + 100 && shared_with_host == 20);
}

void padding() {
  Padded *a, *b, host[4];
  OK(hipMalloc(&a, sizeof host));
  OK(hipMalloc(&b, sizeof host));
  make<<<1, 4>>>(a);
  move<<<1, 4>>>(a, b);
  OK(hipMemcpy(host, b, sizeof host, hipMemcpyDeviceToHost));
  TRUE(host[3].value == 3);
  OK(hipFree(a));
  OK(hipFree(b));
}

void ways_to_launch(const char *program) {
  struct { int *p; char by; double more; } packed = {numbers(), 1, 1};
  size_t size = sizeof packed;
  void *arguments[] = {&packed.p, &packed.by, &packed.more};
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  hipModule_t module;
  hipFunction_t kernel;
  OK(hipModuleLoad(&module, program));
  TRUE(hipModuleGetFunction(&kernel, module, "absent") == hipErrorNotFound && hipGetLastError());
  OK(hipModuleGetFunction(&kernel, module, "add"));
  OK(hipModuleLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 0, 0, arguments, nullptr));
  OK(hipModuleLaunchKernel(kernel, 2, 1, 1, 64, 1, 1, 0, 0, nullptr, extra));
  OK(hipExtLaunchKernel((void *)add, 2, 64, arguments, 0, hipStreamPerThread, nullptr, nullptr, 0));
  OK(hipLaunchCooperativeKernel((void *)add, 2, 64, arguments, 0, 0));
  hipFunctionLaunchParams on_each = {kernel, 2, 1, 1, 64, 1, 1, 0, 0, arguments};
  OK(hipModuleLaunchCooperativeKernelMultiDevice(&on_each, 1, 0));
  OK(hipConfigureCall(2, 64));
  OK(hipSetupArgument(&packed, size, 0));
  OK(hipLaunchByPtr((void *)add));
  OK(hipModuleUnload(module));
  for (int twice = 0; twice < 2; twice++) OK(hipLaunchCooperativeKernel((void *)rotate, 2, 64, arguments, 0, 0));
  check_and_free(packed.p, 12);
}

void streams_and_graphs() {
  int *p = numbers(), heard = 0;
  hipStream_t first, second;
  hipEvent_t fork, join;
  hipGraph_t graph;
  hipGraphExec_t instance;
  OK(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
  OK(hipStreamCreate(&second));
  OK(hipEventCreate(&fork));
  OK(hipEventCreate(&join));
  auto both_halves = [&] {
    OK(hipEventRecord(fork, first));
    OK(hipStreamWaitEvent(second, fork, 0));
    add<<<1, 64, 0, first>>>(p, 1, 0);
    add<<<1, 64, 0, second>>>(p + 64, 1, 0);
    OK(hipEventRecord(join, second));
    OK(hipStreamWaitEvent(first, join, 0));
    OK(hipLaunchHostFunc(first, [](void *heard) { ++*(int *)heard; }, &heard));
  };
  both_halves();
  OK(hipStreamSynchronize(first));
  OK(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
  both_halves();
  OK(hipStreamEndCapture(first, &graph));
  size_t nodes, edges;
  OK(hipGraphGetNodes(graph, nullptr, &nodes));
  OK(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
  TRUE(nodes == 3 && edges == 2 && heard == 1);
  OK(hipGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(instance, first));
  hipGraphNode_t roots[2];
  OK(hipGraphGetRootNodes(graph, roots, &(nodes = 2)));
  for (auto root : roots) {
    hipKernelNodeParams parameters;
    OK(hipGraphKernelNodeGetParams(root, &parameters));
    *(char *)parameters.kernelParams[1] = 10;
    OK(hipGraphExecKernelNodeSetParams(instance, root, &parameters));
  }
  OK(hipGraphLaunch(instance, second));
  OK(hipStreamAddCallback(second, [](hipStream_t, hipError_t, void *heard) { OK(hipGetDeviceCount((int *)heard)); },
                          &nodes, 0));
  OK(hipStreamSynchronize(second));
  TRUE(heard == 3 && nodes == 2);
  check_and_free(p, 12);
}

void built_graph() {
  int *p = numbers(), host[N] = {};
  hipGraph_t graph, clone, parent;
  hipGraphExec_t instance;
  hipGraphNode_t fill, copy, child;
  hipMemsetParams fives = {p + 1, 4, 1, 0, 5, 2}, read_back;
  hipMemcpy3DParms download;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, host, p, 16, hipMemcpyDeviceToHost));
  OK(hipGraphAddMemsetNode(&fill, graph, nullptr, 0, &fives));
  OK(hipGraphAddDependencies(graph, &fill, &copy, 1));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  OK(hipGraphMemsetNodeGetParams(fill, &read_back));
  read_back.value++;
  OK(hipGraphMemsetNodeSetParams(fill, &read_back));
  OK(hipGraphMemcpyNodeGetParams(copy, &download));
  download.dstPtr.ptr = host + 4;
  OK(hipGraphMemcpyNodeSetParams(copy, &download));
  OK(hipGraphLaunch(instance, 0));
  OK(hipGraphClone(&clone, graph));
  hipGraphExecUpdateResult result;
  OK(hipGraphExecUpdate(instance, clone, &child, &result));
  OK(hipGraphLaunch(instance, 0));
  OK(hipDeviceSynchronize());
  TRUE(host[2] == 5 && host[3] == 3 && host[6] == 6 && host[7] == 3);
  OK(hipGraphCreate(&parent, 0));
  OK(hipGraphAddChildGraphNode(&child, parent, nullptr, 0, graph));
  TRUE(hipGraphExecUpdate(instance, parent, &child, &result) && result == hipGraphExecUpdateErrorTopologyChanged);
  OK(hipGraphInstantiateWithFlags(&instance, parent, 0));
  host[6] = 0;
  OK(hipGraphLaunch(instance, 0));
  OK(hipFree(p));
  TRUE(host[6] == 6);
}

// The real library that it is linked against is too old to have some functions.
#define LATER(name) ((decltype(&name))dlsym(RTLD_DEFAULT, #name))

void any_nodes() {
  int *p, *q = numbers(), by = 3;
  double more = 0;
  void *arguments[] = {&p, &by, &more};
  hipGraph_t graph;
  hipGraphExec_t instance;
  hipGraphNode_t first, second, third;
  hipGraphNodeParams allocate = {hipGraphNodeTypeMemAlloc}, copy = {hipGraphNodeTypeMemcpy};
  hipGraphNodeParams launch = {hipGraphNodeTypeKernel};
  allocate.alloc.bytesize = BYTES;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddNode(&first, graph, nullptr, 0, &allocate));
  p = (int *)allocate.alloc.dptr;
  copy.memcpy.copyParams = {nullptr, {}, {q, BYTES}, nullptr, {}, {p, BYTES}, {BYTES, 1, 1}, hipMemcpyDefault};
  launch.kernel = {dim3(64), nullptr, (void *)add, dim3(2), arguments, 0};
  OK(hipGraphAddNode(&second, graph, &first, 1, &copy));
  OK(hipGraphAddNode(&third, graph, &second, 1, &launch));
  OK(hipStreamBeginCaptureToGraph(hipStreamPerThread, graph, &third, nullptr, 1, hipStreamCaptureModeGlobal));
  hipMemcpy3DPeerParms back = {nullptr, {}, {p, BYTES}, 0, nullptr, {}, {q, BYTES}, 0, {BYTES, 1, 1}};
  OK(LATER(hipMemcpy3DPeerAsync)(&back, hipStreamPerThread));
  OK(hipFreeAsync(p, hipStreamPerThread));
  OK(hipStreamEndCapture(hipStreamPerThread, &graph));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  by = 4;
  OK(LATER(hipGraphExecNodeSetParams)(instance, third, &launch));
  OK(hipGraphLaunch(instance, 0));
  check_and_free(q, 4);

  struct { int *to; size_t pitch; unsigned value, element; size_t width, height; } in_hip_6 = {numbers(), 8, 7, 4, 1, 2};
  int host[3];
  OK(hipGraphCreate(&graph, 0));
  OK(LATER(hipDrvGraphAddMemsetNode)(&first, graph, nullptr, 0, (hipMemsetParams *)&in_hip_6, nullptr));
  OK(hipGraphInstantiateWithFlags(&instance, graph, 0));
  OK(hipGraphLaunch(instance, 0));
  OK(hipMemcpy(host, in_hip_6.to, sizeof host, hipMemcpyDeviceToHost));
  TRUE(host[0] == 7 && host[1] == 1 && host[2] == 7);
  OK(hipFree(in_hip_6.to));
}

// A callback holds its stream back until the host has given it more, and another stream has run.
void gate() {
  static volatile bool is_open;
  int *p = numbers(), *later;
  hipStream_t held, behind;
  hipEvent_t event;
  OK(hipStreamCreateWithFlags(&held, hipStreamNonBlocking));
  OK(hipStreamCreateWithFlags(&behind, hipStreamNonBlocking));
  OK(hipEventCreate(&event));
  OK(hipLaunchHostFunc(held, [](void *) { while (!is_open) usleep(1000); }, nullptr));
  OK(hipMallocAsync((void **)&later, BYTES, held));
  OK(hipMemcpyAsync(later, p, BYTES, hipMemcpyDeviceToDevice, held));
  OK(hipEventRecord(event, held));
  OK(hipStreamWaitEvent(behind, event, 0));
  add<<<2, 64, 0, behind>>>(later, 1, 0);
  TRUE(hipEventQuery(event) == hipErrorNotReady && hipStreamQuery(behind) == hipErrorNotReady);
  add<<<2, 64>>>(p, 10, 0);
  OK(hipStreamSynchronize(0));
  OK(hipLaunchHostFunc(0, [](void *) { is_open = true; }, nullptr));
  while (hipStreamQuery(behind) == hipErrorNotReady) usleep(1000);
  check_and_free(later, 11);
  check_and_free(p, 10);
}

__global__ void announce(int *data, volatile int *flag) {
  *data = 42;
  __threadfence_system();
  *flag = 1;
}

__global__ void arrive(int *count) { atomicAdd(count, 1); }

__global__ void unless(volatile int *cancelled, int *p) { if (*cancelled == 1) *p = 0; }

void host_alongside() {
  int *p = numbers(), *data, *flag, ends[2];
  OK(hipHostMalloc(&data, 4));
  OK(hipHostMalloc(&flag, 4));
  announce<<<1, 1>>>(data, flag);
  while (!*(volatile int *)flag) {}
  TRUE(*data == 42);
  arrive<<<1, 4>>>(flag);
  while (*(volatile int *)flag < 5) {}
  unless<<<1, 1>>>(flag, p);
  *flag = 1;
  OK(hipHostFree(data));
  OK(hipHostMalloc(&data, 2 * BYTES));
  OK(hipMemcpyAsync(data, p, BYTES, hipMemcpyDeviceToHost));
  TRUE(!pipe(ends) && write(ends[1], "abc", 4) == 4 && read(ends[0], data + N, 4) == 4);  // into the same page
  OK(hipMemcpyAsync(flag, p + 9, 4, hipMemcpyDeviceToHost));
  OK(hipMemcpy(p + 9, flag, 4, hipMemcpyHostToDevice));
  TRUE(*flag == 9 && data[N - 1] == N - 1);
  OK(hipHostFree(data));
  OK(hipHostFree(flag));
  check_and_free(p, 0);
}

// simgpu has a handler of its own by now, from `host_alongside`.
sigjmp_buf after_the_crash;
void own_crash() {
  if (!sigsetjmp(after_the_crash, 1)) *(volatile int *)8 = 0, TRUE(false);
}

void second_device() {
  int *p = numbers(), *q, devices, value;
  hipStream_t stream;
  hipPointerAttribute_t attributes;
  OK(hipGetDeviceCount(&devices));
  OK(hipSetDevice(1));
  OK(hipMalloc(&q, BYTES));
  OK(hipStreamCreate(&stream));
  OK(hipMemcpyPeer(q, 1, p, 0, BYTES));
  OK(hipDeviceEnablePeerAccess(0, 0));
  TRUE(hipDeviceEnablePeerAccess(0, 0) == hipErrorPeerAccessAlreadyEnabled && hipGetLastError());
  add<<<2, 64>>>(p, 1, 0);
  OK(hipSetDevice(0));
  count<<<1, 1, 0, stream>>>();
  OK(hipPointerGetAttributes(&attributes, q));
  OK(hipSetDevice(1));
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(calls), 4));
  TRUE(devices == 2 && attributes.device == 1 && value == 10 + 2);
  check_and_free(q, 0);
  OK(hipDeviceReset());
  OK(hipMemcpyFromSymbol(&value, HIP_SYMBOL(calls), 4));
  TRUE(value == 10);
  OK(hipSetDevice(0));
  check_and_free(p, 1);
}

void *work(void *) {
  int *p = numbers();
  add<<<2, 64, 0, hipStreamPerThread>>>(p, 5, 0);
  check_and_free(p, 5);
  return nullptr;
}

void run(const char *program) {
  int status;
  signal(SIGSEGV, [](int) { siglongjmp(after_the_crash, 1); });
  if (!fork()) exit(work(nullptr) != nullptr);
  TRUE(wait(&status) > 0 && status == 0);
  pthread_t threads[4];
  for (auto &thread : threads) pthread_create(&thread, nullptr, work, nullptr);
  for (auto &thread : threads) pthread_join(thread, nullptr);
  properties();
  host_memory();
  pitched();
  variables();
  padding();
  ways_to_launch(program);
  streams_and_graphs();
  built_graph();
  any_nodes();
  gate();
  host_alongside();
  own_crash();
  second_device();
  greet<<<1, 1>>>(42);
  OK(hipDeviceSynchronize());
  puts("host: done");
}

}  // namespace features
