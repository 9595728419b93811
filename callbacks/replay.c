/* Replay: a callback that answers host calls from a recording. */
#include "executor/base/sized.h"
#include "formats/recording/json.h"
#include "formats/recording/served.h"
#include <inttypes.h>
#include <tenon/host.h>
#include <tenon/model.h>

enum { NODES_ALL_CHECKED = 512 };

/* TensorFlow rounds otherwise. */
static const double served_tolerance = 1e-4;

typedef struct replayer {
  tn_reader reader; /* retains its recording */
  tn_replay_options options;
  tn_pairing nodes; /* all that the recorder wanted */
  tn_pairing calls; /* by node, unnamed ones by host: their numbers in `recorded` */
  tn_recorded_calls recorded;
  bool is_served;
  TN_VECTOR(tn_tensor *) outputs;
} replayer;

static const char *path_of(const replayer *r) { return r->reader.recording->info.path; }

static bool replayer_wants(const char *op_type, const char *name, void *user) {
  const replayer *r = user;
  return strcmp(op_type, "HostCall") == 0 || (*name && tn_pairing_find(&r->nodes, op_type, name, 0));
}

static const char *vectors_name(tn_vectors vectors) {
  if (vectors == TN_VECTORS_NEON) return "NEON";
  if (vectors == TN_VECTORS_AVX512) return "AVX-512";
  return vectors == TN_VECTORS_AVX2 ? "AVX2" : "portable";
}

static tn_status refuse_elements(tn_scope *s, const replayer *r, size_t input, const tn_tensor *given,
                                 const tn_tensor *recorded, tn_mismatch mismatch) {
  tn_text text = {.context = s->context};
  tn_text_printf(&text, "input %zu has ", input);
  tn_json_element(&text, given, mismatch.first, true);
  tn_text_printf(&text, " at element ");
  tn_json_place(&text, given->shape, mismatch.first);
  tn_text_printf(&text, ", where the recording has ");
  tn_json_element(&text, recorded, mismatch.first, true);
  tn_text_printf(&text, " (%zu of %zu differ)", mismatch.count, given->count);
  if (tn_tensors_compare(given, recorded, 1e-3).count == 0)
    tn_text_printf(&text,
                   "; by at most %.3g, as rounding can on another CPU or with other options (recorded with %s vectors, "
                   "running with %s), which a tolerance for the replay allows",
                   mismatch.error, vectors_name(r->reader.recording->info.vectors),
                   vectors_name(s->context->options.vectors));
  tn_status status = tn_text_status(s, &text);
  if (status == TN_OK) status = tn_fail(s, TN_CHECK_FAILED, "%s", tn_text_string(&text));
  tn_text_free(&text);
  return status;
}

static tn_status check_inputs(tn_scope *s, const replayer *r, tn_list inputs, tn_list recorded) {
  if (inputs.count != recorded.count)
    return tn_fail(s, TN_CHECK_FAILED, "it has %zu inputs, where the recording has %zu", inputs.count, recorded.count);
  for (size_t i = 0; i < inputs.count; i++) {
    const tn_tensor *given = inputs.items[i], *value = recorded.items[i];
    if (!value) continue;
    if (given->dtype != value->dtype || !tn_shape_equal(given->shape, value->shape))
      return tn_fail(s, TN_CHECK_FAILED, "input %zu is %s %s, where the recording has %s %s", i,
                     tn_dtype_name(given->dtype), TN_SHAPE_TEXT(given->shape), tn_dtype_name(value->dtype),
                     TN_SHAPE_TEXT(value->shape));
    if (tn_dtype_in(given->dtype, TN_OPAQUES)) continue;
    TN_TRY(tn_require_recorded(s, r->reader.recording, "input", i, value));
    tn_mismatch mismatch = tn_tensors_compare(given, value, r->options.tolerance);
    if (mismatch.count) return refuse_elements(s, r, i, given, value, mismatch);
  }
  return TN_OK;
}

static const tn_class stub_class = {.name = "replayed handle"};

