/* The TensorList ops. What a list holds is known only when it runs, so the kernels verify most things. */
#include "executor/op/call.h"
#include "ops/array/list.h"
#include "ops/array/register.h"
#include <string.h>

/* Reads an element_shape input: a vector with -1 for what is unknown, or the scalar -1 for an unknown rank. */
static tn_status read_element_shape(tn_call *call, size_t input, tn_dims *shape) {
  const tn_tensor *given = call->inputs[input];
  bool is_running = call->stage == TN_STAGE_KERNEL;
  const tn_tensor *value = is_running ? given : tn_call_value(call, input);
  TN_REQUIRE(call, given->shape.rank <= 1 && given->count <= TN_MAX_RANK,
             "element_shape must be -1 or a vector of at most %d dimensions, but has shape %s", TN_MAX_RANK,
             TN_SHAPE_TEXT(given->shape));
  shape->rank = given->shape.rank == 1 ? (int)given->shape.dims[0] : TN_UNKNOWN;
  TN_REQUIRE(call, !value || given->shape.rank == 1 || tn_index_at(value, 0) == -1,
             "element_shape is %" PRId64 ", but as a scalar must be -1", tn_index_at(value, 0));
  for (int i = 0; i < shape->rank; i++) {
    shape->items[i] = value ? tn_index_at(value, (size_t)i) : TN_UNKNOWN;
    TN_REQUIRE(call, shape->items[i] >= -1, "element_shape[%d] is %" PRId64 ", but no dimension may be below -1", i,
               shape->items[i]);
  }
  return TN_OK;
}

static tn_status read_scalar(tn_call *call, size_t input, int64_t least, int64_t *value) {
  TN_TRY(tn_require_rank(call, input, 0));
  *value = tn_index_at(call->inputs[input], 0);
  TN_REQUIRE(call, *value >= least, "%s is %" PRId64 ", but must be at least %" PRId64, TN_INPUT_NAME(call, input),
             *value, least);
  return TN_OK;
}

/* Reads input 0, whose items must be of that type unless it is TN_NO_DTYPE. */
static tn_status read_list(tn_call *call, tn_dtype dtype, const tn_tensor_list **list) {
  *list = call->inputs[0]->count == 1 ? tn_tensor_unbox(call->inputs[0], &tn_tensor_list_class) : NULL;
  TN_REQUIRE(call, *list, "input_handle is not a single tensor list");
  TN_REQUIRE(call, !dtype || dtype == (*list)->dtype, "the list holds %s, not %s", tn_dtype_name((*list)->dtype),
             tn_dtype_name(dtype));
  return TN_OK;
}

static tn_status require_index(tn_call *call, const tn_tensor_list *list, int64_t index) {
  TN_REQUIRE(call, (uint64_t)index < list->count, "index %" PRId64 " is out of range for a list of %zu items", index,
             list->count);
  return TN_OK;
}

static tn_status require_fit(tn_call *call, tn_shape item, tn_shape element_shape) {
  TN_REQUIRE(call, tn_shape_compatible(item, element_shape),
             "shape %s does not fit the list's items, which have shape %s", TN_SHAPE_TEXT(item),
             TN_SHAPE_TEXT(element_shape));
  return TN_OK;
}

/* Adds to `known` what `more` tells of the items' shape. */
static tn_status refine(tn_call *call, tn_dims *known, tn_shape more) {
  if (tn_shape_equal(tn_dims_shape(known), more)) return TN_OK;
  TN_TRY(require_fit(call, more, tn_dims_shape(known)));
  int64_t dims[TN_MAX_RANK];
  tn_dims_copy(known, tn_shape_merge(tn_dims_shape(known), more, dims));
  return TN_OK;
}

/* What an element_shape input and the list's own shape tell together. */
static tn_status read_item_shape(tn_call *call, size_t input, const tn_tensor_list *list, tn_dims *shape) {
  TN_TRY(read_element_shape(call, input, shape));
  return refine(call, shape, list->element_shape);
}

