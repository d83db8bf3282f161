// Runs a kernel that was compiled for the host: a block at a time, with a coroutine for each thread.
//
// Blocks and threads run forwards or backwards at random, and shared memory starts as NaNs. So a missing barrier, or a
// result that depends on the schedule, shows as a wrong or an unrepeatable value.
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "mock.h"

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 17 };

// The kernels' view, as host.h declares it.
Dim threadIdx, blockIdx, blockDim, gridDim;
_Alignas(128) char mock_shared[MOST_SHARED_BYTES];

// swapcontext would make a system call at each barrier.
typedef void *Jump[5];
static Jump scheduler;
static struct { Jump resume; int is_started, is_done; } threads[MOST_THREADS], *current;
static HostKernel kernel;
static void **kernel_arguments;

__attribute__((noinline)) static void jump_to(Jump target) { __builtin_longjmp(target, 1); }

void __syncthreads(void) {
  if (!__builtin_setjmp(current->resume)) jump_to(scheduler);
}

static void thread_main(void) {
  for (;;) {
    kernel(kernel_arguments);
    current->is_done = 1;
    __syncthreads();
  }
}

__attribute__((noinline)) static void run_to_next_barrier(void) {
  if (__builtin_setjmp(scheduler)) return;
  if (current->is_started) jump_to(current->resume);
  current->is_started = 1;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
  makecontext(&start, thread_main, 0);
  setcontext(&start);
}

static size_t volume(Dim size) { return (size_t)size.x * size.y * size.z; }

static Dim position(size_t number, Dim size) {
  return (Dim){number % size.x, number / size.x % size.y, number / size.x / size.y};
}

static void run_block(int is_reversed) {
  size_t count = volume(blockDim), running = count;
  static Dim positions[MOST_THREADS];
  for (size_t thread = 0; thread < count; thread++) threads[thread].is_done = 0, positions[thread] = position(thread, blockDim);
  while (running)
    for (size_t turn = 0; turn < count; turn++) {
      size_t thread = is_reversed ? count - 1 - turn : turn;
      current = &threads[thread];
      if (current->is_done) continue;
      threadIdx = positions[thread];
      run_to_next_barrier();
      running -= current->is_done;
    }
}

void mock_execute(HostKernel function, Dim grid, Dim block, size_t shared_bytes, void **arguments) {
  static unsigned seed;
  if (!seed) seed = getpid();
  kernel = function, kernel_arguments = arguments, gridDim = grid, blockDim = block;
  int is_reversed = rand_r(&seed) & 1;
  for (size_t turn = 0; turn < volume(grid); turn++) {
    blockIdx = position(is_reversed ? volume(grid) - 1 - turn : turn, grid);
    memset(mock_shared, 0xFF, shared_bytes);
    run_block(rand_r(&seed) & 1);
  }
}
