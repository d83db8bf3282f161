// A cuBLAS for the mock driver. It refuses what cuBLAS refuses, and any operand that reaches past its allocation, which
// cuBLAS would read. Unless the driver executes kernels, it computes only the known-answer product.
#include <stdlib.h>
#include <string.h>

#include "mock.h"

enum { INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { F32 = 0, BF16 = 14, COMPUTE_F32 = 68, COMPUTE_TF32 = 77, DEFAULT_ALGORITHM = -1 };

typedef struct { void *stream; } Handle;

int cublasGetProperty(int property, int *value) { return *value = property == 0 ? 13 : 0, 0; }
int cublasCreate_v2(Handle **handle) { return *handle = calloc(1, sizeof **handle), 0; }
int cublasSetStream_v2(Handle *handle, void *stream) { return handle->stream = stream, 0; }

// For a batch of column-major matrices, as they are stored.
static int is_valid(uint64_t address, int type, long rows, long columns, long leading, long long stride, long batch) {
  size_t value_bytes = type == BF16 ? 2 : 4, values = (batch - 1) * stride + (columns - 1) * leading + rows;
  return leading >= rows && address % value_bytes == 0 && mock_holds(address, values * value_bytes);
}

// As it enters a product.
static float operand(const void *values, size_t at, int type, int compute_type) {
  uint32_t bits = type == BF16 ? (uint32_t)((const uint16_t *)values)[at] << 16 : ((const uint32_t *)values)[at];
  if (compute_type == COMPUTE_TF32 && (bits & 0x7F800000) != 0x7F800000) bits = (bits + 0x1000) & ~0x1FFFu;
  float value;
  return memcpy(&value, &bits, sizeof value), value;
}

int cublasGemmStridedBatchedEx(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k, const float *alpha,
                               uint64_t a, int a_type, int lda, long long a_stride,
                               uint64_t b, int b_type, int ldb, long long b_stride, const float *beta,
                               uint64_t c, int c_type, int ldc, long long c_stride,
                               int batch, int compute_type, int algorithm) {
  int is_f32 = a_type == F32 && (compute_type == COMPUTE_F32 || compute_type == COMPUTE_TF32);
  int is_bf16 = a_type == BF16 && compute_type == COMPUTE_F32;
  if (!(is_f32 || is_bf16) || b_type != a_type || c_type != F32 || algorithm != DEFAULT_ALGORITHM) return NOT_SUPPORTED;
  if (m < 1 || n < 1 || k < 1 || batch < 1 || *alpha != 1 || (*beta != 0 && *beta != 1) || (batch > 1 && c_stride < m) ||
      !is_valid(a, a_type, transpose_a ? k : m, transpose_a ? m : k, lda, a_stride, batch) ||
      !is_valid(b, b_type, transpose_b ? n : k, transpose_b ? k : n, ldb, b_stride, batch) ||
      !is_valid(c, c_type, m, n, ldc, c_stride, batch))
    return INVALID_VALUE;

  const void *left = mock_executes() ? (void *)a : mock_known_values(a);
  const void *right = mock_executes() ? (void *)b : mock_known_values(b);
  float *results = mock_executes() ? (float *)c : mock_known_product();
  for (size_t at = 0; left && right && at < (size_t)batch * m * n; at++) {
    size_t row = at % m, column = at / m % n, matrix = at / m / n;
    float sum = 0, *result = results + matrix * c_stride + column * ldc + row;
    for (size_t term = 0; term < (size_t)k; term++)
      sum += operand(left, matrix * a_stride + (transpose_a ? term + row * lda : row + term * lda), a_type, compute_type) *
             operand(right, matrix * b_stride + (transpose_b ? column + term * ldb : term + column * ldb), b_type, compute_type);
    *result = *beta ? *result + sum : sum;
  }
  return mock_launch(handle->stream) ? EXECUTION_FAILED : 0;
}
