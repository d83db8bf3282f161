// An NCCL for the mock driver that executes kernels. It refuses what NCCL refuses, and any array that reaches past its
// allocation. Its ranks exchange their values through files in the folder that MOCK_HOST_KERNELS names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mock.h"

enum { CUDA_ERROR = 1, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };
enum { FLOAT32 = 7, SUM = 0, PATH_BYTES = 4096 };

typedef struct { char name[128]; } Id;
typedef struct { Id id; int rank, ranks, calls; } Communicator;

static int group_depth;

int ncclGetVersion(int *version) { return *version = 22703, 0; }
int ncclGetUniqueId(Id *id) { return snprintf(id->name, sizeof id->name, "nccl-%d", getpid()), 0; }
int ncclGroupStart(void) { return group_depth++, 0; }
int ncclGroupEnd(void) { return group_depth-- > 0 ? 0 : INVALID_USAGE; }

int ncclCommInitRank(Communicator **communicator, int ranks, Id id, int rank) {
  if (rank < 0 || rank >= ranks || strncmp(id.name, "nccl-", 5)) return INVALID_ARGUMENT;
  if (getenv("MOCK_NCCL_FAILS")) return SYSTEM_ERROR;
  *communicator = malloc(sizeof **communicator);
  return **communicator = (Communicator){id, rank, ranks, 0}, 0;
}

static char *file_of(char *path, const Communicator *communicator, int rank, const char *ending) {
  snprintf(path, PATH_BYTES, "%s/%s-%d-%d%s", getenv("MOCK_HOST_KERNELS"), communicator->id.name, communicator->calls, rank, ending);
  return path;
}

int ncclAllReduce(const float *input, float *output, size_t count, int type, int operation, Communicator *communicator, void *stream) {
  size_t bytes = count * sizeof(float);
  if (type != FLOAT32 || operation != SUM || !mock_holds((uint64_t)input, bytes) || !mock_holds((uint64_t)output, bytes))
    return INVALID_ARGUMENT;
  char path[PATH_BYTES], temporary[PATH_BYTES];
  FILE *own = fopen(file_of(temporary, communicator, communicator->rank, ".tmp"), "wb");
  if (!own || fwrite(input, 1, bytes, own) != bytes || fclose(own)) return SYSTEM_ERROR;
  rename(temporary, file_of(path, communicator, communicator->rank, ""));

  float *terms = malloc(bytes + 1);
  for (int rank = 0; rank < communicator->ranks; rank++) {
    FILE *theirs;
    while (!(theirs = fopen(file_of(path, communicator, rank, ""), "rb"))) usleep(200);
    // The real library would hang, or sum the wrong values.
    if (fread(terms, 1, bytes + 1, theirs) != bytes) return INVALID_USAGE;
    fclose(theirs);
    for (size_t at = 0; at < count; at++) output[at] = rank ? output[at] + terms[at] : terms[at];
  }
  free(terms);
  communicator->calls++;
  return mock_launch(stream) ? CUDA_ERROR : 0;
}