/* A recording holds nothing of a handle but its type and shape. Only other replayed calls can be given this one. */
static tn_tensor *stub_for(tn_scope *s, const tn_tensor *value) {
  tn_tensor *stub = tn_scope_adopt(s, tn_tensor_new(s, value->dtype, value->shape));
  tn_object *nothing = stub ? tn_object_new(s, &stub_class, sizeof *nothing) : NULL;
  if (!nothing) return NULL;
  for (size_t i = 0; i < stub->count; i++) ((tn_object **)stub->data)[i] = nothing;
  tn_status status = tn_tensor_seal(s, stub);
  tn_release(nothing);
  return status == TN_OK ? stub : NULL;
}

static tn_status supply_outputs(tn_scope *s, replayer *r, const tn_event *event, tn_list recorded) {
  TN_TRY(TN_MAKE_ROOM(s, &r->outputs, recorded.count));
  for (size_t i = 0; i < recorded.count; i++) {
    tn_tensor *value = recorded.items[i];
    TN_TRY(tn_require_recorded(s, r->reader.recording, "output", i, value));
    r->outputs.items[i] = tn_dtype_in(value->dtype, TN_OPAQUES) ? stub_for(s, value) : value;
    if (!r->outputs.items[i]) return tn_failure(s);
  }
  return tn_event_set_outputs(event, (tn_list){recorded.count, r->outputs.items});
}

static const char *early_end_of(const tn_recording_info *info) {
  if (info->is_cut) return ", and was cut short";
  return info->is_full ? ", and stopped at its size limit" : "";
}

static tn_status answer(tn_scope *s, replayer *r, const tn_event *event, const tn_series *calls) {
  size_t recorded = calls ? calls->positions.count : 0;
  if (!calls || calls->taken >= recorded) {
    const tn_recording_info *info = &r->reader.recording->info;
    return tn_fail(s, TN_CHECK_FAILED, "the recording has %zu such call%s%s", recorded, recorded == 1 ? "" : "s",
                   early_end_of(info));
  }
  const tn_recorded_call *call = &r->recorded.all.items[calls->positions.items[calls->taken]];
  tn_list inputs, outputs;
  const tn_recorded_op *op = tn_call_load(s, &r->reader, call, &inputs, &outputs);
  if (!op) return tn_failure(s);
  if (call->has_inputs) TN_TRY(check_inputs(s, r, tn_event_inputs(event), inputs));
  if (op->status != TN_OK && op->output_count == 0)
    return tn_fail(s, TN_HOST_FAILED, "it failed when it was recorded: %s", op->error);
  return supply_outputs(s, r, event, outputs);
}

static tn_status on_before(const tn_event *event, void *user) {
  replayer *r = user;
  const char *name = tn_event_name(event), *host = tn_recorded_text(tn_event_attrs(event), "_host_name");
  if (!host && (r->is_served || !(*name && tn_pairing_find(&r->calls, "", name, 0)))) return TN_OK;
  tn_scope *s = tn_event_scope(event);
  if (!s) return TN_OUT_OF_MEMORY;
  tn_series *calls = tn_pairing_find(&r->calls, host ? host : "", name, 0);
  if (answer(s, r, event, calls) != TN_OK)
    return tn_fail_within(s, "call %zu of '%s' does not replay from '%s'", calls ? calls->taken + 1 : 1,
                          *name ? name : host, path_of(r));
  calls->taken++;
  return TN_OK;
}

/* Loading and planning make nodes of these types, under names that a model may lack or give to another type. */
static bool may_be_planned(const char *op_type) {
  static const char *const types[] = {"Const", "Placeholder", "Identity",      "IdentityN",
                                      "NoOp",  "EnsureShape", "ReadVariableOp"};
  for (size_t i = 0; i < TN_COUNT_OF(types); i++)
    if (strcmp(op_type, types[i]) == 0) return true;
  return false;
}

