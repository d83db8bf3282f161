// A libcuda with no GPU behind it. It checks each call as the driver would, and counts them. Unless it executes kernels,
// a read gives zeros, except for the two known answers that clinlab asks for when it opens a device.
//
// MOCK_HOST_KERNELS  a folder for kernels that nvrtc.c compiles for the host, which are then executed
// MOCK_LOG           a file that gets a line of JSON at each read, with the counts since the last one
// MOCK_SM            the compute capability, 90 unless set
// MOCK_DRIVER        the driver's CUDA version, as 1000 * major + 10 * minor
// MOCK_MIB           the card's memory
// MOCK_INIT_ERROR    what cuInit gives
// MOCK_BROKEN_CARD   the CUDA_VISIBLE_DEVICES under which kernels give wrong answers
// MOCK_FAULT_AT      the launch, counted from 1, from which the GPU has failed
// MOCK_FAULT_MARKER  a file that the fault creates, and whose presence prevents it
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mock.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209 };
enum { INVALID_HANDLE = 400, ILLEGAL_ADDRESS = 700 };
enum { MOST_ALLOCATIONS = 1 << 16 };

static long setting(const char *name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }

int mock_executes(void) { return getenv("MOCK_HOST_KERNELS") != NULL; }

static struct { long launches, uploads, modules; } counts;
static long all_launches;
static int fault;

// The card and the driver.

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : setting("MOCK_INIT_ERROR", 0); }
int cuDriverGetVersion(int *version) { return *version = setting("MOCK_DRIVER", 13000), 0; }
int cuDeviceGetCount(int *count) { return *count = setting("MOCK_DEVICES", 1), 0; }
int cuDeviceGet(int *device, int index) { return *device = index, index >= setting("MOCK_DEVICES", 1) ? INVALID_DEVICE : 0; }
int cuDeviceGetName(char *name, int length) { return snprintf(name, length, "Mock GPU"), 0; }
int cuDeviceGetPCIBusId(void) { return INVALID_VALUE; }
int cuDeviceTotalMem_v2(size_t *bytes) { return *bytes = (size_t)setting("MOCK_MIB", 80 << 10) << 20, 0; }

int cuDeviceGetAttribute(int *value, int attribute) {
  int capability = setting("MOCK_SM", 90);
  int known[][2] = {
      {1, 1024}, {2, 1024}, {3, 1024}, {4, 64},     // Threads in a block, and along each axis.
      {5, INT32_MAX}, {6, 65535}, {7, 65535},       // Blocks along each axis.
      {10, 32}, {16, 132}, {97, MOST_SHARED_BYTES}, // The warp, the multiprocessors and shared memory.
      {75, capability / 10}, {76, capability % 10},
  };
  for (size_t row = 0; row < sizeof known / sizeof *known; row++)
    if (known[row][0] == attribute) return *value = known[row][1], 0;
  return INVALID_VALUE;
}

int cuGetErrorName(int error, const char **name) {
  *name = error == OUT_OF_MEMORY       ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == ILLEGAL_ADDRESS   ? "CUDA_ERROR_ILLEGAL_ADDRESS"
          : error == NO_BINARY_FOR_GPU ? "CUDA_ERROR_NO_BINARY_FOR_GPU"
                                       : "CUDA_ERROR_UNKNOWN";
  return 0;
}
int cuGetErrorString(int error, const char **text) { return cuGetErrorName(error, text); }

// Contexts, streams and events, which only have to be told apart.

static int new_handle(void **handle) { return *handle = malloc(1), 0; }
int cuDevicePrimaryCtxRetain(void **context) { return new_handle(context); }
int cuDevicePrimaryCtxRelease_v2(void) { return 0; }
int cuCtxSetCurrent(void) { return 0; }
int cuStreamCreate(void **stream) { return new_handle(stream); }
int cuStreamDestroy_v2(void) { return 0; }
int cuStreamWaitEvent(void) { return 0; }
int cuStreamSynchronize(void) { return fault; }
int cuEventCreate(void **event) { return new_handle(event); }
int cuEventDestroy_v2(void *event) { return free(event), 0; }
int cuEventRecord(void) { return 0; }
int cuEventQuery(void) { return fault; }
int cuEventSynchronize(void) { return fault; }
int cuEventElapsedTime(float *milliseconds) { return *milliseconds = 0, 0; }
int cuEventElapsedTime_v2(float *milliseconds) { return cuEventElapsedTime(milliseconds); }

