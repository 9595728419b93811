/* The lists of first-generation loops: tensor arrays and stacks. Unlike a TensorList they are resources that change in
 * place, and an array's "flow" is a number whose only use is to order the ops on it. */
#include "executor/op/call.h"
#include "ops/array/register.h"
#include <string.h>

typedef struct item {
  const tn_tensor *source; /* NULL until it is written */
  int32_t row;             /* of the source, or -1 for all of it */
  bool was_read;
  bool is_zeros; /* in a gradient, until it is written: the source gives only the shape */
} item;

typedef struct gradient {
  char *source;
  tn_tensor *handle;
} gradient;

typedef struct array {
  const tn_context *context;
  pthread_mutex_t lock;
  tn_dtype dtype;
  tn_dims element_shape;
  bool grows, clears, has_one_shape, is_closed, is_gradient;
  int64_t most_items; /* of a stack, or negative */
  TN_VECTOR(item) items;
  TN_VECTOR(gradient) gradients;
} array;

static void destroy_array(void *object) {
  array *a = object;
  for (size_t i = 0; i < a->items.count; i++) tn_release(a->items.items[i].source);
  for (size_t i = 0; i < a->gradients.count; i++) {
    tn_free(a->context, a->gradients.items[i].source);
    tn_release(a->gradients.items[i].handle);
  }
  tn_free(a->context, a->gradients.items);
  tn_free(a->context, a->items.items);
  pthread_mutex_destroy(&a->lock);
  tn_free(a->context, a);
}

static const tn_resource_kind array_kind = TN_RESOURCE_KIND("tensor array", destroy_array);
static const tn_resource_kind stack_kind = TN_RESOURCE_KIND("stack", destroy_array);

typedef tn_status (*action)(tn_call *call, array *a);

static tn_status act_on(tn_call *call, const tn_resource_kind *kind, action act) {
  array *a = tn_input_resource(call, 0, kind);
  if (!a) return tn_call_status(call);
  pthread_mutex_lock(&a->lock);
  tn_status status =
      a->is_closed ? tn_call_fail(call, TN_INVALID_ARGUMENT, "the %s has been closed", kind->name) : act(call, a);
  pthread_mutex_unlock(&a->lock);
  return status;
}

#define KERNEL(kind, act)                                                                                              \
  static tn_status run_##act(tn_call *call) { return act_on(call, &kind##_kind, act); }

static tn_status read_scalar(tn_call *call, size_t input, int64_t *value) {
  TN_TRY(tn_require_rank(call, input, 0));
  *value = tn_index_at(call->inputs[input], 0);
  return TN_OK;
}

static tn_status lengthen(tn_call *call, array *a, size_t count) {
  if (count <= a->items.count) return TN_OK;
  size_t more = count - a->items.count;
  TN_TRY(TN_MAKE_ROOM(call->scope, &a->items, more));
  memset(a->items.items + a->items.count, 0, more * sizeof(item));
  a->items.count = count;
  return TN_OK;
}

static tn_status give_new(tn_call *call, const tn_resource_kind *kind, tn_dtype dtype, array **made) {
  array *a = *made = tn_allocate_zeroed(call->scope, 1, sizeof *a);
  if (!a) return tn_call_status(call);
  a->context = call->scope->context;
  a->dtype = dtype;
  pthread_mutex_init(&a->lock, NULL);
  return tn_give_resource(call, 0, kind, a, (tn_string){0, ""});
}

static tn_shape row_shape(tn_shape shape) {
  return shape.rank < 1 ? TN_ANY_SHAPE : (tn_shape){shape.rank - 1, shape.dims + 1};
}

/* In a plan, the spec of a flow carries what the array holds, so that a loop that reads it is planned for that shape: a
 * variant while it is empty, and then the row of what was scattered into it. */
static tn_status set_flow(tn_call *call, size_t output, tn_dtype dtype, tn_shape shape) {
  if (!call->findings || !call->findings->is_lowering) return tn_call_set_shape(call, output, TN_SCALAR);
  tn_tensor *content = tn_spec_new(call->scope, dtype, shape, NULL, NULL);
  /* tn_call_set_like would keep the content only of an opaque type. */
  call->outputs[output] = content ? tn_spec_new(call->scope, TN_FLOAT32, TN_SCALAR, NULL, content) : NULL;
  tn_release(content);
  return call->outputs[output] ? TN_OK : tn_call_status(call);
}