/* An ONNX node becomes several, whose names start with its own. */
static tn_status is_part_of_node(tn_scope *s, tn_model *model, const char *name, bool *is_part) {
  const tn_model_info *info = tn_model_describe(s, model);
  if (!info) return tn_failure(s);
  if (strcmp(info->format, "ONNX") != 0) return TN_OK;
  char *whole = tn_duplicate(s, name);
  if (!whole) return tn_failure(s);
  tn_status status = TN_OK;
  for (char *slash; !status && !*is_part && (slash = strrchr(whole, '/'));) {
    *slash = 0;
    *is_part = tn_model_node_type(s, model, whole);
    if (!*is_part && tn_error_code(s) != TN_NOT_FOUND) status = tn_failure(s);
  }
  tn_free(s->context, whole);
  return status;
}

static tn_status check_node(tn_scope *s, const replayer *r, tn_model *model, const tn_node_record *node) {
  const char *op_type = tn_model_node_type(s, model, node->name);
  if (!op_type && tn_error_code(s) != TN_NOT_FOUND) return tn_failure(s);
  /* A fused step has its last node's name, and a type of its own. */
  bool is_as_planned = r->reader.recording->info.flags & TN_CALLBACK_AS_PLANNED;
  if (op_type && (is_as_planned || strcmp(op_type, node->op_type) == 0)) return TN_OK;
  bool is_part = false;
  if (!op_type && (is_as_planned || strchr(node->op_type, '/')))
    TN_TRY(is_part_of_node(s, model, node->name, &is_part));
  if (is_part) return TN_OK;
  return tn_fail(s, TN_INVALID_ARGUMENT, "the recording '%s' is of another model: it has the %s node '%s', which %s%s",
                 path_of(r), node->op_type, node->name, op_type ? "in this model is of type " : "this model lacks",
                 op_type ? op_type : "");
}

/* Looking a node up inside a function takes a walk through that function, so only a sample of many nodes is checked. */
static tn_status fit_node(tn_scope *s, const replayer *r, tn_model *model, const tn_node_record *node) {
  const char *prototype = tn_recorded_text(node->attrs, "_prototype");
  size_t count = r->nodes.series.count;
  bool is_sampled = count <= NODES_ALL_CHECKED || count % (count / NODES_ALL_CHECKED * 8) == 0;
  if (prototype || (is_sampled && !may_be_planned(node->op_type))) TN_TRY(check_node(s, r, model, node));
  if (prototype && tn_model_bind(s, model, node->name, tn_host_declare(s, prototype)) != TN_OK)
    return tn_fail_within(s, "binding '%s' from the recording '%s'", node->name, path_of(r));
  return TN_OK;
}

static tn_status read_nodes(tn_scope *s, replayer *r, tn_model *model) {
  for (tn_node_record node;;) {
    TN_TRY(tn_reader_next_node(s, &r->reader, &node));
    if (!node.position) return TN_OK;
    if (node.graph_name && tn_pairing_find(&r->recorded.called_back, "", "", node.graph_id)) continue;
    if (!*node.name || tn_pairing_find(&r->nodes, "", node.name, 0)) continue;
    if (!tn_pairing_add(s, &r->nodes, "", node.name, 0)) return tn_failure(s);
    if (model && node.graph_name) TN_TRY(fit_node(s, r, model, &node));
  }
}

/* A stream does not tell what Tenon will need a binding for. */
static bool is_replayed(const tn_scope *s, const replayer *r, const tn_recorded_op *op) {
  if (op->call < r->options.first_call || (r->options.one_thread && op->thread != r->options.thread)) return false;
  if (!r->is_served) return tn_recorded_text(op->attrs, "_host_name");
  return tn_is_host_type(op->op_type) || (!tn_is_steering(op->op_type) && !tn_op_find(s->context, op->op_type));
}

static tn_status read_calls(tn_scope *s, replayer *r, tn_text *served_name) {
  for (const tn_recorded_op *op;;) {
    TN_TRY(tn_reader_next(s, &r->reader, &op));
    if (!op) return TN_OK;
    size_t number = r->recorded.all.count;
    TN_TRY(tn_calls_add(s, &r->recorded, &r->reader, r->is_served, is_replayed(s, r, op)));
    if (r->recorded.all.count == number) continue;
    const char *name = r->is_served ? tn_served_name(s, served_name, op->name) : op->name;
    if (!name || (r->is_served && !tn_pairing_add(s, &r->nodes, op->op_type, name, 0))) return tn_failure(s);
    const char *host = r->is_served ? "" : tn_recorded_text(op->attrs, "_host_name");
    tn_series *calls = tn_pairing_add(s, &r->calls, host, name, 0);
    TN_TRY(calls ? TN_PUSH(s, &calls->positions, number) : tn_failure(s));
  }
}

