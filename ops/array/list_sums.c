/* ZerosLike and AddN of tensor lists, which the gradient of a loop has. An item that is not set counts as zero. */
#include "ops/array/list.h"
#include "ops/compose.h"

/* Stores an item, which the call holds, or NULL if it is not set. */
static tn_status read_item(tn_call *call, const tn_tensor_list *list, size_t index, tn_tensor **item) {
  tn_list_span span = tn_tensor_list_span(list, index);
  *item = span.source ? tn_tensor_view(call->scope, span.source, span.first, span.shape) : NULL;
  return !span.source || tn_arena_adopt(call->scope, call->arena, *item) ? TN_OK : tn_call_status(call);
}

/* With one input, its zeros; with more, their sum. */
static tn_status run_on_items(tn_call *call) {
  const tn_tensor_list *first = tn_tensor_unbox(call->inputs[0], &tn_tensor_list_class);
  TN_REQUIRE(call, first, "the variant is not a tensor list");
  tn_tensor_list *result = tn_arena_adopt(call->scope, call->arena, tn_tensor_list_copy(call->scope, first));
  if (!result) return tn_call_status(call);
  bool makes_zeros = call->input_count == 1;
  for (size_t input = !makes_zeros; input < call->input_count; input++) {
    const tn_tensor_list *list = tn_tensor_unbox(call->inputs[input], &tn_tensor_list_class);
    TN_REQUIRE(call, list && list->dtype == first->dtype && list->count == first->count,
               "input %zu is not a list of %zu items of %s", input, first->count, tn_dtype_name(first->dtype));
    for (size_t i = 0; i < list->count; i++) {
      tn_tensor *item, *sum;
      TN_TRY(tn_call_poll(call));
      TN_TRY(read_item(call, list, i, &item));
      if (!item) continue;
      TN_TRY(read_item(call, result, i, &sum));
      if (sum) item = makes_zeros ? TN_COMPOSE(call, "ZerosLike", item) : TN_COMPOSE(call, "AddN", sum, item);
      if (!item) return tn_call_status(call);
      TN_TRY(tn_tensor_list_set(call->scope, result, i, item));
    }
  }
  *(tn_tensor_list **)tn_call_output(call, 0) = result;
  return TN_OK;
}

tn_status tn_check_on_lists(tn_call *call) {
  for (size_t i = 0; i < call->input_count; i++) TN_TRY(tn_require_rank(call, i, 0));
  call->kernel = run_on_items;
  return tn_call_set_shape(call, 0, TN_SCALAR);
}