static tn_status refine_by_items(tn_call *call, const tn_tensor_list *list, tn_dims *shape) {
  for (size_t i = 0; i < list->count;) {
    tn_list_span span = tn_tensor_list_span(list, i);
    if (span.source) TN_TRY(refine(call, shape, span.shape));
    i += span.count;
  }
  return TN_OK;
}

static tn_status require_known(tn_call *call, tn_shape shape) {
  TN_REQUIRE(call, tn_shape_is_known(shape),
             "the items' shape is only known as %s, and no item that is set tells the rest", TN_SHAPE_TEXT(shape));
  return TN_OK;
}

/* Gives output 0 the list, unless that is NULL or `status` is a failure, and releases it. */
static tn_status give_list(tn_call *call, tn_tensor_list *list, tn_status status) {
  if (!list) return tn_failure(call->scope);
  if (!status) status = tn_call_give(call, 0, tn_tensor_box(call->scope, TN_VARIANT, list));
  tn_release(list);
  return status;
}

static tn_status new_list(tn_call *call, size_t shape_input, tn_tensor_list **list) {
  tn_dims shape;
  TN_TRY(read_element_shape(call, shape_input, &shape));
  const tn_attr *dtype = tn_call_attr(call, "element_dtype");
  *list = tn_tensor_list_new(call->scope, shape_input ? call->inputs[0]->dtype : dtype->as.type, tn_dims_shape(&shape));
  return *list ? TN_OK : tn_failure(call->scope);
}

static tn_status run_empty(tn_call *call) {
  int64_t max_count;
  tn_tensor_list *list;
  TN_TRY(read_scalar(call, 1, -1, &max_count));
  TN_TRY(new_list(call, 0, &list));
  list->max_count = max_count;
  return give_list(call, list, TN_OK);
}

static tn_status run_reserve(tn_call *call) {
  int64_t count;
  tn_tensor_list *list;
  TN_TRY(read_scalar(call, 1, 0, &count));
  TN_TRY(new_list(call, 0, &list));
  return give_list(call, list, tn_tensor_list_resize(call->scope, list, (size_t)count));
}

static tn_shape row_shape(tn_shape shape) {
  return shape.rank < 1 ? TN_ANY_SHAPE : (tn_shape){shape.rank - 1, shape.dims + 1};
}

static tn_status require_rows(tn_call *call, const tn_tensor *rows, tn_shape element_shape) {
  TN_REQUIRE(call, rows->shape.rank != 0, "tensor must have at least one dimension");
  return require_fit(call, row_shape(rows->shape), element_shape);
}

/* In a plan, the list's spec carries the shape of the rows, so that a loop that reads them is planned for it. */
static tn_status check_from_tensor(tn_call *call) {
  if (!call->findings || !call->findings->is_lowering) return tn_check_scalars(call);
  const tn_tensor *rows = call->inputs[0];
  tn_tensor *row = tn_spec_new(call->scope, rows->dtype, row_shape(rows->shape), NULL, NULL);
  tn_tensor *list = row ? tn_spec_new(call->scope, TN_VARIANT, TN_SCALAR, NULL, row) : NULL;
  tn_status status = list ? tn_call_set_like(call, 0, list) : tn_call_status(call);
  tn_release(list);
  tn_release(row);
  return status;
}

static tn_status run_from_tensor(tn_call *call) {
  tn_tensor_list *list;
  TN_TRY(new_list(call, 1, &list));
  tn_status status = require_rows(call, call->inputs[0], list->element_shape);
  return give_list(call, list, status ? status : tn_tensor_list_unstack(call->scope, list, call->inputs[0]));
}

static tn_status run_length(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, TN_NO_DTYPE, &list));
  return tn_give_integers(call, 0, TN_SCALAR, &(int64_t){(int64_t)list->count});
}