// Memory: only addresses, or for kernels that are executed, NaNs.

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { uint64_t start, bytes; } allocations[MOST_ALLOCATIONS];
static size_t allocation_count, allocated;

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  static uint64_t next = 1ull << 40;
  size_t capacity;
  cuDeviceTotalMem_v2(&capacity);
  pthread_mutex_lock(&lock);
  int fits = allocated + bytes <= capacity && allocation_count < MOST_ALLOCATIONS;
  if (fits) {
    *address = mock_executes() ? (uint64_t)memset(aligned_alloc(512, (bytes | 511) + 1), 0xFF, bytes) : next;
    allocations[allocation_count].start = *address;
    allocations[allocation_count++].bytes = bytes;
    allocated += bytes;
    next += (bytes | 511) + 1;
  }
  pthread_mutex_unlock(&lock);
  return fits ? 0 : OUT_OF_MEMORY;
}

int cuMemFree_v2(uint64_t address) {
  int status = INVALID_VALUE;
  pthread_mutex_lock(&lock);
  for (size_t index = 0; status && index < allocation_count; index++)
    if (allocations[index].start == address) {
      allocated -= allocations[index].bytes;
      allocations[index] = allocations[--allocation_count];
      status = 0;
      if (mock_executes()) free((void *)address);
    }
  pthread_mutex_unlock(&lock);
  return status;
}

int mock_holds(uint64_t address, size_t bytes) {
  int holds = 0;
  pthread_mutex_lock(&lock);
  for (size_t index = 0; index < allocation_count; index++)
    holds |= allocations[index].start <= address && address + bytes <= allocations[index].start + allocations[index].bytes;
  pthread_mutex_unlock(&lock);
  return holds;
}

int cuMemAllocAsync(uint64_t *address, size_t bytes) { return cuMemAlloc_v2(address, bytes); }
int cuMemFreeAsync(uint64_t address) { return cuMemFree_v2(address); }
int cuMemAllocHost_v2(void **pointer, size_t bytes) { return posix_memalign(pointer, 4096, bytes + 1) ? OUT_OF_MEMORY : 0; }
int cuMemFreeHost(void *pointer) { return free(pointer), 0; }

// The known answers: a kernel that doubles a matrix and adds one, and then a product of the result.

static float known_matrix[ANSWER_SIZE * ANSWER_SIZE], known_product[ANSWER_ROWS * ANSWER_SIZE];
static uint64_t known_address;
static int answers_to_read;

const float *mock_known_values(uint64_t address) {
  int is_known = answers_to_read && address - known_address < sizeof known_matrix;
  return is_known ? known_matrix + (address - known_address) / sizeof(float) : NULL;
}

float *mock_known_product(void) { return known_product; }

static void run_known_answer(uint64_t address) {
  const char *broken = getenv("MOCK_BROKEN_CARD"), *card = getenv("CUDA_VISIBLE_DEVICES");
  if (broken && card && !strcmp(broken, card)) return;
  for (int at = 0; at < ANSWER_SIZE * ANSWER_SIZE; at++) known_matrix[at] = 2 * known_matrix[at] + 1;
  // The mock cuBLAS computes this again from its arguments. The plain kernels do not call it.
  memset(known_product, 0, sizeof known_product);
  for (int at = 0; at < ANSWER_ROWS * ANSWER_SIZE; at++)
    for (int term = 0; term < ANSWER_SIZE; term++)
      known_product[at] += known_matrix[at / ANSWER_SIZE * ANSWER_SIZE + term] * known_matrix[at % ANSWER_SIZE * ANSWER_SIZE + term];
  known_address = address;
  answers_to_read = 2;
}

