/* Short cuts: compiled calls for the commonest signatures, and a kernel for a single call of plain arguments. */
#include "ops/host/call.h"
#include <string.h>

/* Signatures are spelled with one letter for each type; `p` is a closure. */
typedef float type_f;
typedef double type_d;
typedef int32_t type_i;
typedef uint32_t type_u;
typedef int64_t type_l;
typedef uint64_t type_w;
typedef void *type_p;
enum {
  CTYPE_f = TN_C_FLOAT,
  CTYPE_d = TN_C_DOUBLE,
  CTYPE_i = TN_C_INT32,
  CTYPE_u = TN_C_UINT32,
  CTYPE_l = TN_C_INT64,
  CTYPE_w = TN_C_UINT64,
  CTYPE_p = TN_C_POINTER
};

/* clang-format off */
#define SIGNATURES(X1, X2, X3)                                                                                         \
  X1(f, f) X1(d, d) X1(i, i) X1(l, l) X1(u, u) X1(w, w) X1(i, d) X1(i, f) X1(l, d) X1(i, p)                            \
  X2(f, f, f) X2(d, d, d) X2(i, i, i) X2(l, l, l) X2(d, d, i) X2(f, f, i) X2(d, i, d)                                  \
  X2(f, p, f) X2(f, f, p) X2(d, p, d) X2(d, d, p) X2(i, p, i)                                                          \
  X3(f, f, f, f) X3(d, d, d, d)
/* clang-format on */