static tn_status run_element_shape(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, TN_NO_DTYPE, &list));
  tn_shape shape = list->element_shape;
  return shape.rank < 0 ? tn_give_integers(call, 0, TN_SCALAR, &(int64_t){-1})
                        : tn_give_integers(call, 0, TN_SHAPE(shape.rank), shape.dims);
}

static tn_status run_resize(tn_call *call) {
  const tn_tensor_list *list;
  int64_t count;
  TN_TRY(read_list(call, TN_NO_DTYPE, &list));
  TN_TRY(read_scalar(call, 1, 0, &count));
  tn_tensor_list *copy = tn_tensor_list_copy(call->scope, list);
  return give_list(call, copy, copy ? tn_tensor_list_resize(call->scope, copy, (size_t)count) : TN_OK);
}

/* Sets an item, and lengthens the list if it ends before that. */
static tn_status set_or_append(tn_scope *s, tn_tensor_list *list, size_t index, const tn_tensor *item) {
  if (index >= list->count) TN_TRY(tn_tensor_list_resize(s, list, index + 1));
  return tn_tensor_list_set(s, list, index, item);
}

static tn_status give_with_item(tn_call *call, const tn_tensor_list *list, size_t index, const tn_tensor *item) {
  TN_TRY(require_fit(call, item->shape, list->element_shape));
  tn_tensor_list *copy = tn_tensor_list_copy(call->scope, list);
  return give_list(call, copy, copy ? set_or_append(call->scope, copy, index, item) : TN_OK);
}

static tn_status run_push_back(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, call->inputs[1]->dtype, &list));
  TN_REQUIRE(call, list->count < (uint64_t)list->max_count, "the list is full: max_num_elements is %" PRId64,
             list->max_count);
  return give_with_item(call, list, list->count, call->inputs[1]);
}

static tn_status run_set_item(tn_call *call) {
  const tn_tensor_list *list;
  int64_t index;
  TN_TRY(read_list(call, call->inputs[2]->dtype, &list));
  TN_TRY(read_scalar(call, 1, 0, &index));
  if ((size_t)index >= list->count && !tn_call_bool(call, "resize_if_index_out_of_bounds"))
    return require_index(call, list, index);
  return give_with_item(call, list, (size_t)index, call->inputs[2]);
}

/* GetItem and PopBack have the element shape as their last input, and the item as their last output. */
static tn_status check_get_item(tn_call *call) {
  tn_dims shape;
  TN_TRY(read_element_shape(call, call->input_count - 1, &shape));
  const tn_tensor *row = tn_tensor_content(call->inputs[0]);
  if (row) TN_TRY(refine(call, &shape, row->shape));
  return tn_call_set_shape(call, call->output_count - 1, tn_dims_shape(&shape));
}

static tn_status give_item(tn_call *call, const tn_tensor_list *list, size_t index) {
  size_t output = call->output_count - 1;
  tn_list_span span = tn_tensor_list_span(list, index);
  if (span.source && span.source->shape.rank == span.shape.rank) return tn_call_set_output(call, output, span.source);
  if (span.source) return tn_call_give(call, output, tn_tensor_view(call->scope, span.source, span.first, span.shape));

  tn_dims shape;
  TN_TRY(read_item_shape(call, call->input_count - 1, list, &shape));
  if (!tn_shape_is_known(tn_dims_shape(&shape))) TN_TRY(refine_by_items(call, list, &shape));
  TN_TRY(require_known(call, tn_dims_shape(&shape)));
  void *zeros = tn_call_allocate(call, output, tn_dims_shape(&shape));
  if (!zeros) return tn_call_status(call);
  memset(zeros, 0, tn_tensor_bytes(call->outputs[output]));
  return TN_OK;
}

static tn_status run_get_item(tn_call *call) {
  const tn_tensor_list *list;
  int64_t index;
  TN_TRY(read_list(call, tn_call_output_dtype(call, 0), &list));
  TN_TRY(read_scalar(call, 1, 0, &index));
  TN_TRY(require_index(call, list, index));
  return give_item(call, list, (size_t)index);
}

