/* Restoring variables. The restore op is read, not run: it tells which entry of the checkpoint each variable takes. */
#include "executor/tensor/variable.h"
#include "formats/model/tables.h"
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

static bool is_restore(origin made) {
  return made.node && tn_source_is(made.node, "RestoreV2") && made.node->input_count == 3;
}

/* The same as trace_back, and on through the Reshape that a saver may put behind each entry. */
static origin trace_entry(restorer *r, const frame *f, const tn_link *link, origin *shape) {
  origin made = trace_back(r, f, link);
  *shape = (origin){0};
  if (!made.node || !tn_source_is(made.node, "Reshape") || made.node->input_count != 2) return made;
  *shape = trace_back(r, made.frame, &made.node->links[1]);
  return shape->node && tn_source_is(shape->node, "Const") ? trace_back(r, made.frame, &made.node->links[0]) : made;
}

/* Warns if an entry goes by that link to a node, since that will never be run. */
static tn_status warn_of_entry(restorer *r, const frame *f, const tn_link *link, const tn_source_node *node) {
  origin shape, restore = trace_entry(r, f, link, &shape);
  if (!is_restore(restore)) return TN_OK;
  tn_string key = {0};
  TN_TRY(listed_string(r, restore, 1, &key));
  tn_warn(r->s, "the checkpoint's entry '%s' is not restored: Tenon cannot follow it through node '%s' (%s)", key.bytes,
          node->name, node->op_type);
  return TN_OK;
}

static tn_status warn_of_entries(restorer *r, const frame *f, const tn_source_node *node) {
  for (uint32_t i = 0; i < node->input_count; i++) TN_TRY(warn_of_entry(r, f, &node->links[i], node));
  return TN_OK;
}

static tn_status store_reshaped(restorer *r, tn_variable *variable, const tn_tensor *value, tn_source_node *shape) {
  const tn_tensor *sizes = tn_source_constant(r->s, &r->model->source, shape);
  if (!sizes) return tn_failure(r->s);
  if (!tn_dtype_in(sizes->dtype, TN_SIGNED) || sizes->count > TN_MAX_RANK)
    return tn_fail(r->s, TN_DATA_LOSS, "node '%s' is not a shape", shape->name);
  int64_t dims[TN_MAX_RANK];
  for (size_t i = 0; i < sizes->count; i++) dims[i] = tn_tensor_integer(sizes, i);
  tn_tensor *view = tn_tensor_view(r->s, value, 0, (tn_shape){(int)sizes->count, dims});
  if (!view) return tn_failure(r->s);
  tn_status status = view->count == value->count
                         ? tn_variable_store(r->s, variable, view)
                         : tn_fail(r->s, TN_DATA_LOSS, "its entry of shape %s cannot take the shape %s",
                                   TN_SHAPE_TEXT(value->shape), TN_SHAPE_TEXT(view->shape));
  tn_release(view);
  return status;
}

static tn_status restore_variable(restorer *r, const frame *f, const tn_source_node *assign) {
  origin shape, variable = trace_back(r, f, &assign->links[0]), restore = trace_entry(r, f, &assign->links[1], &shape);
  if (!variable.node || tn_source_kind(r->s->context, &r->model->source, variable.node, NULL) != TN_NODE_VARIABLE ||
      !is_restore(restore))
    return warn_of_entries(r, f, assign);
  const TnPb__AttrValue *type = TN_SOURCE_ATTR(variable.node, "dtype", TYPE);
  tn_dtype dtype = type ? tn_dtype_from_proto((int)type->type) : TN_NO_DTYPE;
  if (!tn_dtype_in(dtype, TN_PLAIN | TN_DTYPE_BIT(TN_STRING))) return warn_of_entries(r, f, assign);

  tn_string key = {0}, slice = {0};
  TN_TRY(listed_string(r, restore, 1, &key));
  TN_TRY(listed_string(r, restore, 2, &slice));
  const tn_tensor *handle = tn_model_variable_of(r->s, r->model, variable.frame->reading.sheet, variable.node);
  if (!handle) return tn_failure(r->s);
  if (!r->checkpoint) TN_TRY(open_checkpoint(r));
  tn_tensor *value = tn_checkpoint_read(r->s, r->checkpoint, key, slice.bytes);
  tn_status status = value ? TN_OK : tn_failure(r->s);
  if (value)
    status = shape.node ? store_reshaped(r, tn_variable_of(handle), value, shape.node)
                        : tn_variable_store(r->s, tn_variable_of(handle), value);
  tn_release(value);
  return status == TN_OK ? TN_OK : tn_fail_within(r->s, "variable '%s'", variable.node->name);
}

/* The same as trace_back, and on into the functions that make the resources of a model that was loaded and saved again.
 * Their frames are in `arena`. */