#define IS_CLOSURE(letter) (CTYPE_##letter == CTYPE_p)
#define FROM_STREAM(letter, n) (*(const type_##letter *)(streams[n].data + i * streams[n].stride))
#define FROM_CALL(letter, input)                                                                                       \
  (*(const type_##letter *)(IS_CLOSURE(letter) ? &host->closures->user : call->inputs[input]->data))

#define DEFINE(name, r, count, types, from_streams, from_call)                                                         \
  TN_CALLS_BY_ABI static void loop_##name(tn_code code, const tn_host_stream *arguments, void *results, size_t n) {    \
    tn_host_stream streams[count];                                                                                     \
    memcpy(streams, arguments, sizeof streams);                                                                        \
    for (size_t i = 0; i < n; i++) ((type_##r *)results)[i] = ((type_##r(*) types)code)from_streams;                   \
  }                                                                                                                    \
  TN_CALLS_BY_ABI static tn_status once_##name(tn_call *call) {                                                        \
    const tn_host *host = call->params;                                                                                \
    type_##r *result = call->outputs[0]->data;                                                                         \
    *result = ((type_##r(*) types)host->code)from_call;                                                                \
    return TN_OK;                                                                                                      \
  }
#define DEFINE1(r, a) DEFINE(r##a, r, 1, (type_##a), (FROM_STREAM(a, 0)), (FROM_CALL(a, 0)))
#define DEFINE2(r, a, b)                                                                                               \
  DEFINE(r##a##b, r, 2, (type_##a, type_##b), (FROM_STREAM(a, 0), FROM_STREAM(b, 1)),                                  \
         (FROM_CALL(a, 0), FROM_CALL(b, !IS_CLOSURE(a))))
#define DEFINE3(r, a, b, c)                                                                                            \
  DEFINE(r##a##b##c, r, 3, (type_##a, type_##b, type_##c), (FROM_STREAM(a, 0), FROM_STREAM(b, 1), FROM_STREAM(c, 2)),  \
         (FROM_CALL(a, 0), FROM_CALL(b, 1), FROM_CALL(c, 2)))
SIGNATURES(DEFINE1, DEFINE2, DEFINE3)

#define CTYPE(letter) ((tn_ctype)CTYPE_##letter)
#define ROW1(r, a) {CTYPE(r), {CTYPE(a)}, loop_##r##a, once_##r##a},
#define ROW2(r, a, b) {CTYPE(r), {CTYPE(a), CTYPE(b)}, loop_##r##a##b, once_##r##a##b},
#define ROW3(r, a, b, c) {CTYPE(r), {CTYPE(a), CTYPE(b), CTYPE(c)}, loop_##r##a##b##c, once_##r##a##b##c},
static const tn_host_direct directs[] = {SIGNATURES(ROW1, ROW2, ROW3)};

static const tn_host_direct *find_direct(const tn_prototype *prototype) {
  const tn_param *result = prototype->result;
  if (prototype->is_variadic || prototype->is_varying || prototype->argument_count > TN_MOST_DIRECT_ARGUMENTS ||
      prototype->output_count != 1 || prototype->written_count != 1 || tn_prototype_is_linked(prototype) ||
      !result->is_output || result->form != TN_FORM_VALUE)
    return NULL;
  tn_ctype arguments[TN_MOST_DIRECT_ARGUMENTS] = {0};
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    if (param->is_unused && !param->maker) continue;
    if (param->passing != TN_PASS_ELEMENT && param->passing != TN_PASS_CONSTANT) return NULL;
    arguments[param->argument] = param->form == TN_FORM_VALUE ? param->type.ctype : TN_C_POINTER;
  }
  for (size_t i = 0; i < TN_COUNT_OF(directs); i++)
    if (directs[i].result == result->type.ctype && !memcmp(directs[i].arguments, arguments, sizeof arguments))
      return &directs[i];
  return NULL;
}

static bool has_only_numbers(const tn_host_port *ports, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (ports[i].field->ctype == TN_C_CHAR) return false;
  return true;
}

static bool is_regular(const tn_param *param) {
  if (param->is_cut || param->maker || param->form == TN_FORM_STRING || (tn_param_is_text(param) && param->rank))
    return false;
  bool is_rearranged = param->type.ctype == TN_C_STRUCT || param->is_colmajor || param->is_fixed;
  return param->passing != TN_PASS_STAGED || !param->rank || !is_rearranged;
}

void tn_host_set_closures(const tn_host *host, tn_param_size *sizes) {
  for (size_t i = 0, given = 0; given < host->prototype.closure_count; i++)
    if (host->prototype.params[i].is_closure) sizes[i].cell.pointer = host->closures[given++].user;
  for (size_t i = 0; host->prototype.callback_count && i < host->prototype.param_count; i++)
    if (host->prototype.params[i].callback) sizes[i].cell.pointer = host->helpers[i].entry;
}

static tn_status prepare_single(tn_scope *s, tn_host *host) {
  const tn_prototype *prototype = &host->prototype;
  tn_host_batch *single = tn_arena_zeroed(s, &host->arena, 1, sizeof *single);
  void *block = single ? tn_arena_allocate(s, &host->arena, tn_host_geometry_bytes(prototype), 1) : NULL;
  if (!block) return tn_failure(s);
  *single = (tn_host_batch){.host = host, .geometry = tn_host_geometry_start(prototype, NULL, block), .positions = 1};
  tn_host_set_closures(host, single->geometry.sizes);
  /* A fault only rules the shortcut out; a call that meets it again reports it. */
  bool is_known = tn_host_geometry_solve(&single->geometry, NULL, &(tn_fault){.context = s->context});
  for (const tn_param *param = prototype->params; is_known && param < prototype->result; param++)
    is_known = single->geometry.sizes[param->index].bytes >= 0 && !param->is_symbol &&
               (!param->value_count || single->geometry.symbols[param->index].kind != TN_CVALUE_UNKNOWN);
  if (is_known) host->single = single;
  return TN_OK;
}

tn_status tn_host_find_shortcuts(tn_scope *s, tn_host *host) {
  const tn_prototype *prototype = &host->prototype;
  host->is_regular = !tn_prototype_is_linked(prototype) &&
                     has_only_numbers(prototype->inputs, prototype->input_count) &&
                     has_only_numbers(prototype->outputs, prototype->written_count);
  host->is_simple = !prototype->has_checks && prototype->written_count == prototype->output_count &&
                    prototype->result->type.size <= sizeof(tn_ccell);
  host->direct = find_direct(prototype);
  host->is_plain = host->direct && !prototype->input_order.at;
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    host->is_regular &= is_regular(param);
    host->is_simple &= param->passing <= TN_PASS_OUTPUT;
    host->is_plain &= !param->is_unused && !param->is_fixed;
  }
  host->is_simple &= host->is_regular;
  return host->is_simple ? prepare_single(s, host) : TN_OK;
}

tn_status tn_host_run_once(tn_call *call) {
  const tn_host_batch *batch = call->params;
  const tn_host *host = batch->host;
  const tn_prototype *prototype = &host->prototype;
  void *values[prototype->param_count + 1];
  for (const tn_param *param = prototype->params; param < prototype->result; param++) {
    void **value = &values[param->argument];
    if (param->passing == TN_PASS_ELEMENT) {
      *value = call->inputs[param->first_input]->data;
    } else if (param->passing == TN_PASS_CONSTANT) {
      *value = &batch->geometry.sizes[param->index].cell;
    } else if (param->passing == TN_PASS_INPUT) {
      *value = &call->inputs[param->first_input]->data;
    } else {
      tn_tensor *output = call->outputs[param->first_output];
      tn_host_start_output(output->data, param->is_input ? call->inputs[param->first_input]->data : NULL,
                           batch->geometry.sizes[param->index].bytes);
      *value = &output->data;
    }
  }
  tn_ccell returned;
  tn_csignature_call(&host->signature, host->code, values, &returned);
  const tn_param *result = prototype->result;
  if (result->status) {
    tn_fault fault;
    fault.context = call->scope->context;
    if (!tn_host_check_status(result, &returned, &fault)) return tn_host_report(call, host, batch->shape, 0, &fault);
  }
  for (size_t i = 0; result->is_output && i < result->type.field_count; i++) {
    const tn_cfield *field = &result->type.fields[i];
    tn_copy_small(call->outputs[result->field_outputs[i]]->data, (char *)&returned + field->offset, field->bytes);
  }
  return TN_OK;
}