static tn_status check_pop_back(tn_call *call) {
  TN_TRY(tn_call_set_shape(call, 0, TN_SCALAR));
  return check_get_item(call);
}

static tn_status run_pop_back(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, tn_call_output_dtype(call, 1), &list));
  TN_REQUIRE(call, list->count, "cannot pop from an empty list");
  TN_TRY(give_item(call, list, list->count - 1));
  tn_tensor_list *copy = tn_tensor_list_copy(call->scope, list);
  return give_list(call, copy, copy ? tn_tensor_list_resize(call->scope, copy, list->count - 1) : TN_OK);
}

/* Sets output 0 to `count` rows of the shape in an element_shape input. */
static tn_status infer_rows(tn_call *call, size_t shape_input, int64_t count) {
  tn_dims item, dims;
  TN_TRY(read_element_shape(call, shape_input, &item));
  if (item.rank < 0) return TN_OK;
  tn_dims_with(&dims, tn_dims_shape(&item), 0, count);
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status allocate_rows(tn_call *call, size_t count, const tn_dims *row, char **output) {
  TN_TRY(require_known(call, tn_dims_shape(row)));
  tn_dims dims;
  tn_dims_with(&dims, tn_dims_shape(row), 0, (int64_t)count);
  *output = tn_call_allocate(call, 0, tn_dims_shape(&dims));
  return *output ? TN_OK : tn_failure(call->scope);
}

/* Writes `count` elements from the start of a span, or zeros if it is unset, and returns their end. */
static char *write_span(char *to, const tn_tensor_list *list, tn_list_span span, size_t count) {
  size_t size = tn_dtype_sizes[list->dtype];
  if (span.source)
    memcpy(to, (const char *)span.source->data + span.first * size, count * size);
  else
    memset(to, 0, count * size);
  return to + count * size;
}

static tn_status check_stack(tn_call *call) {
  int64_t count = tn_call_int(call, "num_elements");
  TN_REQUIRE(call, count >= -1, "num_elements is %" PRId64 ", but must be at least -1", count);
  return infer_rows(call, 1, count);
}

static tn_status run_stack(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, tn_call_output_dtype(call, 0), &list));
  int64_t expected = tn_call_int(call, "num_elements");
  TN_REQUIRE(call, expected < 0 || (size_t)expected == list->count,
             "num_elements is %" PRId64 ", but the list has %zu items", expected, list->count);
  tn_dims item;
  char *output;
  TN_TRY(read_item_shape(call, 1, list, &item));
  TN_TRY(refine_by_items(call, list, &item));
  TN_TRY(allocate_rows(call, list->count, &item, &output));
  size_t item_size = (size_t)tn_dims_product(tn_dims_shape(&item), 0, item.rank);
  for (size_t i = 0; i < list->count;) {
    tn_list_span span = tn_tensor_list_span(list, i);
    output = write_span(output, list, span, span.count * item_size);
    i += span.count;
  }
  return TN_OK;
}

static tn_status check_gather(tn_call *call) {
  TN_TRY(tn_require_rank(call, 1, 1));
  return infer_rows(call, 2, tn_shape_dim(call->inputs[1]->shape, 0));
}

static tn_status run_gather(tn_call *call) {
  const tn_tensor_list *list;
  const tn_tensor *indices = call->inputs[1];
  tn_dims item;
  TN_TRY(read_list(call, tn_call_output_dtype(call, 0), &list));
  TN_TRY(read_item_shape(call, 2, list, &item));
  for (size_t i = 0; i < indices->count; i++) {
    TN_TRY(require_index(call, list, tn_index_at(indices, i)));
    tn_list_span span = tn_tensor_list_span(list, (size_t)tn_index_at(indices, i));
    if (span.source) TN_TRY(refine(call, &item, span.shape));
  }
  char *output;
  TN_TRY(allocate_rows(call, indices->count, &item, &output));
  size_t item_size = (size_t)tn_dims_product(tn_dims_shape(&item), 0, item.rank);
  for (size_t i = 0; i < indices->count; i++)
    output = write_span(output, list, tn_tensor_list_span(list, (size_t)tn_index_at(indices, i)), item_size);
  return TN_OK;
}

