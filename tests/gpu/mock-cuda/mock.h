// What the parts of the mock share.
#include <stddef.h>
#include <stdint.h>

// The side of clinlab's known-answer matrix, and the rows of its product.
enum { ANSWER_SIZE = 32, ANSWER_ROWS = 16 };

enum { MOST_SHARED_BYTES = 99 * 1024 };

typedef struct { unsigned x, y, z; } Dim;
typedef void (*HostKernel)(void **arguments);

// Whether memory is real and kernels run, on the host.
int mock_executes(void);
void mock_execute(HostKernel kernel, Dim grid, Dim block, size_t shared_bytes, void **arguments);

// Whether these bytes lie within one allocation.
int mock_holds(uint64_t address, size_t bytes);
// Counts a launch on `stream`. Gives 0, or the error of a GPU that has failed or of a stream that is not the usual one.
int mock_launch(void *stream);
// The values at `address`, if it lies in the known-answer matrix and its product is yet to be read.
const float *mock_known_values(uint64_t address);
// What the read of that product gives.
float *mock_known_product(void);
