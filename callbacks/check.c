/* Checking a port: giving functions the inputs of recorded calls, and comparing what they give. */
#include "formats/model/model.h"
#include "formats/recording/served.h"
#include <inttypes.h>
#include <math.h>
#include <tenon/tenon.h>

/* What a function gave where the recording has a handle. */
typedef struct made_object {
  uint64_t op, output;
  tn_tensor *tensor;
} made_object;

typedef struct checker {
  tn_reader reader;
  bool is_served;
  double tolerance;
  size_t count;
  tn_checked_host *hosts;
  tn_binding *bindings; /* one for each host */
  tn_recorded_calls calls;
  tn_pairing nodes; /* `taken` counts each one's calls */
  TN_VECTOR(made_object) objects;
  tn_text name;
} checker;

static tn_string string_attr(tn_attrs attrs, const char *name) {
  const char *text = tn_recorded_text(attrs, name);
  return text ? (tn_string){strlen(text), text} : (tn_string){0, ""};
}

static tn_status describe(tn_scope *s, checker *c, const char *op_type, const char *name, tn_attrs attrs,
                          tn_bindable *node) {
  *node = (tn_bindable){.path = c->is_served ? tn_served_name(s, &c->name, name) : name,
                        .op_type = op_type,
                        .token = string_attr(attrs, "token"),
                        .host_name = string_attr(attrs, "_host_name")};
  node->is_host = node->host_name.length || tn_is_host_type(op_type);
  node->is_py_func = tn_is_host_type(op_type) && strcmp(op_type, "HostCall") != 0;
  return node->path ? TN_OK : tn_failure(s);
}

/* Stores whether one binding matches any node, and lists the first host nodes. */
static tn_status find_match(tn_scope *s, checker *c, tn_binding binding, tn_text *hosts, bool *matches) {
  enum { MOST_LISTED = 200 };
  binding.older = NULL;
  hosts->length = 0;
  tn_reader_free(&c->reader);
  for (*matches = false; !*matches;) {
    tn_node_record record;
    tn_bindable node;
    TN_TRY(tn_reader_next_node(s, &c->reader, &record));
    if (!record.position) break;
    TN_TRY(describe(s, c, record.op_type, record.name, record.attrs, &node));
    *matches = tn_binding_matching(&binding, &node);
    const char *name = *node.path ? node.path : node.host_name.bytes;
    if (node.is_host && hosts->length < MOST_LISTED && !(hosts->length && strstr(tn_text_string(hosts), name)))
      tn_text_printf(hosts, "%s'%s'", hosts->length ? ", " : "; its host nodes include ", name);
  }
  return tn_text_status(s, hosts);
}

static tn_status bind(tn_scope *s, checker *c, size_t number) {
  tn_checked_host *given = &c->hosts[number];
  if (!given->target || !given->host) return tn_fail_null(s, given->target ? "the host" : "the target");
  if (!*given->target) return tn_fail(s, TN_INVALID_ARGUMENT, "the binding's target is empty");
  *given = (tn_checked_host){given->target, given->host, 0, 0};
  tn_binding *binding = &c->bindings[number];
  *binding = (tn_binding){given->target, given->host, number ? binding - 1 : NULL, false};
  tn_text hosts = {.context = s->context};
  bool matches;
  tn_status status = find_match(s, c, *binding, &hosts, &matches);
  binding->is_ending = !matches;
  if (status == TN_OK && !matches) status = find_match(s, c, *binding, &hosts, &matches);
  if (status == TN_OK && !matches)
    status = tn_fail(s, TN_NOT_FOUND, "the binding for '%s' matches no node, token or op type in the recording '%s'%s",
                     given->target, c->reader.recording->info.path, hosts.length ? tn_text_string(&hosts) : "");
  tn_text_free(&hosts);
  return status;
}

static tn_status list_calls(tn_scope *s, checker *c) {
  tn_reader_free(&c->reader);
  for (const tn_recorded_op *op;;) {
    TN_TRY(tn_reader_next(s, &c->reader, &op));
    if (!op) return TN_OK;
    tn_bindable node;
    TN_TRY(describe(s, c, op->op_type, op->name, op->attrs, &node));
    bool is_wanted = node.is_host || tn_binding_matching(&c->bindings[c->count - 1], &node);
    TN_TRY(tn_calls_add(s, &c->calls, &c->reader, c->is_served, is_wanted));
  }
}

