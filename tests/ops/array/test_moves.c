/* Every op that goes through the strided copy, against a loop that finds each element by its index. */
#include "tests/ops/array/helpers.h"
#include <stdlib.h>
#include <string.h>

TENON_SUITE(moves);

enum { MOST = 5 };

typedef struct sample {
  tn_tensor *input;
  int rank;
  int64_t dims[MOST];
  int64_t a[2 * MOST], b[2 * MOST]; /* the op's arguments */
} sample;

/* Turns an index of the output into one of the input; false where the output holds padding. */
typedef bool (*index_map)(const sample *, const int64_t *out, int64_t *in);

static int64_t between(int64_t low, int64_t high) { return low + (int64_t)random_below((uint64_t)(high - low + 1)); }

static tn_tensor *random_elements(tn_dtype dtype, tn_shape shape) {
  size_t count = 1, size = tn_dtype_size(dtype);
  for (int i = 0; i < shape.rank; i++) count *= (size_t)shape.dims[i];
  unsigned char *bytes = malloc(count * size + 1);
  cr_assert_not_null(bytes);
  static const char letters[] = "a\0bcdefghijklmnopqrstuvwxyz";
  if (dtype == TN_STRING)
    for (size_t i = 0; i < count; i++)
      ((tn_string *)bytes)[i] = (tn_string){random_below(4), letters + random_below(20)};
  else
    for (size_t i = 0; i < count * size; i++) bytes[i] = (unsigned char)random_below(256);
  tn_tensor *tensor = tn_tensor_copy(s, dtype, shape, bytes);
  free(bytes);
  return tensor;
}

/* Large samples have enough bytes to be divided among threads. */
static sample random_sample(int least_rank, bool is_large) {
  static const int64_t sizes[] = {0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 9, 17, 35, 70};
  static const tn_dtype dtypes[] = {TN_FLOAT32, TN_FLOAT32, TN_UINT8, TN_INT16, TN_INT64, TN_COMPLEX128, TN_STRING};
  sample x = {.rank = (int)between(is_large ? 2 : least_rank, is_large ? 3 : MOST)};
  int64_t count = 1;
  for (int i = 0; i < x.rank; i++) {
    x.dims[i] = count > 150 ? between(1, 2) : sizes[between(is_large, sizeof sizes / sizeof *sizes - 1)];
    count *= x.dims[i];
  }
  if (is_large && count) x.dims[random_below((uint64_t)x.rank)] *= 70000 / count + 1;
  x.input = random_elements(is_large ? TN_FLOAT32 : dtypes[random_below(sizeof dtypes / sizeof *dtypes)],
                            (tn_shape){x.rank, x.dims});
  return x;
}

static bool same_element(tn_dtype dtype, const char *a, const char *b) {
  if (dtype != TN_STRING) return !memcmp(a, b, tn_dtype_size(dtype));
  const tn_string *x = (const tn_string *)a, *y = (const tn_string *)b;
  return x->length == y->length && (!x->length || !memcmp(x->bytes, y->bytes, x->length));
}

/* `padding` is a scalar, or NULL for zeros. */
static void verify(const sample *x, const tn_tensor *got, const int64_t *dims, index_map map,
                   const tn_tensor *padding) {
  assert_made(got);
  char expected_shape[200];
  assert_shape(got, tn_shape_format((tn_shape){x->rank, dims}, expected_shape, sizeof expected_shape));
  tn_dtype dtype = tn_tensor_dtype(x->input);
  cr_assert_eq(tn_tensor_dtype(got), dtype);
  if (!padding) padding = tn_tensor_copy(s, dtype, TN_SCALAR, NULL);
  size_t size = tn_dtype_size(dtype), count = tn_tensor_count(got), right = 0;
  const char *from = tn_tensor_data(x->input), *to = tn_tensor_data(got);
  int64_t out[MOST] = {0}, in[MOST] = {0};
  for (; right < count; right++) {
    bool is_inside = map(x, out, in);
    int64_t place = 0;
    for (int i = 0; i < x->rank; i++) place = place * x->dims[i] + in[i];
    if (!same_element(dtype, to + right * size, is_inside ? from + (size_t)place * size : tn_tensor_data(padding)))
      break;
    for (int i = x->rank - 1; i >= 0 && ++out[i] == dims[i]; i--) out[i] = 0;
  }
  cr_assert_eq(right, count, "element %zu of %s %s is wrong", right, tn_dtype_name(dtype), expected_shape);
}