static const tn_tensor *flow_content(const tn_call *call) {
  return tn_tensor_content(call->inputs[call->input_count - 1]);
}

static tn_status check_create(tn_call *call) {
  TN_TRY(tn_call_set_shape(call, 0, TN_SCALAR));
  return call->output_count > 1 ? set_flow(call, 1, TN_VARIANT, TN_SCALAR) : TN_OK;
}

static tn_status run_create(tn_call *call) {
  int64_t size;
  array *a;
  TN_TRY(read_scalar(call, 0, &size));
  TN_REQUIRE(call, size >= 0, "size is %" PRId64 ", but must be at least 0", size);
  TN_TRY(give_new(call, &array_kind, tn_call_attr(call, "dtype")->as.type, &a));
  tn_dims_copy(&a->element_shape, tn_call_attr(call, "element_shape")->as.shape);
  a->grows = tn_call_bool(call, "dynamic_size");
  a->clears = tn_call_bool(call, "clear_after_read");
  a->has_one_shape = tn_call_bool(call, "identical_element_shapes");
  TN_TRY(lengthen(call, a, (size_t)size));
  if (call->output_count == 1) return TN_OK;
  float *flow = tn_call_allocate(call, 1, TN_SCALAR);
  if (flow) *flow = 0;
  return flow ? TN_OK : tn_call_status(call);
}

static tn_status pass_flow(tn_call *call) {
  TN_TRY(tn_require_rank(call, call->input_count - 1, 0));
  return tn_call_set_output(call, call->output_count - 1, call->inputs[call->input_count - 1]);
}

static tn_status require_type(tn_call *call, const array *a, tn_dtype dtype) {
  TN_REQUIRE(call, dtype == a->dtype, "it holds %s, not %s", tn_dtype_name(a->dtype), tn_dtype_name(dtype));
  return TN_OK;
}

static tn_status require_index(tn_call *call, const array *a, int64_t index) {
  TN_REQUIRE(call, (uint64_t)index < a->items.count, "index %" PRId64 " is out of range for an array of %zu items",
             index, a->items.count);
  return TN_OK;
}

/* Verifies a shape against the array's, which with `narrows` takes on what it adds. */
static tn_status fit(tn_call *call, array *a, tn_shape shape, bool narrows) {
  tn_shape known = tn_dims_shape(&a->element_shape);
  if (tn_shape_equal(known, shape)) return TN_OK;
  TN_REQUIRE(call, tn_shape_compatible(known, shape), "shape %s does not fit the array's items, which have shape %s",
             TN_SHAPE_TEXT(shape), TN_SHAPE_TEXT(known));
  int64_t dims[TN_MAX_RANK];
  if (narrows) tn_dims_copy(&a->element_shape, tn_shape_merge(known, shape, dims));
  return TN_OK;
}

/* Where an item's elements are. One that was never written is zeros, and has no source. */
typedef struct span {
  const tn_tensor *source;
  tn_shape shape;
  size_t first, count;
} span;

static span span_of(const array *a, const item *it) {
  const tn_tensor *source = it->is_zeros ? NULL : it->source;
  if (it->source && it->row < 0) return (span){source, it->source->shape, 0, it->source->count};
  tn_shape shape = it->source ? row_shape(it->source->shape) : tn_dims_shape(&a->element_shape);
  size_t count = (size_t)tn_dims_product(shape, 0, shape.rank);
  return (span){source, shape, (size_t)it->row * count, count};
}

static tn_tensor *view_of(tn_scope *s, span it) { return tn_tensor_view(s, it.source, it.first, it.shape); }

/* A gradient is the sum of all that is written. */
static tn_status accumulate(tn_call *call, const array *a, item *to, item more) {
  tn_scope *s = call->scope;
  span old = span_of(a, to), added = span_of(a, &more);
  TN_REQUIRE(call, tn_shape_equal(old.shape, added.shape), "shape %s cannot be added to an item of shape %s",
             TN_SHAPE_TEXT(added.shape), TN_SHAPE_TEXT(old.shape));
  tn_tensor *left = view_of(s, old), *right = left ? view_of(s, added) : NULL, *sum = NULL;
  tn_op_use use = {.op = tn_registry_literal(s, "AddV2")};
  tn_status status = right ? tn_evaluate(s, &use, TN_LIST(left, right), 1, &sum) : tn_failure(s);
  tn_release(left);
  tn_release(right);
  TN_TRY(status);
  tn_release(to->source);
  *to = (item){.source = sum, .row = -1};
  return TN_OK;
}

