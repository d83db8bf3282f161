// What CUDA C++ takes for granted, so that a C++ compiler builds clinlab's and burn's kernels for the host.
// It includes nothing, since each kernel declares its own integer types.
typedef __SIZE_TYPE__ size_t;

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)

struct Dim { unsigned x, y, z; };
extern "C" {
extern Dim threadIdx, blockIdx, blockDim, gridDim;
extern char mock_shared[];
void __syncthreads();
}

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return b > a ? b : a; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline bool isnan(float x) { return x != x; }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
inline float fminf(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline float min(float a, float b) { return fminf(a, b); }
inline float pow(float a, float b) { return __builtin_powf(a, b); }
inline float abs(float x) { return __builtin_fabsf(x); }
#define UNARY(name) inline float name(float x) { return __builtin_##name##f(x); }
UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(log1p) UNARY(tanh) UNARY(erf) UNARY(rint) UNARY(floor)

// Passes each of a launch's arguments as the type that the kernel declares.
template <size_t... index> struct Indices {};
template <class... Argument, size_t... index> void call(void (*kernel)(Argument...), void **arguments, Indices<index...>) {
  kernel(*static_cast<Argument *>(arguments[index])...);
}
template <class... Argument> void call(void (*kernel)(Argument...), void **arguments) {
  call(kernel, arguments, Indices<__integer_pack(sizeof...(Argument))...>());
}