// Copies.

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes) {
  if (bytes == sizeof known_matrix && !answers_to_read) memcpy(known_matrix, from, bytes);
  if (!mock_holds(to, bytes)) return INVALID_VALUE;
  if (mock_executes()) memcpy((void *)to, from, bytes);
  counts.uploads++;
  return fault;
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes) {
  if (!mock_holds(from, bytes)) return INVALID_VALUE;
  mock_executes() ? memcpy(to, (void *)from, bytes) : memset(to, 0, bytes);
  if (answers_to_read == 2 && bytes == sizeof known_matrix) memcpy(to, known_matrix, bytes);
  if (answers_to_read == 1 && bytes == sizeof known_product) memcpy(to, known_product, bytes);
  answers_to_read -= answers_to_read > 0;
  FILE *log = getenv("MOCK_LOG") ? fopen(getenv("MOCK_LOG"), "a") : NULL;
  if (log) {
    fprintf(log, "{\"launches\": %ld, \"uploads\": %ld, \"modules\": %ld, \"read_bytes\": %zu, \"allocated_mib\": %zu}\n",
            counts.launches, counts.uploads, counts.modules, bytes, allocated >> 20);
    fclose(log);
  }
  memset(&counts, 0, sizeof counts);
  return fault;
}

// CubeCL moves allocations together when memory is short.
int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes) {
  if (!mock_holds(to, bytes) || !mock_holds(from, bytes)) return INVALID_VALUE;
  if (mock_executes()) memcpy((void *)to, (void *)from, bytes);
  return fault;
}

typedef struct { size_t x, y; int memory_type; void *host; uint64_t device; void *array; size_t pitch; } Side;
typedef struct { Side from, to; size_t width, height; } Rectangle;

// Only burn's own uploads of padded rows come this way.
int cuMemcpy2DAsync_v2(const Rectangle *copy) {
  counts.uploads++;
  int fits = copy->width <= copy->to.pitch && mock_holds(copy->to.device, (copy->height - 1) * copy->to.pitch + copy->width);
  for (size_t row = 0; fits && mock_executes() && row < copy->height; row++)
    memcpy((char *)copy->to.device + row * copy->to.pitch, (char *)copy->from.host + row * copy->from.pitch, copy->width);
  return fits ? fault : INVALID_VALUE;
}

// Kernels.

int cuModuleLoadData(void **module, const unsigned char *image) {
  counts.modules++;
  if (mock_executes()) return (*module = dlopen((const char *)image, RTLD_NOW)) ? 0 : INVALID_IMAGE;
  // Only machine code for this card is taken, so each kernel has been through NVRTC's assembler.
  if (memcmp(image, "\177ELF", 4)) return INVALID_IMAGE;
  // The ELF header's flags name the card, in a byte that depends on the version of the ABI.
  if (image[image[8] < 8 ? 48 : 49] != setting("MOCK_SM", 90)) return NO_BINARY_FOR_GPU;
  return new_handle(module);
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  return (*function = mock_executes() ? dlsym(module, "entry") : strdup(name)) ? 0 : INVALID_HANDLE;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
  return !function || (attribute == 8 && value > MOST_SHARED_BYTES) ? INVALID_VALUE : 0;
}

int mock_launch(void *stream) {
  static void *only_stream;
  if (only_stream && stream != only_stream) return INVALID_HANDLE;
  only_stream = stream;
  counts.launches++;
  const char *marker = getenv("MOCK_FAULT_MARKER");
  // As on a real card, the launch that faults succeeds, and later calls fail.
  if (++all_launches == setting("MOCK_FAULT_AT", 0) && (!marker || open(marker, O_CREAT | O_EXCL, 0600) >= 0))
    return fault = ILLEGAL_ADDRESS, 0;
  return fault;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                   unsigned z, unsigned shared_bytes, void *stream, void **arguments) {
  int is_grid_valid = grid_x && grid_y && grid_z && grid_x <= INT32_MAX && grid_y <= 65535 && grid_z <= 65535;
  if (!is_grid_valid || z > 64 || (uint64_t)x * y * z > 1024 || shared_bytes > MOST_SHARED_BYTES) return INVALID_VALUE;
  if (mock_executes()) mock_execute(function, (Dim){grid_x, grid_y, grid_z}, (Dim){x, y, z}, shared_bytes, arguments);
  else if (strstr(function, "known_answer")) run_known_answer(*(uint64_t *)arguments[0]);
  return mock_launch(stream);
}