static tn_status put(tn_call *call, array *a, int64_t index, const tn_tensor *source, int32_t row) {
  if (a->grows && index >= 0) TN_TRY(lengthen(call, a, (size_t)index + 1));
  TN_TRY(require_index(call, a, index));
  TN_TRY(fit(call, a, row < 0 ? source->shape : row_shape(source->shape), a->has_one_shape));
  item *to = &a->items.items[index];
  bool is_written = to->source && !to->is_zeros;
  if (is_written && a->is_gradient && !to->was_read)
    return accumulate(call, a, to, (item){.source = source, .row = row});
  TN_REQUIRE(call, !is_written && !to->was_read, "item %" PRId64 " cannot be written: it has already been %s", index,
             is_written ? "written" : "read");
  const tn_tensor *kept = tn_tensor_keep(call->scope, source);
  if (!kept) return tn_call_status(call);
  tn_release(to->source);
  *to = (item){.source = kept, .row = row};
  return TN_OK;
}

static tn_status take(tn_call *call, array *a, int64_t index, span *taken) {
  TN_TRY(require_index(call, a, index));
  item *it = &a->items.items[index];
  TN_REQUIRE(call, !it->was_read || !a->clears,
             "item %" PRId64 " has been read before, and the array has clear_after_read", index);
  TN_REQUIRE(call, it->source || tn_shape_is_known(tn_dims_shape(&a->element_shape)),
             "item %" PRId64 " has not been written, and the items' shape is only known as %s", index,
             TN_SHAPE_TEXT(tn_dims_shape(&a->element_shape)));
  it->was_read = true;
  *taken = span_of(a, it);
  return TN_OK;
}

/* Returns the end of what it wrote. */
static char *copy_span(char *to, const array *a, span from) {
  size_t size = tn_dtype_sizes[a->dtype];
  if (from.source)
    memcpy(to, (const char *)from.source->data + from.first * size, from.count * size);
  else
    memset(to, 0, from.count * size);
  return to + from.count * size;
}

static tn_status write_item(tn_call *call, array *a) {
  int64_t index;
  TN_TRY(read_scalar(call, 1, &index));
  TN_TRY(require_type(call, a, call->inputs[2]->dtype));
  TN_TRY(put(call, a, index, call->inputs[2], -1));
  return pass_flow(call);
}

static tn_status check_read(tn_call *call) {
  const tn_tensor *row = flow_content(call);
  return row && row->dtype != TN_VARIANT ? tn_call_set_shape(call, 0, row->shape) : TN_OK;
}

static tn_status read_item(tn_call *call, array *a) {
  int64_t index;
  span it;
  TN_TRY(read_scalar(call, 1, &index));
  TN_TRY(require_type(call, a, tn_call_output_dtype(call, 0)));
  TN_TRY(take(call, a, index, &it));
  if (it.source && it.source->shape.rank == it.shape.rank) return tn_call_set_output(call, 0, it.source);
  if (it.source) return tn_call_give(call, 0, view_of(call->scope, it));
  char *zeros = tn_call_allocate(call, 0, it.shape);
  if (zeros) copy_span(zeros, a, it);
  return zeros ? TN_OK : tn_call_status(call);
}

/* Gather and Scatter have indices as input 1. The older Pack and Unpack go through all the items. */
static const tn_tensor *indices_of(const tn_call *call, size_t inputs_without) {
  return call->input_count > inputs_without ? call->inputs[1] : NULL;
}

static int64_t index_at(const tn_tensor *indices, size_t i) { return indices ? tn_index_at(indices, i) : (int64_t)i; }