/* A handle that has come through other ops is known only while there is no other. */
static tn_tensor *object_for(const checker *c, const tn_recorded_value *value) {
  for (size_t i = c->objects.count; value->maker_name && i-- > 0;)
    if (c->objects.items[i].op == value->maker && c->objects.items[i].output == value->maker_output)
      return c->objects.items[i].tensor;
  return c->objects.count == 1 ? c->objects.items[0].tensor : NULL;
}

static tn_status take_inputs(tn_scope *s, const checker *c, tn_list recorded, tn_tensor **inputs) {
  for (size_t i = 0; i < recorded.count; i++) {
    TN_TRY(tn_require_recorded(s, c->reader.recording, "input", i, recorded.items[i]));
    inputs[i] = recorded.items[i];
    if (!tn_dtype_in(inputs[i]->dtype, TN_OPAQUES)) continue;
    inputs[i] = c->is_served ? NULL : object_for(c, c->reader.op.inputs[i]);
    if (!inputs[i]) return tn_fail(s, TN_FAILED_PRECONDITION, "input %zu is a handle that no bound call has made", i);
  }
  return TN_OK;
}

/* Of a tensor, a recording has only the spec. A kernel is told the types that it is to give. */
static tn_status take_attrs(tn_scope *s, tn_arena *memory, tn_attrs recorded, tn_list outputs, tn_attrs *attrs) {
  tn_attr *items = tn_arena_allocate(s, memory, recorded.count + 1, sizeof *items);
  tn_dtype *types = tn_arena_allocate(s, memory, outputs.count, sizeof *types);
  if (!items || !types) return tn_failure(s);
  size_t count = 0;
  for (size_t i = 0; i < recorded.count; i++)
    if (recorded.items[i].kind != TN_ATTR_TENSOR && recorded.items[i].name[0] != '_')
      items[count++] = recorded.items[i];
  for (size_t i = 0; i < outputs.count; i++) types[i] = outputs.items[i] ? outputs.items[i]->dtype : TN_FLOAT32;
  if (!tn_attrs_find(recorded, "Tout")) items[count++] = tn_attr_list("Tout", TN_ATTR_TYPE, outputs.count, types);
  *attrs = (tn_attrs){count, items};
  return TN_OK;
}

static tn_status compare_output(tn_scope *s, checker *c, tn_checked_host *host, size_t number, tn_tensor *got,
                                const tn_tensor *recorded) {
  if (!recorded) return TN_OK;
  TN_TRY(tn_require_recorded(s, c->reader.recording, "output", number, recorded));
  /* As for a bound node, floats are rounded to the declared type. */
  if (got->dtype != recorded->dtype && tn_dtype_in(got->dtype, TN_FLOATS | TN_COMPLEXES) &&
      tn_dtype_in(recorded->dtype, tn_dtype_in(got->dtype, TN_FLOATS) ? TN_FLOATS : TN_COMPLEXES))
    got = tn_cast(s, got, recorded->dtype);
  if (!got) return tn_failure(s);
  if (got->dtype != recorded->dtype)
    return tn_fail(s, TN_CHECK_FAILED, "output %zu is %s, where the recording has %s", number,
                   tn_dtype_name(got->dtype), tn_dtype_name(recorded->dtype));
  if (tn_dtype_in(got->dtype, TN_OPAQUES)) {
    TN_TRY(TN_PUSH(s, &c->objects, (made_object){c->reader.op.index, number, got}));
    tn_retain(got);
    return TN_OK;
  }
  const tn_difference *difference = tn_tensor_compare(s, got, recorded, c->tolerance);
  if (!difference) return tn_failure(s);
  if (difference->count)
    return tn_fail(s, TN_CHECK_FAILED, "output %zu differs from the recording: %s", number, difference->message);
  host->error = fmax(host->error, difference->error);
  return TN_OK;
}