/* The older TensorListConcat has its element shape in an attr, and no leading_dims. */
static tn_status read_concat_shape(tn_call *call, tn_dims *shape) {
  if (call->input_count > 1)
    TN_TRY(read_element_shape(call, 1, shape));
  else
    tn_dims_copy(shape, tn_call_attr(call, "element_shape")->as.shape);
  TN_REQUIRE(call, shape->rank != 0, "scalars cannot be concatenated; stack them instead");
  return TN_OK;
}

static tn_status check_concat(tn_call *call) {
  tn_dims shape;
  TN_TRY(read_concat_shape(call, &shape));
  shape.items[0] = TN_UNKNOWN;
  TN_TRY(tn_call_set_shape(call, 0, tn_dims_shape(&shape)));
  return tn_call_set_shape(call, 1, TN_SHAPE(TN_UNKNOWN));
}

/* Finds the shape of the items' rows, and the number of rows of an unset item if the shapes tell that. */
static tn_status find_row_shape(tn_call *call, const tn_tensor_list *list, tn_dims *row, int64_t *usual_length) {
  tn_dims given;
  TN_TRY(read_concat_shape(call, &given));
  tn_dims_copy(row, row_shape(tn_dims_shape(&given)));
  TN_REQUIRE(call, list->element_shape.rank != 0, "scalars cannot be concatenated; stack them instead");
  TN_TRY(refine(call, row, row_shape(list->element_shape)));
  int64_t declared = TN_MAX(tn_shape_dim(tn_dims_shape(&given), 0), tn_shape_dim(list->element_shape, 0));
  int64_t seen = TN_UNKNOWN;
  bool has_leading_dims = call->input_count > 2 && call->inputs[2]->count;
  bool agree = !has_leading_dims || !tn_shape_is_known(tn_dims_shape(row));
  for (size_t i = 0; i < list->count;) {
    tn_list_span span = tn_tensor_list_span(list, i);
    i += span.count;
    if (!span.source) continue;
    TN_REQUIRE(call, span.shape.rank != 0, "scalars cannot be concatenated; stack them instead");
    TN_TRY(refine(call, row, row_shape(span.shape)));
    agree &= seen < 0 || seen == span.shape.dims[0];
    seen = span.shape.dims[0];
  }
  *usual_length = declared < 0 && agree ? seen : declared;
  return TN_OK;
}

static tn_status run_concat(tn_call *call) {
  const tn_tensor_list *list;
  tn_dims row;
  int64_t usual_length, total = 0;
  TN_TRY(read_list(call, tn_call_output_dtype(call, 0), &list));
  TN_TRY(find_row_shape(call, list, &row, &usual_length));
  const tn_tensor *leading = call->input_count > 2 ? call->inputs[2] : NULL;
  int64_t *lengths = tn_call_allocate(call, 1, TN_SHAPE((int64_t)list->count));
  if (!lengths) return tn_call_status(call);
  for (size_t i = 0; i < list->count; i++) {
    tn_list_span span = tn_tensor_list_span(list, i);
    lengths[i] = span.source ? span.shape.dims[0] : usual_length;
    if (lengths[i] < 0 && leading && i < leading->count) lengths[i] = tn_index_at(leading, i);
    TN_REQUIRE(call, lengths[i] >= 0, "item %zu is unset, and neither a shape nor leading_dims gives its length", i);
    TN_TRY(tn_dims_add(call, total, lengths[i], &total));
  }
  char *output;
  TN_TRY(allocate_rows(call, (size_t)total, &row, &output));
  size_t row_size = (size_t)tn_dims_product(tn_dims_shape(&row), 0, row.rank);
  for (size_t i = 0; i < list->count; i++)
    output = write_span(output, list, tn_tensor_list_span(list, i), (size_t)lengths[i] * row_size);
  return TN_OK;
}