/* A replayed call makes no callback, so the calls that ran inside one do not come. */
static void drop_called_back(replayer *r) {
  for (size_t i = 0; i < r->calls.series.count; i++) {
    tn_series *calls = r->calls.series.items[i];
    size_t kept = 0;
    for (size_t k = 0; k < calls->positions.count; k++)
      if (!r->recorded.all.items[calls->positions.items[k]].is_called_back)
        calls->positions.items[kept++] = calls->positions.items[k];
    calls->positions.count = kept;
  }
}

/* TensorFlow has rewritten the other nodes, and one server may have heard several models. */
static tn_status fit_served(tn_scope *s, const replayer *r, tn_model *model) {
  const tn_series *lacking = NULL;
  for (size_t i = 0; i < r->nodes.series.count; i++) {
    const tn_series *node = r->nodes.series.items[i];
    if (!tn_is_host_type(node->op_type)) continue;
    if (tn_model_node_type(s, model, node->name)) return TN_OK;
    if (tn_error_code(s) != TN_NOT_FOUND) return tn_failure(s);
    lacking = node;
  }
  return lacking ? check_node(s, r, model, &(tn_node_record){.op_type = lacking->op_type, .name = lacking->name})
                 : TN_OK;
}

static tn_status prepare(tn_scope *s, replayer *r, tn_model *model, const tn_replay_options *options) {
  if (options) TN_TRY(TN_STRUCT_READ(s, tn_replay_options, &r->options, options));
  TN_TRY(tn_require_tolerance(s, r->options.tolerance));
  if (r->reader.recording->info.level != TN_RECORD_VALUES)
    return tn_fail(s, TN_FAILED_PRECONDITION, "the recording '%s' holds no values, so it cannot be replayed",
                   path_of(r));
  TN_TRY(tn_recording_is_served(s, r->reader.recording, &r->is_served));
  if (r->is_served && r->options.tolerance == 0) r->options.tolerance = served_tolerance;
  tn_text name = {.context = s->context};
  tn_status status = read_calls(s, r, &name);
  tn_text_free(&name);
  TN_TRY(status);
  if (r->is_served) return model ? fit_served(s, r, model) : TN_OK;
  drop_called_back(r);
  tn_reader_free(&r->reader);
  return read_nodes(s, r, model);
}

static void free_replayer(void *user) {
  replayer *r = user;
  const tn_recording *recording = r->reader.recording;
  const tn_context *context = recording->object.context;
  tn_reader_free(&r->reader);
  tn_pairing_free(context, &r->nodes);
  tn_pairing_free(context, &r->calls);
  tn_calls_free(context, &r->recorded);
  tn_free(context, r->outputs.items);
  tn_free(context, r);
  tn_release(recording);
}

tn_watcher *tn_replay_attach(tn_scope *s, const tn_recording *recording, tn_model *model,
                             const tn_replay_options *options) {
  if (!s || !recording) {
    tn_fail_null(s, "recording");
    return NULL;
  }
  replayer *r = tn_allocate_zeroed(s, 1, sizeof *r);
  if (!r) return NULL;
  r->reader.recording = tn_retain(recording);
  if (prepare(s, r, model, options) != TN_OK) {
    free_replayer(r);
    return NULL;
  }
  tn_callback callback = TN_CALLBACK_INIT;
  callback.flags = recording->info.flags & (TN_CALLBACK_AS_PLANNED | TN_CALLBACK_OPEN_ENGINES);
  callback.wants = replayer_wants;
  callback.before = on_before;
  callback.user = r;
  callback.destroy = free_replayer;
  return tn_callback_add(s, &callback);
}