static tn_status trace_resource(restorer *r, tn_arena *arena, const frame *f, const tn_link *link, origin *made) {
  for (*made = trace_back(r, f, link); made->node;) {
    const TnPb__AttrValue *function = TN_SOURCE_ATTR(made->node, "f", FUNC);
    if (!function || made->frame->depth > r->s->context->options.max_nesting) break;
    tn_sheet *sheet = tn_source_function(r->s, &r->model->source, function->func->name);
    frame *inner = sheet ? tn_arena_allocate(r->s, arena, 1, sizeof *inner) : NULL;
    if (!inner) return tn_failure(r->s);
    if (made->output >= sheet->signature->n_output_arg) break;
    *inner = (frame){{r->s, &r->model->source, sheet}, made->frame, made->node, made->frame->depth + 1};
    *made = trace_back(r, inner, &sheet->results[made->output]);
  }
  return TN_OK;
}

/* A dense table must know which of the stored keys mark free buckets. */
static tn_status reserve_keys(restorer *r, origin made, tn_lookup *table) {
  tn_tensor *keys[2];
  size_t count = TN_MIN(made.node->input_count, TN_COUNT_OF(keys));
  for (size_t i = 0; i < count; i++) {
    origin key = trace_back(r, made.frame, &made.node->links[i]);
    if (!key.node || !tn_source_is(key.node, "Const"))
      return tn_fail(r->s, TN_UNSUPPORTED, "its empty_key or deleted_key is not constant");
    if (!(keys[i] = tn_source_constant(r->s, &r->model->source, key.node))) return tn_failure(r->s);
  }
  return count && tn_lookup_spec_of(table)->style == TN_LOOKUP_DENSE
             ? tn_lookup_reserve(r->s, table, (tn_list){count, keys})
             : TN_OK;
}

static tn_status restore_table(restorer *r, tn_arena *arena, const frame *f, const tn_source_node *import) {
  origin made, parts[] = {trace_back(r, f, &import->links[1]), trace_back(r, f, &import->links[2])};
  tn_tensor *handle = NULL, *entries[TN_COUNT_OF(parts)];
  TN_TRY(trace_resource(r, arena, f, &import->links[0], &made));
  if (made.node) TN_TRY(tn_model_table_of(&made.frame->reading, r->model, made.node, &handle));
  if (!handle || !is_restore(parts[0]) || !is_restore(parts[1])) return warn_of_entries(r, f, import);
  if (!r->checkpoint) TN_TRY(open_checkpoint(r));
  for (size_t i = 0; i < TN_COUNT_OF(parts); i++) {
    tn_string key = {0};
    TN_TRY(listed_string(r, parts[i], 1, &key));
    entries[i] = tn_arena_adopt(r->s, arena, tn_checkpoint_read(r->s, r->checkpoint, key, ""));
    if (entries[i] && tn_mapping_of(entries[i]))
      entries[i] = tn_arena_adopt(r->s, arena, tn_mapped_copy(r->s, entries[i]));
    if (!entries[i]) return tn_failure(r->s);
  }
  tn_lookup *table = tn_lookup_of(r->s, handle);
  if (reserve_keys(r, made, table) == TN_OK && tn_lookup_import(r->s, table, entries[0], entries[1]) == TN_OK)
    return TN_OK;
  return tn_fail_within(r->s, "table '%s'", made.node->name);
}

/* Whether trace_entry passes through the node. */
static bool is_followed(restorer *r, const frame *f, const tn_source_node *node) {
  origin shape;
  uint32_t number = (uint32_t)(node - f->reading.sheet->nodes);
  return trace_entry(r, f, &(tn_link){.node = number}, &shape).node != node;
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
  if ((tn_source_is(node, "LookupTableImportV2") || tn_source_is(node, "LookupTableImport")) &&
      node->input_count == 3) {
    tn_arena arena = {0};
    tn_status status = restore_table(r, &arena, f, node);
    tn_arena_free(s->context, &arena);
    return status;
  }
  const TnPb__AttrValue *function = TN_SOURCE_ATTR(node, "f", FUNC);
  if (!function) return is_followed(r, f, node) ? TN_OK : warn_of_entries(r, f, node);
  tn_sheet *sheet = tn_source_function(s, &r->model->source, function->func->name);
  return sheet ? restore_in(r, &(frame){{s, &r->model->source, sheet}, f, node, f->depth + 1}, NULL) : tn_failure(s);
}

static tn_status restore_in(restorer *r, const frame *f, const tn_cut *cut) {
  tn_order order = {0};
  tn_status status = tn_walk(&f->reading, cut, &order);
  for (size_t i = 0; status == TN_OK && i < order.count; i++)
    status = restore_by(r, f, &f->reading.sheet->nodes[order.items[i]]);
  for (size_t i = 0; status == TN_OK && i < f->reading.sheet->result_count; i++) {
    const tn_link *result = &f->reading.sheet->results[i];
    if (!result->is_control) status = warn_of_entry(r, f, result, f->call);
  }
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