static tn_status set_rows(tn_call *call, tn_shape row, int64_t count) {
  if (row.rank < 0) return TN_OK;
  tn_dims dims;
  tn_dims_with(&dims, row, 0, count);
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static char *allocate_rows(tn_call *call, tn_shape row, int64_t count) {
  if (!tn_shape_is_known(row)) {
    tn_call_fail(call, TN_INVALID_ARGUMENT, "there are no items, and their shape is only known as %s",
                 TN_SHAPE_TEXT(row));
    return NULL;
  }
  tn_dims dims;
  tn_dims_with(&dims, row, 0, count);
  return tn_call_allocate(call, 0, tn_dims_shape(&dims));
}

static tn_status check_gather(tn_call *call) {
  const tn_tensor *indices = indices_of(call, 2);
  if (indices) TN_TRY(tn_require_rank(call, 1, 1));
  return set_rows(call, tn_call_attr(call, "element_shape")->as.shape,
                  indices ? tn_shape_dim(indices->shape, 0) : TN_UNKNOWN);
}

static tn_status gather(tn_call *call, array *a) {
  const tn_tensor *indices = indices_of(call, 2);
  size_t count = indices ? indices->count : a->items.count;
  TN_TRY(require_type(call, a, tn_call_output_dtype(call, 0)));
  TN_TRY(fit(call, a, tn_call_attr(call, "element_shape")->as.shape, true));
  span first = {.shape = tn_dims_shape(&a->element_shape)};
  if (count) TN_TRY(take(call, a, index_at(indices, 0), &first));
  char *output = allocate_rows(call, first.shape, (int64_t)count);
  if (!output) return tn_call_status(call);
  for (size_t i = 0; i < count; i++) {
    span it = first;
    if (i) TN_TRY(take(call, a, index_at(indices, i), &it));
    TN_REQUIRE(call, tn_shape_equal(it.shape, first.shape), "the items have different shapes, %s and %s",
               TN_SHAPE_TEXT(first.shape), TN_SHAPE_TEXT(it.shape));
    output = copy_span(output, a, it);
  }
  return TN_OK;
}

static tn_status check_scatter(tn_call *call) {
  const tn_tensor *rows = call->inputs[call->input_count - 2], *before = flow_content(call);
  if (before && before->dtype == TN_VARIANT) return set_flow(call, 0, rows->dtype, row_shape(rows->shape));
  return tn_call_set_shape(call, 0, TN_SCALAR);
}

static tn_status scatter(tn_call *call, array *a) {
  const tn_tensor *indices = indices_of(call, 3), *rows = call->inputs[call->input_count - 2];
  TN_TRY(require_type(call, a, rows->dtype));
  TN_REQUIRE(call, rows->shape.rank > 0 && rows->shape.dims[0] <= INT32_MAX,
             "value has shape %s, but must have rows, and at most 2147483647", TN_SHAPE_TEXT(rows->shape));
  TN_REQUIRE(call, !indices || tn_shape_equal(indices->shape, (tn_shape){1, rows->shape.dims}),
             "indices has shape %s, but needs one index for each row of shape %s", TN_SHAPE_TEXT(indices->shape),
             TN_SHAPE_TEXT(rows->shape));
  rows = tn_arena_adopt(call->scope, call->arena, tn_tensor_keep(call->scope, rows)); /* one copy for all, if any */
  if (!rows) return tn_call_status(call);
  for (int32_t i = 0; i < rows->shape.dims[0]; i++) TN_TRY(put(call, a, index_at(indices, (size_t)i), rows, i));
  return pass_flow(call);
}

static tn_status check_concat(tn_call *call) {
  TN_TRY(set_rows(call, tn_call_attr(call, "element_shape_except0")->as.shape, TN_UNKNOWN));
  return tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN));
}

static tn_status concat(tn_call *call, array *a) {
  TN_TRY(require_type(call, a, tn_call_output_dtype(call, 0)));
  tn_shape row = tn_call_attr(call, "element_shape_except0")->as.shape;
  int64_t total = 0, *lengths = tn_call_allocate(call, 1, TN_SHAPE((int64_t)a->items.count));
  if (!lengths) return tn_call_status(call);
  for (size_t i = 0; i < a->items.count; i++) {
    span it;
    TN_TRY(take(call, a, (int64_t)i, &it));
    TN_REQUIRE(call, it.shape.rank > 0, "scalars cannot be concatenated; stack them instead");
    TN_REQUIRE(call, tn_shape_compatible(row, row_shape(it.shape)), "item %zu has shape %s, but its rows must have %s",
               i, TN_SHAPE_TEXT(it.shape), TN_SHAPE_TEXT(row));
    row = row_shape(it.shape);
    lengths[i] = it.shape.dims[0];
    TN_TRY(tn_dims_add(call, total, lengths[i], &total));
  }
  char *output = allocate_rows(call, row, total);
  if (!output) return tn_call_status(call);
  for (size_t i = 0; i < a->items.count; i++) output = copy_span(output, a, span_of(a, &a->items.items[i]));
  return TN_OK;
}

