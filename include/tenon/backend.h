/* Writing a back end for engines; see docs/backends.md. The library reduces an engine, for one set of input shapes, to
 * a short list of layers. A back end builds that list once, and runs it many times. */
#ifndef TENON_BACKEND_H
#define TENON_BACKEND_H

#include <tenon/scope.h>

typedef enum tn_precision { TN_PRECISION_FP32, TN_PRECISION_FP16, TN_PRECISION_BF16, TN_PRECISION_INT8 } tn_precision;

/* "fp32", "fp16", "bf16" or "int8"; NULL for a number that is no precision. */
TN_API const char *tn_precision_name(tn_precision precision);

/* A dense, row-major, non-empty array of float32. Each layer says under which shape it sees it. */
typedef struct tn_network_value {
  size_t count;
  const float *constant; /* or NULL */
} tn_network_value;

#define TN_NO_OPERAND SIZE_MAX
#define TN_LAYER_RANK 8
#define TN_LAYER_MAPS 4

/* A function of one element x, with the arguments a and b. */
typedef enum tn_map_kind {
  TN_MAP_LINEAR, /* a * x + b; b may be -0 */
  TN_MAP_CLAMP,  /* into [a, b]; either may be infinite */
  TN_MAP_LEAKY,  /* x > 0 ? x : a * x */
  TN_MAP_ELU,
  TN_MAP_SIGMOID,
  TN_MAP_TANH,
  TN_MAP_ABS,
  TN_MAP_SQUARE,
  TN_MAP_SQRT
} tn_map_kind;

typedef struct tn_map {
  tn_map_kind kind;
  float a, b;
} tn_map;

/* Tap t of output o lies at o * stride + t * dilation - before. Each output has some tap inside the input. */
typedef struct tn_layer_axis {
  int64_t input, output, taps, stride, dilation, before, after;
} tn_layer_axis;

typedef enum tn_layer_kind {
  /* maps(convolution(input, weights) + bias + other). A matrix product is one whose window is a single element. */
  TN_LAYER_PRODUCT,
  TN_LAYER_MAX_POOL,
  TN_LAYER_AVERAGE_POOL, /* padding does not count */
  TN_LAYER_MAP,          /* one map of each element */
  /* Of `input`, whose shape is `dims`, and `other`, whose shape is `other_dims`: the same, or 1 where it repeats. */
  TN_LAYER_ADD,
  TN_LAYER_SUBTRACT,
  TN_LAYER_MULTIPLY,
  TN_LAYER_DIVIDE,
  TN_LAYER_MAXIMUM,
  TN_LAYER_MINIMUM,
  TN_LAYER_SOFTMAX, /* of each of dims[0] rows of dims[1] elements */
  /* Moves a box of `dims` elements. The one kind of which several layers may write parts of the same output. */
  TN_LAYER_COPY
} tn_layer_kind;

/* It only grows at the end. A back end refuses the kinds that it does not know. */
typedef struct tn_layer {
  tn_layer_kind kind;
  const char *name;            /* of its last node */
  size_t input, other, output; /* numbers of values; `other` may be TN_NO_OPERAND */
  size_t map_count;
  tn_map maps[TN_LAYER_MAPS];

  /* Products and pools, of images laid out as [batch, y, x, channels]. */
  int64_t batch, input_channels, output_channels, groups;
  tn_layer_axis y, x;
  const float *weights;   /* [y.taps, x.taps, input_channels / groups, output_channels] */
  const float *bias;      /* [output_channels] */
  tn_precision precision; /* for 16 bits, the weights have been rounded to it */
  float low, high;        /* for TN_PRECISION_INT8: the range of the input */

  int rank;
  int64_t dims[TN_LAYER_RANK], other_dims[TN_LAYER_RANK];

  /* Copies; all in elements. */
  int64_t input_offset, input_strides[TN_LAYER_RANK], output_offset, output_strides[TN_LAYER_RANK];
  bool clears; /* the whole output is set to zero first */
} tn_layer;

/* It only grows at the end. The inputs are the first values. Each output is another value, which a layer writes. */
typedef struct tn_network {
  size_t input_count, output_count, value_count, layer_count;
  const size_t *outputs;
  const tn_network_value *values;
  const tn_layer *const *layers; /* in the order that they run */
} tn_network;

/* Any number of threads may be in these functions at once, also with the same executable. They report a failure with
 * tn_fail, and issue no op. */
typedef struct tn_backend {
  size_t size;
  const char *name;

  /* Makes an executable, which keeps no pointer into `network`, and stores the bytes of workspace that a run needs. */
  tn_status (*build)(tn_scope *s, const tn_network *network, void **executable, size_t *workspace, void *user);
  /* `workspace` is 64-byte aligned, uninitialised, and this run's alone. */
  tn_status (*run)(tn_scope *s, void *executable, const float *const *inputs, float *const *outputs, void *workspace);
  tn_destructor release; /* of an executable */
  /* Whether this machine computes in a precision; if not, the weights are rounded to it and the arithmetic is FP32.
   * May be NULL, for all. */
  bool (*computes_in)(tn_precision precision, void *user);

  void *user;
  tn_destructor destroy; /* runs when the context is freed */

  /* Whether this back end beats the library's own kernels in a precision; if not, such engines run their fallbacks
   * unless they are required. It must not go by timing. May be NULL, for all. */
  bool (*is_faster_in)(tn_precision precision, void *user);
} tn_backend;

#define TN_BACKEND_INIT TN_STRUCT_INIT(tn_backend)

/* Adds a back end to the scope's context, for good, as a plugin does when it starts. A name that is taken is refused.
 */
TN_API tn_status tn_backend_register(tn_scope *s, const tn_backend *backend);

/* The back end of that name, or for NULL or "" the first that was added; NULL if there is none. */
TN_API const tn_backend *tn_backend_find(const tn_context *context, const char *name);

#endif