/* Makes an item of the elements of a tensor from number `first` on. */
static tn_status set_view(tn_call *call, tn_tensor_list *list, size_t index, const tn_tensor *tensor, size_t first,
                          tn_shape shape) {
  tn_tensor *item = tn_tensor_view(call->scope, tensor, first, shape);
  tn_status status = item ? set_or_append(call->scope, list, index, item) : tn_failure(call->scope);
  tn_release(item);
  return status;
}

/* The rows are input `first`, and their indices, which must be below `limit`, the next one. */
static tn_status scatter(tn_call *call, tn_tensor_list *list, size_t first, int64_t limit) {
  const tn_tensor *rows = call->inputs[first], *indices = call->inputs[first + 1];
  TN_TRY(require_rows(call, rows, list->element_shape));
  TN_REQUIRE(call, tn_shape_equal(indices->shape, (tn_shape){1, rows->shape.dims}),
             "indices has shape %s, but needs one index for each row of shape %s", TN_SHAPE_TEXT(indices->shape),
             TN_SHAPE_TEXT(rows->shape));
  for (size_t i = 0; i < indices->count; i++) {
    int64_t index = tn_index_at(indices, i);
    TN_REQUIRE(call, index >= 0 && index < limit, "indices[%zu] is %" PRId64 ", which is not in [0, %" PRId64 ")", i,
               index, limit);
    TN_TRY(set_view(call, list, (size_t)index, rows, i * (rows->count / indices->count), row_shape(rows->shape)));
  }
  return TN_OK;
}

static tn_status run_scatter(tn_call *call) {
  int64_t count = -1;
  tn_tensor_list *list;
  if (call->input_count > 3) TN_TRY(read_scalar(call, 3, -1, &count));
  TN_TRY(new_list(call, 2, &list));
  tn_status status = tn_tensor_list_resize(call->scope, list, (size_t)TN_MAX(count, 0));
  if (!status) status = scatter(call, list, 0, count < 0 ? INT32_MAX : count);
  return give_list(call, list, status);
}

static tn_status run_scatter_into(tn_call *call) {
  const tn_tensor_list *list;
  TN_TRY(read_list(call, call->inputs[1]->dtype, &list));
  tn_tensor_list *copy = tn_tensor_list_copy(call->scope, list);
  return give_list(call, copy, copy ? scatter(call, copy, 1, INT32_MAX) : TN_OK);
}

/* As in TensorFlow, the lengths need not agree with the first dimension of the element shape. */
static tn_status split(tn_call *call, tn_tensor_list *list) {
  const tn_tensor *rows = call->inputs[0], *lengths = call->inputs[2];
  TN_TRY(require_rows(call, rows, row_shape(list->element_shape)));
  TN_TRY(tn_require_rank(call, 2, 1));
  tn_dims item;
  tn_dims_copy(&item, rows->shape);
  int64_t taken = 0, row_size = tn_dims_product(rows->shape, 1, rows->shape.rank);
  for (size_t i = 0; i < lengths->count; i++) {
    item.items[0] = tn_index_at(lengths, i);
    TN_REQUIRE(call, item.items[0] >= 0 && item.items[0] <= rows->shape.dims[0] - taken,
               "lengths[%zu] is %" PRId64 ", which does not fit shape %s from row %" PRId64, i, item.items[0],
               TN_SHAPE_TEXT(rows->shape), taken);
    TN_TRY(set_view(call, list, i, rows, (size_t)(taken * row_size), tn_dims_shape(&item)));
    taken += item.items[0];
  }
  TN_REQUIRE(call, taken == rows->shape.dims[0], "lengths add up to %" PRId64 ", but must cover the rows of shape %s",
             taken, TN_SHAPE_TEXT(rows->shape));
  return TN_OK;
}