static tn_status split(tn_call *call, array *a) {
  const tn_tensor *rows = call->inputs[1], *lengths = call->inputs[2];
  TN_TRY(require_type(call, a, rows->dtype));
  TN_TRY(tn_require_rank(call, 2, 1));
  TN_REQUIRE(call, rows->shape.rank > 0, "value must have at least one dimension");
  if (a->grows) TN_TRY(lengthen(call, a, lengths->count));
  TN_REQUIRE(call, lengths->count == a->items.count, "there are %zu lengths for an array of %zu items", lengths->count,
             a->items.count);
  tn_dims part;
  tn_dims_copy(&part, rows->shape);
  int64_t taken = 0, row_size = tn_dims_product(rows->shape, 1, rows->shape.rank);
  for (size_t i = 0; i < lengths->count; i++) {
    part.items[0] = tn_index_at(lengths, i);
    TN_REQUIRE(call, part.items[0] >= 0 && part.items[0] <= rows->shape.dims[0] - taken,
               "lengths[%zu] is %" PRId64 ", which does not fit shape %s from row %" PRId64, i, part.items[0],
               TN_SHAPE_TEXT(rows->shape), taken);
    tn_tensor *view = tn_tensor_view(call->scope, rows, (size_t)(taken * row_size), tn_dims_shape(&part));
    tn_status status = view ? put(call, a, (int64_t)i, view, -1) : tn_call_status(call);
    tn_release(view);
    TN_TRY(status);
    taken += part.items[0];
  }
  TN_REQUIRE(call, taken == rows->shape.dims[0], "lengths add up to %" PRId64 ", but must cover the rows of shape %s",
             taken, TN_SHAPE_TEXT(rows->shape));
  return pass_flow(call);
}

static tn_status count_items(tn_call *call, array *a) {
  return tn_give_integers(call, 0, TN_SCALAR, &(int64_t){(int64_t)a->items.count});
}

static tn_status give_new_gradient(tn_call *call, array *a, const char *source) {
  array *made;
  TN_TRY(give_new(call, &array_kind, a->dtype, &made));
  made->element_shape = a->element_shape;
  made->is_gradient = made->clears = true;
  TN_TRY(lengthen(call, made, a->items.count));
  for (size_t i = 0; i < a->items.count; i++)
    made->items.items[i] = (item){tn_retain(a->items.items[i].source), a->items.items[i].row, .is_zeros = true};
  TN_TRY(TN_MAKE_ROOM(call->scope, &a->gradients, 1));
  gradient kept = {tn_duplicate(call->scope, source), call->outputs[0]};
  if (!kept.source) return tn_call_status(call);
  tn_retain(kept.handle);
  a->gradients.items[a->gradients.count++] = kept;
  a->grows = false;
  return TN_OK;
}

/* An array has one gradient for each `source`, which names a call of tf.gradients. */
static tn_status find_gradient(tn_call *call, array *a) {
  const char *source = tn_call_string(call, "source").bytes;
  TN_TRY(pass_flow(call));
  for (size_t i = 0; i < a->gradients.count; i++)
    if (!strcmp(a->gradients.items[i].source, source)) return tn_call_set_output(call, 0, a->gradients.items[i].handle);
  return give_new_gradient(call, a, source);
}

static tn_status close_array(tn_call *call, array *a) {
  (void)call;
  a->is_closed = true;
  return TN_OK;
}

static tn_status run_create_stack(tn_call *call) {
  int64_t most_items;
  array *a;
  TN_TRY(read_scalar(call, 0, &most_items));
  TN_TRY(give_new(call, &stack_kind, tn_call_attr(call, "elem_type")->as.type, &a));
  a->most_items = most_items;
  return TN_OK;
}

static tn_status push(tn_call *call, array *a) {
  TN_TRY(require_type(call, a, call->inputs[1]->dtype));
  TN_REQUIRE(call, a->items.count < (uint64_t)a->most_items, "the stack is full: max_size is %" PRId64, a->most_items);
  TN_TRY(TN_MAKE_ROOM(call->scope, &a->items, 1));
  const tn_tensor *kept = tn_tensor_keep(call->scope, call->inputs[1]);
  if (!kept) return tn_call_status(call);
  a->items.items[a->items.count++] = (item){.source = kept, .row = -1};
  return tn_call_set_output(call, 0, call->inputs[1]);
}

static tn_status check_push(tn_call *call) { return tn_call_set_shape(call, 0, call->inputs[1]->shape); }

