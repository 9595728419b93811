/* What the tests of this folder share. */
#ifndef TENON_TESTS_OPS_NN_COMMON_H
#define TENON_TESTS_OPS_NN_COMMON_H

#include "tests/support/support.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* One of the given numbers; and one from `low` to `high`. */
#define one_of(...) ((const int64_t[]){__VA_ARGS__})[random_below(COUNT_OF(((const int64_t[]){__VA_ARGS__})))]
int64_t from_to(int64_t low, int64_t high);

/* Runs `trial` so many times on each vector level, with one thread and with three, from fixed seeds. */
void for_each_level(size_t times, void (*trial)(void));

/* Whole numbers from -3 to 3, whose sums are exact in any order. */
tn_tensor *small_integers(tn_dtype dtype, tn_shape shape);

/* A copy of a float32 tensor with a few elements made NaN or infinite. */
tn_tensor *spoiled(const tn_tensor *tensor);

/* A zeroed array, valid until the scope is reset. */
double *doubles(size_t count);

typedef struct axis {
  int64_t input, taps, stride, dilation, before, after, output;
} axis;

typedef struct geometry {
  int64_t batch;
  axis y, x;
  const char *padding;
  int64_t strides[4], dilations[4], sizes[4], paddings[8]; /* as attrs have them, with channels last */
} geometry;

/* Works out the rest from the batch, the padding's name, and the first four fields of each axis. An image that is too
 * small grows. Explicit paddings are drawn here, from below the window's reach. */
void complete_geometry(geometry *window);
geometry random_geometry(bool dilates, bool is_explicit_allowed);
tn_attr paddings_attr(const geometry *window);

/* The number of the input pixel under a tap of an output pixel, or -1 in the padding. */
int64_t pixel_under(const geometry *window, int64_t output, int64_t tap);

/* A graph of one op. Specs, and the inputs before number `first_constant`, are fed. */
tn_graph *trace_one_op(const char *op_type, tn_list inputs, tn_attrs attrs, size_t first_constant);

/* Runs an op in a plan, with the inputs from number `first_constant` on as constants. */
tn_tensor *apply_planned(const char *op_type, tn_list inputs, tn_attrs attrs, size_t first_constant);

/* The output of an op on specs, as a graph infers it; or NULL. */
const tn_tensor *infer(const char *op_type, tn_list inputs, tn_attrs attrs);
tn_tensor *float_spec(tn_shape shape);

/* Between [batch, height, width, channels] and [batch, channels, height, width]. */
tn_tensor *channels_first(tn_tensor *images);

#endif
