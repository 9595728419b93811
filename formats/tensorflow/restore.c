/* Restoring variables. The restore op is read, not run: it tells which entry of the checkpoint each variable takes. */
#include "executor/tensor/variable.h"
#include "formats/model/model.h"
#include "formats/tensorflow/checkpoint.h"
#include <string.h>

/* A sheet, with the call that led to it. */
typedef struct frame {
  tn_reading reading;
  const struct frame *caller;
  const tn_source_node *call;
  int depth;
} frame;

typedef struct origin {
  const frame *frame;
  tn_source_node *node; /* NULL if the trail is lost */
  uint32_t output;
} origin;

typedef struct restorer {
  tn_scope *s;
  tn_model *model;
  const char *folder;
  tn_checkpoint *checkpoint; /* opened for the first variable */
  size_t steps;              /* taken so far, which the limit on nodes bounds */
} restorer;

/* Follows a value back through identities and arguments to the node that makes it. */
static origin trace_back(restorer *r, const frame *f, const tn_link *link) {
  while (link->node != TN_NO_NODE && r->steps++ < r->s->context->options.max_nodes * 8) {
    tn_source_node *node = &f->reading.sheet->nodes[link->node];
    if (tn_source_is(node, "Identity") && node->input_count == 1) {
      link = &node->links[0];
    } else if (!node->proto && f->caller && link->node < f->call->input_count) {
      link = &f->call->links[link->node];
      f = f->caller;
    } else {
      return (origin){f, node, link->index}; /* each op that matters here has one output arg */
    }
  }
  return (origin){0};
}

/* An element of one of RestoreV2's lists of strings. */
static tn_status listed_string(restorer *r, origin restore, size_t input, tn_string *string) {
  origin list = trace_back(r, restore.frame, &restore.node->links[input]);
  if (!list.node || !tn_source_is(list.node, "Const"))
    return tn_fail(r->s, TN_UNSUPPORTED, "node '%s' restores entries whose names are not constant", restore.node->name);
  const tn_tensor *strings = tn_source_constant(r->s, &r->model->source, list.node);
  if (!strings) return tn_failure(r->s);
  if (strings->dtype != TN_STRING || restore.output >= strings->count)
    return tn_fail(r->s, TN_DATA_LOSS, "node '%s' names no entry for its output %u", restore.node->name,
                   restore.output);
  *string = ((const tn_string *)strings->data)[restore.output];
  return TN_OK;
}

static tn_status open_checkpoint(restorer *r) {
  if (!r->folder) return tn_fail(r->s, TN_UNSUPPORTED, "it has variables, so it must be loaded from its folder");
  tn_text prefix = {.context = r->s->context};
  tn_text_printf(&prefix, "%s/variables/variables", r->folder);
  if (tn_text_status(r->s, &prefix) == TN_OK) r->checkpoint = tn_checkpoint_open(r->s, tn_text_string(&prefix));
  tn_text_free(&prefix);
  return r->checkpoint ? TN_OK : tn_failure(r->s);
}

static tn_status restore_variable(restorer *r, const frame *f, const tn_source_node *assign) {
  origin variable = trace_back(r, f, &assign->links[0]), restore = trace_back(r, f, &assign->links[1]);
  if (!variable.node || tn_source_kind(r->s->context, &r->model->source, variable.node, NULL) != TN_NODE_VARIABLE ||
      !restore.node || !tn_source_is(restore.node, "RestoreV2") || restore.node->input_count != 3)
    return TN_OK;
  const TnPb__AttrValue *type = TN_SOURCE_ATTR(variable.node, "dtype", TYPE);
  tn_dtype dtype = type ? tn_dtype_from_proto((int)type->type) : TN_NO_DTYPE;
  if (!tn_dtype_in(dtype, TN_PLAIN | TN_DTYPE_BIT(TN_STRING))) return TN_OK; /* an error for the graphs that need it */

  tn_string key = {0}, slice = {0};
  TN_TRY(listed_string(r, restore, 1, &key));
  TN_TRY(listed_string(r, restore, 2, &slice));
  const tn_tensor *handle = tn_model_variable_of(r->s, r->model, variable.frame->reading.sheet, variable.node);
  if (!handle) return tn_failure(r->s);
  if (!r->checkpoint) TN_TRY(open_checkpoint(r));
  tn_tensor *value = tn_checkpoint_read(r->s, r->checkpoint, key, slice.bytes);
  tn_status status = value ? tn_variable_store(r->s, tn_variable_of(handle), value) : tn_failure(r->s);
  tn_release(value);
  return status == TN_OK ? TN_OK : tn_fail_within(r->s, "variable '%s'", variable.node->name);
}

static tn_status restore_in(restorer *r, const frame *f, const tn_cut *cut);

static tn_status restore_by(restorer *r, const frame *f, const tn_source_node *node) {
  tn_scope *s = r->s;
  if (r->steps++ >= s->context->options.max_nodes * 8 || f->depth > s->context->options.max_nesting)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "the restore op is past the limits (max_nodes, max_nesting)");
  if (tn_source_is(node, "Restore") || tn_source_is(node, "RestoreSlice"))
    return tn_fail(s, TN_UNSUPPORTED, "its checkpoint has the format from before TensorFlow 0.12; export it again");
  if ((tn_source_is(node, "AssignVariableOp") || tn_source_is(node, "Assign")) && node->input_count == 2)
    return restore_variable(r, f, node);
  const TnPb__AttrValue *function = TN_SOURCE_ATTR(node, "f", FUNC);
  if (!function) return TN_OK;
  tn_sheet *sheet = tn_source_function(s, &r->model->source, function->func->name);
  return sheet ? restore_in(r, &(frame){{s, &r->model->source, sheet}, f, node, f->depth + 1}, NULL) : tn_failure(s);
}

static tn_status restore_in(restorer *r, const frame *f, const tn_cut *cut) {
  tn_order order = {0};
  tn_status status = tn_walk(&f->reading, cut, &order);
  for (size_t i = 0; status == TN_OK && i < order.count; i++)
    status = restore_by(r, f, &f->reading.sheet->nodes[order.items[i]]);
  tn_free(r->s->context, order.items);
  return status;
}

tn_status tn_model_restore(tn_scope *s, tn_model *model, const char *restore_op, const char *folder) {
  frame top = {.reading = {s, &model->source, &model->source.graph}};
  tn_tap target = {.name = restore_op};
  target.node = tn_sheet_find_tensor(top.reading.sheet, restore_op + (*restore_op == '^'), &target.output);
  if (target.node == TN_NO_NODE) {
    tn_warn(s, "the restore op '%s' is not in the graph, so no variable is restored", restore_op);
    return TN_OK;
  }
  restorer r = {.s = s, .model = model, .folder = folder};
  tn_status status = restore_in(&r, &top, &(tn_cut){.targets = {&target, 1, 1}});
  if (status == TN_OK && r.checkpoint) status = tn_checkpoint_verify_rest(s, r.checkpoint);
  tn_checkpoint_close(r.checkpoint);
  return status;
}