static void for_samples(int least_rank, void (*try_one)(sample *)) {
  seed_random(7);
  for (int i = 0; i < 410; i++) {
    if (i == 400) reopen_context((tn_context_options){.size = sizeof(tn_context_options), .threads = 3});
    sample x = random_sample(least_rank, i >= 400);
    try_one(&x);
    tn_scope_reset(s);
  }
}

static tn_tensor *first_of(const int64_t *values, int count) { return vector_of((tn_shape){count, values}); }

static tn_tensor *pairs_of(const int64_t *values, int count) {
  return tn_tensor_copy(s, TN_INT64, TN_SHAPE(count, 2), values);
}

static bool map_permuted(const sample *x, const int64_t *out, int64_t *in) {
  for (int i = 0; i < x->rank; i++) in[x->a[i]] = out[i];
  return true;
}

static void try_transpose(sample *x) {
  int64_t dims[MOST] = {0};
  for (int i = 0; i < x->rank; i++) {
    int64_t other = between(0, i);
    x->a[i] = x->a[other];
    x->a[other] = i;
  }
  for (int i = 0; i < x->rank; i++) dims[i] = x->dims[x->a[i]];
  verify(x, tn_transpose(s, x->input, (tn_shape){x->rank, x->a}), dims, map_permuted, NULL);
}

Test(moves, transpose) { for_samples(0, try_transpose); }

Test(moves, transpose_between_planar_and_interleaved) {
  const tn_dtype dtypes[] = {TN_UINT8, TN_FLOAT32, TN_FLOAT64};
  for (int i = 0; i < 3; i++)
    for (int64_t ways = 2; ways <= 5; ways++)
      for (int side = 0; side < 2; side++) {
        sample x = {.rank = 2, .dims = {side ? ways : 77, side ? 77 : ways}, .a = {1, 0}};
        x.input = random_elements(dtypes[i], (tn_shape){2, x.dims});
        verify(&x, tn_transpose(s, x.input, TN_SHAPE(1, 0)), (int64_t[MOST]){x.dims[1], x.dims[0]}, map_permuted, NULL);
      }
}

static bool map_stepped(const sample *x, const int64_t *out, int64_t *in) {
  for (int i = 0; i < x->rank; i++) in[i] = x->a[i] + out[i] * x->b[i];
  return true;
}

static void try_slices(sample *x) {
  int64_t dims[MOST] = {0}, end[MOST] = {0};
  for (int i = 0; i < x->rank; i++) {
    x->a[i] = random_below(2) ? 0 : between(0, x->dims[i] / 2);
    x->b[i] = 1;
    dims[i] = x->dims[i] - x->a[i] - (x->dims[i] > 2 && random_below(2));
  }
  verify(x, tn_slice(s, x->input, (tn_shape){x->rank, x->a}, (tn_shape){x->rank, dims}), dims, map_stepped, NULL);

  for (int i = 0; i < x->rank; i++) {
    bool backwards = random_below(3) == 0;
    int64_t step = random_below(2) ? 1 : between(1, 3);
    dims[i] = (x->dims[i] - x->a[i] + step - 1) / step;
    if (backwards) x->a[i] = x->dims[i] - 1 - x->a[i];
    x->b[i] = backwards ? -step : step;
    end[i] = backwards ? INT64_MIN : INT64_MAX;
  }
  verify(x, APPLY("StridedSlice", x->input, first_of(x->a, x->rank), first_of(end, x->rank), first_of(x->b, x->rank)),
         dims, map_stepped, NULL);

  int64_t axes[MOST] = {0};
  int count = 0;
  for (int i = 0; i < x->rank; i++) {
    if (x->b[i] < 0) axes[count++] = i;
    x->a[i] = x->b[i] < 0 ? x->dims[i] - 1 : 0;
    x->b[i] = x->b[i] < 0 ? -1 : 1;
  }
  verify(x, APPLY("ReverseV2", x->input, first_of(axes, count)), x->dims, map_stepped, NULL);
}

Test(moves, slice_and_reverse) { for_samples(0, try_slices); }

