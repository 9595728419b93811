/* The kernels once more, for Arm's dot product; and the choice among all levels. */
#ifdef __aarch64__
#define TN_ISA dot
#define TN_NEON
#define TN_INT8_DOT
#pragma GCC push_options
#pragma GCC target("arch=armv8.2-a+dotprod")
#include "ops/int8/kernels.simd.c" // NOLINT(bugprone-suspicious-include)
#pragma GCC pop_options
#include <sys/auxv.h>
#endif

#include "ops/int8/kernels.h"

const tn_int8_kernels *tn_int8_kernels_for(const tn_context *context) {
#if defined(__aarch64__)
  if (context->options.vectors == TN_VECTORS_NEON && getauxval(AT_HWCAP) & HWCAP_ASIMDDP) return &tn_int8_kernels_dot;
#elif defined(__x86_64__)
  if (context->options.vectors == TN_VECTORS_AVX512 && !__builtin_cpu_supports("avx512vnni"))
    return &tn_int8_kernels_avx2;
#endif
  return TN_SIMD_PICK(context, tn_int8_kernels);
}