static tn_status run_split(tn_call *call) {
  tn_tensor_list *list;
  TN_TRY(new_list(call, 1, &list));
  return give_list(call, list, split(call, list));
}

/* A list is never folded into a constant, because no file could hold that. */
#define LIST_OP(...) TN_OP_ROW(TN_OP_MAKES_OUTPUTS | TN_OP_NEVER_FOLDED, __VA_ARGS__)
#define DTYPE "element_dtype: type"
#define DTYPES "element_dtype: type, shape_type: {indices}"

static const tn_op_def ops[] = {
    LIST_OP("EmptyTensorList", "element_shape: shape_type, max_num_elements: int32", "handle: variant", DTYPES,
            tn_check_scalars, run_empty),
    LIST_OP("TensorListReserve", "element_shape: shape_type, num_elements: int32", "handle: variant", DTYPES,
            tn_check_scalars, run_reserve),
    LIST_OP("TensorListFromTensor", "tensor: element_dtype, element_shape: shape_type", "output_handle: variant",
            DTYPES, check_from_tensor, run_from_tensor),
    LIST_OP("TensorListLength", "input_handle: variant", "length: int32", NULL, tn_check_scalars, run_length),
    LIST_OP("TensorListElementShape", "input_handle: variant", "element_shape: shape_type", "shape_type: {indices}",
            NULL, run_element_shape),
    LIST_OP("TensorListResize", "input_handle: variant, size: int32", "output_handle: variant", NULL, tn_check_scalars,
            run_resize),
    LIST_OP("TensorListPushBack", "input_handle: variant, tensor: element_dtype", "output_handle: variant", DTYPE,
            tn_check_scalars, run_push_back),
    LIST_OP("TensorListPopBack", "input_handle: variant, element_shape: int32",
            "output_handle: variant, tensor: element_dtype", DTYPE, check_pop_back, run_pop_back),
    LIST_OP("TensorListSetItem", "input_handle: variant, index: int32, item: element_dtype", "output_handle: variant",
            DTYPE ", resize_if_index_out_of_bounds: bool = false", tn_check_scalars, run_set_item),
    LIST_OP("TensorListGetItem", "input_handle: variant, index: int32, element_shape: int32", "item: element_dtype",
            DTYPE, check_get_item, run_get_item),
    LIST_OP("TensorListStack", "input_handle: variant, element_shape: int32", "tensor: element_dtype",
            DTYPE ", num_elements: int = -1", check_stack, run_stack),
    LIST_OP("TensorListGather", "input_handle: variant, indices: int32, element_shape: int32", "values: element_dtype",
            DTYPE, check_gather, run_gather),
    LIST_OP("TensorListConcat", "input_handle: variant", "tensor: element_dtype, lengths: int64",
            DTYPE ", element_shape: shape = ?", check_concat, run_concat),
    LIST_OP("TensorListConcatV2", "input_handle: variant, element_shape: shape_type, leading_dims: int64",
            "tensor: element_dtype, lengths: int64", DTYPES, check_concat, run_concat),
    LIST_OP("TensorListScatter", "tensor: element_dtype, indices: int32, element_shape: shape_type",
            "output_handle: variant", DTYPES, tn_check_scalars, run_scatter),
    LIST_OP("TensorListScatterV2",
            "tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32",
            "output_handle: variant", DTYPES, tn_check_scalars, run_scatter),
    LIST_OP("TensorListScatterIntoExistingList", "input_handle: variant, tensor: element_dtype, indices: int32",
            "output_handle: variant", DTYPE, tn_check_scalars, run_scatter_into),
    LIST_OP("TensorListSplit", "tensor: element_dtype, element_shape: shape_type, lengths: int64",
            "output_handle: variant", DTYPES, tn_check_scalars, run_split),
};

tn_status tn_register_list_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
