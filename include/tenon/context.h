/* A context holds what threads share: the op registry, the allocator, the limits and the thread pool. */
#ifndef TENON_CONTEXT_H
#define TENON_CONTEXT_H

#include <tenon/base.h>

/* The widest vector code to use. A level that the CPU lacks falls back to the best that it has. */
typedef enum tn_vectors {
  TN_VECTORS_BEST,
  TN_VECTORS_PORTABLE,
  TN_VECTORS_AVX2,
  TN_VECTORS_AVX512,
  TN_VECTORS_NEON
} tn_vectors;

enum {
  /* Large TensorFlow files stay mapped, as ONNX files always do, so that the weights are in memory once. Nothing may
   * then write to a file in place while its model lives. */
  TN_CONTEXT_MAPS_FILES = 1 << 0
};

/* A field left at zero takes its default. */
typedef struct tn_context_options {
  size_t size;
  int threads;        /* that one op may use, the caller's included; default 1, which starts none */
  tn_vectors vectors; /* default: the best that the CPU has */
  bool check_hosts;   /* guard the buffers of host calls and repeat stateless ones; slow, for finding a bad prototype */

  /* Works as realloc does, and frees when `size` is 0. Called from any thread that uses the context. */
  void *(*reallocate)(void *block, size_t size, void *user);
  /* Receives warnings, from any thread. Default: they are dropped. */
  void (*log)(const char *message, void *user);
  void *user; /* for both of the above */
  tn_destructor destroy;

  size_t max_bytes;   /* of one tensor, file or working buffer; default 4 GiB */
  size_t max_nodes;   /* of one graph, with its calls inlined; default 1,000,000 */
  int max_rank;       /* default and at most TN_MAX_RANK */
  int max_nesting;    /* of bodies in a graph, values in a nest and messages in a file; default 48 */
  int max_call_depth; /* of functions, kernels and hooks that call back in on one scope; default 64 */

  size_t flags; /* TN_CONTEXT_* */
} tn_context_options;

#define TN_CONTEXT_OPTIONS_INIT TN_STRUCT_INIT(tn_context_options)

/* Makes a context with the built-in ops. `options` may be NULL. Returns NULL when memory or threads run out, or an
 * option is out of range; the log hook is told which. */
TN_API tn_context *tn_context_new(const tn_context_options *options);

/* Frees a context. Its scopes must have been freed and its objects released. NULL is ignored. */
TN_API void tn_context_free(tn_context *context);

/* The options in force, with every default filled in. */
TN_API const tn_context_options *tn_context_get_options(const tn_context *context);

#endif