static tn_status pop(tn_call *call, array *a) {
  TN_TRY(require_type(call, a, tn_call_output_dtype(call, 0)));
  TN_REQUIRE(call, a->items.count, "cannot pop from an empty stack");
  return tn_call_give(call, 0, (tn_tensor *)a->items.items[--a->items.count].source);
}

KERNEL(array, write_item)
KERNEL(array, read_item)
KERNEL(array, gather)
KERNEL(array, scatter)
KERNEL(array, concat)
KERNEL(array, split)
KERNEL(array, count_items)
KERNEL(array, find_gradient)
KERNEL(array, close_array)
KERNEL(stack, push)
KERNEL(stack, pop)

static tn_status run_close_stack(tn_call *call) { return act_on(call, &stack_kind, close_array); }

#define ROW(...)                                                                                                       \
  TN_OP_ROW(TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_SPARES_VARIABLES | TN_OP_MAKES_OUTPUTS, __VA_ARGS__)
#define VALUES "{numbers, bool, string}"
#define ARRAY_ATTRS                                                                                                    \
  "dtype: " VALUES ", element_shape: shape = ?, dynamic_size: bool = false, clear_after_read: bool = true"
#define ARRAY_NAME ", tensor_array_name: string = ''"
#define FLOW ", flow_in: float32"

/* Before V3, a file's handles are strings that name a resource. Here they are that resource in every version. */
#define ARRAY_OPS(version)                                                                                             \
  ROW("TensorArrayWrite" version, "handle: resource, index: int32, value: T" FLOW, "flow_out: float32", "T: type",     \
      tn_check_scalars, run_write_item),                                                                               \
      ROW("TensorArrayRead" version, "handle: resource, index: int32" FLOW, "value: dtype", "dtype: type", check_read, \
          run_read_item),                                                                                              \
      ROW("TensorArrayGather" version, "handle: resource, indices: int32" FLOW, "value: dtype",                        \
          "dtype: type, element_shape: shape = ?", check_gather, run_gather),                                          \
      ROW("TensorArrayScatter" version, "handle: resource, indices: int32, value: T" FLOW, "flow_out: float32",        \
          "T: type", check_scatter, run_scatter),                                                                      \
      ROW("TensorArrayConcat" version, "handle: resource" FLOW, "value: dtype, lengths: int64",                        \
          "dtype: type, element_shape_except0: shape = ?", check_concat, run_concat),                                  \
      ROW("TensorArraySplit" version, "handle: resource, value: T, lengths: int64" FLOW, "flow_out: float32",          \
          "T: type", tn_check_scalars, run_split),                                                                     \
      ROW("TensorArraySize" version, "handle: resource" FLOW, "size: int32", NULL, tn_check_scalars, run_count_items), \
      ROW("TensorArrayClose" version, "handle: resource", NULL, NULL, NULL, run_close_array)

static const tn_op_def ops[] = {
    ROW("TensorArrayV3", "size: int32", "handle: resource, flow: float32",
        ARRAY_ATTRS ", identical_element_shapes: bool = false" ARRAY_NAME, check_create, run_create),
    ROW("TensorArrayV2", "size: int32", "handle: resource", ARRAY_ATTRS ARRAY_NAME, check_create, run_create),
    ROW("TensorArray", "size: int32", "handle: resource", ARRAY_ATTRS ARRAY_NAME, check_create, run_create),
    ARRAY_OPS("V3"),
    ARRAY_OPS("V2"),
    ARRAY_OPS(""),
    ROW("TensorArrayGradV3", "handle: resource" FLOW, "grad_handle: resource, flow_out: float32", "source: string",
        tn_check_scalars, run_find_gradient),
    ROW("TensorArrayPack", "handle: resource" FLOW, "value: dtype", "dtype: type, element_shape: shape = ?",
        check_gather, run_gather),
    ROW("TensorArrayUnpack", "handle: resource, value: T" FLOW, "flow_out: float32", "T: type", check_scatter,
        run_scatter),
    ROW("StackV2", "max_size: int32", "handle: resource", "elem_type: " VALUES ", stack_name: string = ''",
        tn_check_scalars, run_create_stack),
    ROW("StackPushV2", "handle: resource, elem: T", "output: T", "T: type, swap_memory: bool = false", check_push,
        run_push),
    ROW("StackPopV2", "handle: resource", "elem: elem_type", "elem_type: type", NULL, run_pop),
    ROW("StackCloseV2", "handle: resource", NULL, NULL, NULL, run_close_stack),
};

tn_status tn_register_list_array_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
