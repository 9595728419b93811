/* Sequences, as tensor lists; and optionals that are known to hold something or not. Our lists tell the type of their
 * items only when they run, so here the spec of each carries that type and the rank, as its content. */
#include "executor/run/trace.h"
#include "formats/onnx/rows.h"
#include <tenon/op.h>

tn_tensor *tn_onnx_holding(tn_onnx *b, tn_tensor *list, const tn_tensor *item) {
  if (!list || !item || !list->is_symbolic || list->dtype != TN_VARIANT) return list;
  tn_graph *graph = (tn_graph *)list->owner;
  tn_edge edge = tn_spec_tail_of(list)->edge;
  tn_tensor *content = tn_spec_new(b->s, item->dtype, tn_shape_of_rank(item->shape.rank), NULL, NULL);
  tn_tensor *spec = content ? tn_spec_new(b->s, TN_VARIANT, TN_SCALAR, NULL, content) : NULL;
  tn_release(content);
  if (!spec) return tn_onnx_fail(b);
  tn_release(tn_graph_value(graph, edge));
  graph->nodes.items[edge.node]->outputs[edge.output] = spec;
  list = tn_scope_adopt(b->s, tn_trace_symbolic(b->s, graph, edge));
  return list ? list : tn_onnx_fail(b);
}

static const tn_tensor *item_of(tn_onnx *b, const tn_tensor *list) {
  const tn_tensor *item = list && list->dtype == TN_VARIANT ? tn_tensor_content(list) : NULL;
  return item ? item : tn_onnx_refuse(b, "its input must be a sequence that the model makes");
}

static tn_tensor *int32(tn_onnx *b, tn_tensor *x) { return tn_onnx_cast(b, x, TN_INT32); }

static tn_tensor *element_shape(tn_onnx *b, tn_shape shape) {
  return int32(b, shape.rank < 0 ? tn_onnx_integer(b, -1) : tn_onnx_vector(b, shape));
}

tn_tensor *tn_onnx_empty_list(tn_onnx *b, tn_dtype dtype) {
  tn_tensor *any = tn_tensor_scalar(b->s, TN_INT32, -1);
  return tn_onnx_op(b, "EmptyTensorList", TN_LIST(any, any), TN_ATTRS(tn_attr_type("element_dtype", dtype)));
}

tn_tensor *tn_onnx_stack(tn_onnx *b, tn_tensor *list, const tn_tensor *item) {
  tn_tensor *shape = element_shape(b, item->shape);
  if (item->shape.rank > 0 && !tn_shape_is_known(item->shape))
    shape = FORMULA(b, "SelectV2(Equal(TensorListLength($0), 0), Relu($1), $1)", list, shape);
  return tn_onnx_op(b, "TensorListStack", TN_LIST(list, shape), TN_ATTRS(tn_attr_type("element_dtype", item->dtype)));
}

static tn_tensor *item_at(tn_onnx *b, tn_tensor *list, const tn_tensor *item, tn_tensor *place) {
  return tn_onnx_op(b, "TensorListGetItem", TN_LIST(list, place, element_shape(b, item->shape)),
                    TN_ATTRS(tn_attr_type("element_dtype", item->dtype)));
}

/* Items of one list on their way to the end of another, each with an axis moved. */
typedef struct copying {
  tn_onnx b;
  tn_tensor *from, *end;
  const tn_tensor *item;
  int64_t axis, place;
} copying;

static tn_status has_more(tn_scope *s, tn_list state, tn_tensor **goes_on, void *user) {
  copying c = *(copying *)user;
  c.b.s = s;
  /* So an end that is out of range leads outside the list, which fails. */
  *goes_on = OP(&c.b, "NotEqual", state.items[0], c.end);
  return s->trace->failure;
}

static tn_status copy_one(tn_scope *s, tn_list state, tn_tensor **next, void *user) {
  copying c = *(copying *)user;
  c.b.s = s;
  tn_tensor *item = tn_onnx_move_axis(&c.b, item_at(&c.b, c.from, c.item, state.items[0]), c.axis, c.place);
  next[0] = FORMULA(&c.b, "AddV2($0, 1)", state.items[0]);
  next[1] = OP(&c.b, "TensorListPushBack", state.items[1], item);
  return s->trace->failure;
}

static tn_tensor *copy_items(copying *c, tn_tensor *to, tn_tensor *begin) {
  tn_tensor *state[] = {begin, to};
  tn_scope *s = c->b.s;
  if (s->trace->failure) return NULL;
  const char *name = tn_arena_printf(s, &s->work->temporary, "%s/While", c->b.import->node->name);
  if (tn_op_name_next(s, name) || tn_while(s, has_more, copy_one, c, (tn_list){2, state}, state))
    return tn_onnx_fail(&c->b);
  return state[1];
}

static tn_tensor *with_axis_moved(tn_onnx *b, tn_tensor *list, const tn_tensor *item, int64_t axis, int64_t place) {
  if (axis == place) return list;
  copying c = {*b, list, OP(b, "TensorListLength", list), item, axis, place};
  return copy_items(&c, tn_onnx_empty_list(b, item->dtype), tn_tensor_scalar(b->s, TN_INT32, 0));
}

static tn_tensor *place_in(tn_onnx *b, tn_tensor *list, tn_tensor *given) {
  return tn_onnx_wrap(b, int32(b, tn_onnx_scalar(b, given)), OP(b, "TensorListLength", list));
}