static bool map_padded(const sample *x, const int64_t *out, int64_t *in) {
  bool is_inside = true;
  for (int i = 0; i < x->rank; i++) {
    in[i] = out[i] - x->a[2 * i];
    is_inside &= in[i] >= 0 && in[i] < x->dims[i];
  }
  return is_inside;
}

static bool map_mirrored(const sample *x, const int64_t *out, int64_t *in) {
  int64_t repeats_edge = x->b[0];
  map_padded(x, out, in);
  for (int i = 0; i < x->rank; i++)
    if (in[i] < 0)
      in[i] = -in[i] - repeats_edge;
    else if (in[i] >= x->dims[i])
      in[i] = 2 * (x->dims[i] - 1) - in[i] + repeats_edge;
  return true;
}

static void try_pads(sample *x) {
  int64_t dims[MOST] = {0};
  bool can_mirror[2] = {true, true};
  for (int i = 0; i < x->rank; i++) {
    dims[i] = x->dims[i];
    int64_t widest = x->dims[i] > 20 ? 20 : x->dims[i] / 2 + 1;
    for (int side = 0; side < 2; side++) {
      int64_t pad = random_below(2) ? 0 : between(0, widest);
      x->a[2 * i + side] = pad;
      dims[i] += pad;
      can_mirror[0] &= pad < x->dims[i];
      can_mirror[1] &= pad <= x->dims[i];
    }
  }
  tn_tensor *pads = pairs_of(x->a, x->rank), *value = random_elements(tn_tensor_dtype(x->input), TN_SCALAR);
  verify(x, APPLY("Pad", x->input, pads), dims, map_padded, NULL);
  verify(x, APPLY("PadV2", x->input, pads, value), dims, map_padded, value);
  x->b[0] = between(0, 1);
  tn_scope_clear_error(s);
  tn_tensor *got =
      APPLY_WITH("MirrorPad", TN_ATTRS(tn_attr_string("mode", x->b[0] ? "SYMMETRIC" : "REFLECT")), x->input, pads);
  if (can_mirror[x->b[0]])
    verify(x, got, dims, map_mirrored, NULL);
  else
    assert_last_error(!got, "MirrorPad", "paddings[");
}

Test(moves, pad) { for_samples(0, try_pads); }

static bool map_wrapped(const sample *x, const int64_t *out, int64_t *in) {
  for (int i = 0; i < x->rank; i++) in[i] = out[i] % x->dims[i];
  return true;
}

static void try_repeats(sample *x) {
  int64_t dims[MOST] = {0};
  for (int i = 0; i < x->rank; i++) {
    x->a[i] = between(1, 2);
    dims[i] = x->dims[i] * x->a[i];
  }
  verify(x, APPLY("Tile", x->input, first_of(x->a, x->rank)), dims, map_wrapped, NULL);
  for (int i = 0, grown = 0; i < x->rank; i++) dims[i] = x->dims[i] == 1 && grown++ < 2 ? between(0, 11) : x->dims[i];
  verify(x, APPLY("BroadcastTo", x->input, first_of(dims, x->rank)), dims, map_wrapped, NULL);
}

Test(moves, tile_and_broadcast) { for_samples(0, try_repeats); }

static void try_split_and_join(sample *x) {
  int axis = (int)between(0, x->rank - 1);
  int64_t sizes[3], dims[MOST] = {0};
  sizes[0] = between(0, x->dims[axis]);
  sizes[1] = between(0, x->dims[axis] - sizes[0]);
  sizes[2] = x->dims[axis] - sizes[0] - sizes[1];
  tn_tensor *parts[70];
  assert_ok(tn_op_call(s, "SplitV", TN_LIST(x->input, VECTOR(sizes[0], -1, sizes[2]), INT(axis)),
                       TN_ATTRS(tn_attr_int("num_split", 3)), 3, parts));
  for (int i = 0; i < x->rank; i++) {
    dims[i] = x->dims[i];
    x->b[i] = 1;
  }
  for (int i = 0; i < 3; x->a[axis] += sizes[i++]) {
    dims[axis] = sizes[i];
    verify(x, parts[i], dims, map_stepped, NULL);
  }
  verify(x, tn_concat(s, (tn_list){3, parts}, axis - x->rank), x->dims, map_wrapped, NULL);

  size_t count = (size_t)x->dims[axis];
  if (count < 1 || count > 70) return;
  assert_ok(tn_op_call(s, "Unpack", TN_LIST(x->input),
                       TN_ATTRS(tn_attr_int("num", x->dims[axis]), tn_attr_int("axis", axis)), count, parts));
  dims[axis] = 1;
  x->a[axis] = x->dims[axis] / 2;
  verify(x, APPLY("ExpandDims", parts[count / 2], INT(axis)), dims, map_stepped, NULL);
  verify(x, tn_stack(s, (tn_list){count, parts}, axis), x->dims, map_wrapped, NULL);
}

