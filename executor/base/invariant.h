/* TN_ASSERT states what the code around it relies on, and no input can make false. The library never aborts, so only
 * builds with AddressSanitizer check it, and clang-tidy believes it. Other builds only compile the condition. */
#ifndef TENON_EXECUTOR_BASE_INVARIANT_H
#define TENON_EXECUTOR_BASE_INVARIANT_H

#if defined(__SANITIZE_ADDRESS__) || defined(__clang_analyzer__)
#define TN_CHECKS_INVARIANTS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TN_CHECKS_INVARIANTS
#endif
#endif

#ifdef TN_CHECKS_INVARIANTS
#include <assert.h>
#define TN_ASSERT(condition) assert(condition)
#else
#define TN_ASSERT(condition) ((void)(0 && (condition)))
#endif

#endif