/* The input with `added` before the item at `place`; or, if that is NULL, without the item. */
static tn_tensor *splice(tn_onnx *b, const tn_tensor *item, tn_tensor *place, tn_tensor *added) {
  tn_tensor *list = b->in[0];
  copying c = {*b, list, place, item, 0, 0};
  tn_tensor *result = copy_items(&c, tn_onnx_empty_list(b, item->dtype), tn_onnx_number(b, place, 0));
  if (added) result = OP(b, "TensorListPushBack", result, added);
  c.end = OP(b, "TensorListLength", list);
  return copy_items(&c, result, added ? place : FORMULA(b, "AddV2($0, 1)", place));
}

static tn_tensor *empty(tn_onnx *b) {
  tn_dtype dtype = tn_onnx_type(b, "dtype", TN_FLOAT32);
  const tn_tensor *item = tn_tensor_spec(b->s, dtype, TN_ANY_SHAPE, NULL);
  return item ? tn_onnx_holding(b, tn_onnx_empty_list(b, dtype), item) : tn_onnx_fail(b);
}

static tn_tensor *construct(tn_onnx *b) {
  tn_tensor *list = tn_onnx_empty_list(b, b->in[0]->dtype), *item = b->in[0];
  for (size_t i = 0; i < b->input_count; i++) {
    list = OP(b, "TensorListPushBack", list, b->in[i]);
    if (list && b->in[i]->shape.rank != b->in[0]->shape.rank)
      item = tn_tensor_spec(b->s, b->in[0]->dtype, TN_ANY_SHAPE, NULL);
  }
  return item ? tn_onnx_holding(b, list, item) : tn_onnx_fail(b);
}

static tn_tensor *insert(tn_onnx *b) {
  const tn_tensor *item = item_of(b, b->in[0]);
  if (!item) return NULL;
  tn_tensor *added = b->in[1];
  return tn_onnx_holding(b,
                         b->in[2] ? splice(b, item, place_in(b, b->in[0], b->in[2]), added)
                                  : OP(b, "TensorListPushBack", b->in[0], added),
                         added);
}

static tn_tensor *erase(tn_onnx *b) {
  const tn_tensor *item = item_of(b, b->in[0]);
  if (!item) return NULL;
  return tn_onnx_holding(b, splice(b, item, place_in(b, b->in[0], b->in[1] ? b->in[1] : tn_onnx_integer(b, -1)), NULL),
                         item);
}

static tn_tensor *at(tn_onnx *b) {
  const tn_tensor *item = item_of(b, b->in[0]);
  return item ? item_at(b, b->in[0], item, place_in(b, b->in[0], b->in[1])) : NULL;
}

static tn_tensor *length(tn_onnx *b) { return tn_onnx_cast(b, OP(b, "TensorListLength", b->in[0]), TN_INT64); }

static tn_tensor *join(tn_onnx *b) {
  const tn_tensor *item = item_of(b, b->in[0]);
  if (!item) return NULL;
  int64_t axis = tn_onnx_int(b, "axis", 0);
  if (tn_onnx_int(b, "new_axis", 0)) return tn_onnx_move_axis(b, tn_onnx_stack(b, b->in[0], item), 0, axis);
  tn_tensor *joined =
      tn_onnx_op(b, "TensorListConcat", TN_LIST(with_axis_moved(b, b->in[0], item, axis, 0)),
                 TN_ATTRS(tn_attr_type("element_dtype", item->dtype), tn_attr_shape("element_shape", item->shape)));
  return tn_onnx_move_axis(b, joined, 0, axis);
}

/* A scalar is the length of all parts but the last. */
static tn_tensor *split(tn_onnx *b) {
  int64_t axis = tn_onnx_int(b, "axis", 0);
  tn_tensor *x = tn_onnx_move_axis(b, b->in[0], axis, 0), *any = tn_tensor_scalar(b->s, TN_INT32, -1);
  if (!x) return NULL;
  bool drops_axis = !b->in[1] && !tn_onnx_int(b, "keepdims", 1);
  const tn_tensor *item =
      tn_tensor_spec(b->s, x->dtype, tn_shape_of_rank(TN_MAX(x->shape.rank - drops_axis, -1)), NULL);
  if (!item) return tn_onnx_fail(b);
  if (drops_axis) return tn_onnx_holding(b, OP(b, "TensorListFromTensor", x, any), item);
  tn_tensor *lengths = b->in[1] ? tn_onnx_cast(b, b->in[1], TN_INT64) : tn_onnx_integer(b, 1);
  if (tn_onnx_rank(b, lengths) == 0)
    lengths = FORMULA(b, "Minimum(Range($0, #0, Neg($1)), $1)", tn_onnx_dim(b, x, 0), lengths);
  return tn_onnx_holding(b, with_axis_moved(b, OP(b, "TensorListSplit", x, any, lengths), item, 0, axis), item);
}

static tn_tensor *optional(tn_onnx *b) {
  return b->in[0] ? b->in[0] : tn_onnx_refuse(b, "an empty optional is not supported");
}

static tn_tensor *has_element(tn_onnx *b) {
  tn_tensor *answer = tn_tensor_scalar(b->s, TN_BOOL, b->in[0] != NULL);
  return answer ? answer : tn_onnx_fail(b);
}

static const tn_onnx_row rows[] = {
    {"ConcatFromSequence", 11, 1, NULL, join},
    {"Optional", 15, 0, NULL, optional},
    {"OptionalGetElement", 15, 1, NULL, optional},
    {"OptionalHasElement", 15, 0, NULL, has_element},
    {"SequenceAt", 11, 2, NULL, at},
    {"SequenceConstruct", 11, 1, NULL, construct},
    {"SequenceEmpty", 11, 0, NULL, empty},
    {"SequenceErase", 11, 1, NULL, erase},
    {"SequenceInsert", 11, 2, NULL, insert},
    {"SequenceLength", 11, 1, NULL, length},
    {"SplitToSequence", 11, 1, NULL, split},
};

TN_ONNX_ROWS(tn_onnx_sequence_rows, rows);