static tn_status try_call(tn_scope *s, checker *c, tn_checked_host *host, tn_list inputs, tn_list outputs) {
  const tn_recorded_op *op = &c->reader.op;
  bool had_failed = op->status != TN_OK && !outputs.count;
  size_t count = tn_host_is_kernel(host->host) ? outputs.count : tn_host_outputs(host->host).count;
  if (!had_failed && (c->is_served ? count < outputs.count : count != outputs.count))
    return tn_fail(s, TN_CHECK_FAILED, "it gives %zu outputs, where the recording has %zu", count, outputs.count);
  tn_arena *memory = tn_result_memory(s);
  tn_tensor **given = memory ? tn_arena_allocate(s, memory, inputs.count + outputs.count, sizeof *given) : NULL;
  if (!given) return tn_failure(s);
  tn_tensor **got = given + inputs.count;
  tn_attrs attrs = {0};
  TN_TRY(take_inputs(s, c, inputs, given));
  TN_TRY(take_attrs(s, memory, op->attrs, outputs, &attrs));
  tn_status status = tn_host_call(s, host->host, (tn_list){inputs.count, given}, attrs, outputs.count, got);
  /* A call that failed then has nothing to be compared with, and is made for its effects. */
  if (!had_failed || status == TN_OUT_OF_MEMORY) TN_TRY(status);
  for (size_t i = 0; i < outputs.count; i++) TN_TRY(compare_output(s, c, host, i, got[i], outputs.items[i]));
  host->calls++;
  return TN_OK;
}

static tn_status check_call(tn_scope *s, checker *c, const tn_recorded_call *call) {
  tn_list inputs, outputs;
  const tn_recorded_op *op = tn_call_load(s, &c->reader, call, &inputs, &outputs);
  if (!op) return tn_failure(s);
  tn_bindable node;
  TN_TRY(describe(s, c, op->op_type, op->name, op->attrs, &node));
  const char *name = *node.path ? node.path : node.host_name.bytes;
  tn_series *series = tn_pairing_add(s, &c->nodes, op->op_type, name, 0);
  if (!series) return tn_failure(s);
  series->taken++;
  const tn_binding *binding = tn_binding_matching(&c->bindings[c->count - 1], &node);
  if (!binding && series->taken == 1 && !call->is_called_back)
    tn_warn(s, "'%s' has no binding, so its calls are not checked", name);
  if (!binding) return TN_OK;
  if (!call->has_inputs)
    return tn_fail(
        s, TN_FAILED_PRECONDITION,
        "the recording '%s' does not tell the inputs of '%s': it was served by release 0.1, or without the graph",
        c->reader.recording->info.path, name);
  if (try_call(s, c, &c->hosts[binding - c->bindings], inputs, outputs) == TN_OK) return TN_OK;
  return tn_fail_within(s, "call %zu of '%s' (op %" PRIu64 "), given to %s", series->taken, name, op->index,
                        tn_host_name(binding->host));
}

static tn_status check_all(tn_scope *s, checker *c) {
  TN_TRY(tn_recording_is_served(s, c->reader.recording, &c->is_served));
  for (size_t i = 0; i < c->count; i++) TN_TRY(bind(s, c, i));
  TN_TRY(list_calls(s, c));
  for (size_t i = 0; i < c->calls.all.count; i++) {
    TN_TRY(tn_reader_poll(s));
    tn_scope *child = tn_scope_enter(s);
    if (!child) return tn_failure(s);
    tn_status status = check_call(child, c, &c->calls.all.items[i]);
    tn_scope_leave(child);
    TN_TRY(status);
  }
  return TN_OK;
}

tn_status tn_recording_check(tn_scope *s, const tn_recording *recording, size_t count, tn_checked_host *hosts,
                             double tolerance) {
  if (!s || !recording || (count && !hosts)) return tn_fail_null(s, recording ? "the list of hosts" : "recording");
  TN_TRY(tn_require_tolerance(s, tolerance));
  if (!count) return tn_fail(s, TN_INVALID_ARGUMENT, "there is no function to check");
  if (recording->info.level != TN_RECORD_VALUES)
    return tn_fail(s, TN_FAILED_PRECONDITION,
                   "the recording '%s' holds no values, so nothing can be checked against it", recording->info.path);
  checker c = {.reader.recording = recording,
               .tolerance = tolerance,
               .count = count,
               .hosts = hosts,
               .name.context = s->context};
  c.bindings = tn_allocate(s, count, sizeof *c.bindings);
  tn_status status = c.bindings ? check_all(s, &c) : tn_failure(s);
  for (size_t i = 0; i < c.objects.count; i++) tn_release(c.objects.items[i].tensor);
  tn_free(s->context, c.objects.items);
  tn_free(s->context, c.bindings);
  tn_reader_free(&c.reader);
  tn_calls_free(s->context, &c.calls);
  tn_pairing_free(s->context, &c.nodes);
  tn_text_free(&c.name);
  return status;
}