Test(moves, split_and_join) { for_samples(1, try_split_and_join); }

static bool map_batched(const sample *x, const int64_t *out, int64_t *in) {
  bool is_inside = true;
  int64_t places = out[0] / x->dims[0];
  in[0] = out[0] % x->dims[0];
  for (int i = x->rank - 1; i > 0; i--) {
    in[i] = out[i] * x->b[i - 1] + places % x->b[i - 1] - x->a[2 * (i - 1)];
    places /= x->b[i - 1];
    is_inside &= in[i] >= 0 && in[i] < x->dims[i];
  }
  return is_inside;
}

static void try_space_and_batch(sample *x) {
  int count = (int)between(0, x->rank > 3 ? 3 : x->rank - 1);
  int64_t dims[MOST] = {x->dims[0]};
  for (int i = 0; i + 1 < x->rank; i++) {
    int64_t block = x->b[i] = i < count ? between(1, 3) : 1, before = x->a[2 * i] = i < count ? between(0, 3) : 0;
    dims[i + 1] = (x->dims[i + 1] + before + block - 1) / block;
    x->a[2 * i + 1] = dims[i + 1] * block - x->dims[i + 1] - before;
    dims[0] *= block;
  }
  tn_tensor *batched = APPLY("SpaceToBatchND", x->input, first_of(x->b, count), pairs_of(x->a, count));
  verify(x, batched, dims, map_batched, NULL);
  verify(x, APPLY("BatchToSpaceND", batched, first_of(x->b, count), pairs_of(x->a, count)), x->dims, map_wrapped, NULL);
}

Test(moves, space_and_batch) { for_samples(1, try_space_and_batch); }

static bool map_gathered(const sample *x, const int64_t *out, int64_t *in) {
  for (int i = 0; i < x->rank; i++) in[i] = i == x->b[0] ? out[i] * 5 % x->dims[i] : out[i];
  return true;
}

static void try_gather(sample *x) {
  int axis = (int)between(0, x->rank - 1);
  x->b[0] = axis;
  int32_t length = (int32_t)x->dims[axis], *indices = malloc(((size_t)length + 1) * sizeof *indices);
  cr_assert_not_null(indices);
  for (int32_t i = 0; i < length; i++) indices[i] = i * 5 % length;
  tn_tensor *got = tn_gather(s, x->input, tn_tensor_copy(s, TN_INT32, TN_SHAPE(length), indices), axis);
  free(indices);
  verify(x, got, x->dims, map_gathered, NULL);
}

Test(moves, gather) { for_samples(1, try_gather); }

Test(moves, a_result_with_the_same_bytes_is_not_copied) {
  tn_tensor *x = counting(TN_SHAPE(40, 1, 50));
  tn_tensor *same[] = {
      tn_reshape(s, x, TN_SHAPE(-1)),
      APPLY("Squeeze", x),
      APPLY("ExpandDims", x, INT(0)),
      tn_transpose(s, x, TN_SHAPE(0, 2, 1)),
      tn_slice(s, x, TN_SHAPE(0, 0, 0), TN_SHAPE(40, -1, -1)),
      APPLY("Pad", x, PAIRS(0, 0, 0, 0, 0, 0)),
      APPLY("ReverseV2", x, VECTOR(1)),
      APPLY("Tile", x, VECTOR(1, 1, 1)),
      APPLY("BroadcastTo", x, VECTOR(1, 40, 1, 50)),
      tn_stack(s, TN_LIST(x), 2),
      tn_concat(s, TN_LIST(counting(TN_SHAPE(40, 0, 50)), x), 1),
  };
  for (size_t i = 0; i < sizeof same / sizeof *same; i++)
    cr_assert_eq(tn_tensor_data(same[i]), tn_tensor_data(x), "%zu", i);
}
