/* Whether two prototypes mean the same. */
#include "ops/host/call.h"
#include <string.h>

enum { PROBES = 8 };

/* Formulas that are written differently are compared on several sets of values for their names. */
typedef struct comparison {
  const tn_context *context;
  size_t symbol_count;
  tn_cvalue *probes;
} comparison;

static bool same_value(tn_cvalue a, tn_cvalue b) {
  if (a.kind == TN_CVALUE_INTEGER && b.kind == TN_CVALUE_REAL) a = tn_cvalue_real((double)a.integer);
  if (b.kind == TN_CVALUE_INTEGER && a.kind == TN_CVALUE_REAL) b = tn_cvalue_real((double)b.integer);
  if (a.kind != b.kind) return false;
  if (a.kind == TN_CVALUE_TEXT)
    return a.text.length == b.text.length && !memcmp(a.text.bytes, b.text.bytes, a.text.length);
  if (a.kind == TN_CVALUE_REAL) return a.real == b.real || (a.real != a.real && b.real != b.real);
  return a.kind != TN_CVALUE_INTEGER || a.integer == b.integer;
}

static bool same_term(const tn_term *a, const tn_term *b) {
  if (a->kind != b->kind) return false;
  if (a->kind == TN_TERM_ATTR || a->kind == TN_TERM_ATTR_OR_DEFAULT) return !strcmp(a->name, b->name);
  return a->symbol == b->symbol && a->literal.kind == b->literal.kind && same_value(a->literal, b->literal);
}

static bool same_formula(const comparison *c, const tn_formula *a, const tn_formula *b) {
  size_t alike = 0;
  while (a->count == b->count && alike < a->count && same_term(&a->terms[alike], &b->terms[alike])) alike++;
  if (alike == a->count) return true;
  for (size_t probe = 0; probe < PROBES; probe++) {
    const tn_cvalue *symbols = c->probes + probe * c->symbol_count;
    tn_cvalue x, y;
    tn_fault fault = {.context = c->context}; /* not reported: what cannot be computed is not shown to be the same */
    if (!tn_formula_evaluate(a, symbols, NULL, &x, &fault) || !tn_formula_evaluate(b, symbols, NULL, &y, &fault) ||
        x.kind == TN_CVALUE_UNKNOWN || !same_value(x, y))
      return false;
  }
  return true;
}

static bool same_layout(const tn_clayout *a, const tn_clayout *b) {
  if (a->ctype != b->ctype || a->size != b->size || a->field_count != b->field_count) return false;
  for (const tn_cfield *x = a->fields, *y = b->fields; x < a->fields + a->field_count; x++, y++)
    if (x->ctype != y->ctype || x->offset != y->offset || x->rank != y->rank ||
        memcmp(x->dims, y->dims, x->rank * sizeof *x->dims) != 0)
      return false;
  return true;
}

static size_t index_of(const tn_param *param) { return param ? param->index : SIZE_MAX; }

static bool same_links(const tn_param *a, const tn_param *b) {
  return index_of(a->container) == index_of(b->container) && a->is_inline == b->is_inline &&
         a->is_indirect == b->is_indirect && !a->callback == !b->callback;
}

static bool same_ports(const tn_host_port *a, const tn_host_port *b, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (a[i].param->index != b[i].param->index || a[i].field->offset != b[i].field->offset) return false;
  return true;
}

static bool same_order(const tn_prototype *a, const tn_prototype *b) {
  return a->input_count == b->input_count && a->output_count == b->output_count &&
         same_ports(a->inputs, b->inputs, a->input_count) && same_ports(a->outputs, b->outputs, a->output_count);
}

static bool same_param(const comparison *c, const tn_param *a, const tn_param *b) {
  if (!same_links(a, b)) return false;
  if (a->form != b->form || a->is_input != b->is_input || a->is_output != b->is_output ||
      a->is_unused != b->is_unused || a->is_variadic != b->is_variadic || a->is_fixed != b->is_fixed ||
      a->is_checked != b->is_checked || a->status != b->status || a->status_operand != b->status_operand ||
      !a->release_name != !b->release_name || !a->maker != !b->maker || index_of(a->source) != index_of(b->source))
    return false;
  if (a->source) return true;
  if (a->form != TN_FORM_POINTER && !same_layout(&a->type, &b->type)) return false;
  if (a->rank != b->rank || (a->rank > 1 && a->is_colmajor != b->is_colmajor) || a->value_count != b->value_count)
    return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (index_of(a->extents[axis].reporter) != index_of(b->extents[axis].reporter) ||
        !same_formula(c, &a->extents[axis].formula, &b->extents[axis].formula))
      return false;
  for (size_t i = 0; i < a->value_count; i++)
    if (!same_formula(c, &a->values[i], &b->values[i])) return false;
  if (!a->maker) return true;
  if (a->maker->param_count != b->maker->param_count) return false;
  for (size_t i = 0; i < a->maker->param_count; i++)
    if (!same_param(c, &a->maker->params[i], &b->maker->params[i])) return false;
  return true;
}

static void set_probe(const comparison *c, const tn_prototype *prototype, size_t probe) {
  tn_cvalue *symbols = c->probes + probe * c->symbol_count;
  for (size_t i = 0; i < c->symbol_count; i++) {
    /* From single digits to millions, so that both sides of a min or a max are met. */
    size_t number = 2 + tn_hash_mix(tn_hash_mix(1, probe), i) % (UINT64_C(4) << 3 * probe);
    bool is_text =
        i < prototype->param_count && prototype->params[i].is_input && tn_param_is_text(&prototype->params[i]);
    symbols[i] = is_text ? tn_cvalue_text((tn_string){number, NULL}) : tn_cvalue_integer(number);
  }
  for (size_t i = 0; i < prototype->fixed_count; i++) {
    const tn_param *param = prototype->fixed[i];
    tn_cvalue value;
    /* A probe's numbers are made up, so a fault says nothing of the prototype: the symbol keeps its number. */
    if (tn_formula_evaluate(param->values, symbols, NULL, &value, &(tn_fault){.context = c->context}) &&
        value.kind != TN_CVALUE_UNKNOWN)
      symbols[param->index] = value;
  }
}

static tn_status fail_to_match(tn_scope *s, const tn_prototype *bound, const tn_prototype *saved, const char *quote,
                               const char *where) {
  return tn_fail(s, TN_INVALID_ARGUMENT, "the binding's prototype '%s' disagrees with the saved one, '%s', in %s%s%s",
                 bound->text, saved->text, quote, where, quote);
}

static tn_status match(tn_scope *s, tn_arena *arena, const tn_prototype *bound, const tn_prototype *saved) {
  if (bound->param_count != saved->param_count) return fail_to_match(s, bound, saved, "", "the number of parameters");
  comparison c = {s->context, TN_MAX(tn_prototype_symbol_count(bound), tn_prototype_symbol_count(saved)), NULL};
  c.probes = tn_arena_allocate(s, arena, PROBES * c.symbol_count, sizeof(tn_cvalue));
  if (!c.probes) return tn_failure(s);
  for (size_t probe = 0; probe < PROBES; probe++) set_probe(&c, bound, probe);
  for (size_t i = 0; i <= bound->param_count; i++) {
    if (!same_param(&c, &bound->params[i], &saved->params[i]))
      return fail_to_match(s, bound, saved, "'", bound->params[i].name);
    if (bound->params[i].callback) TN_TRY(match(s, arena, bound->params[i].callback, saved->params[i].callback));
  }
  return same_order(bound, saved) ? TN_OK : fail_to_match(s, bound, saved, "", "the order of inputs or outputs");
}

tn_status tn_host_match_prototype(tn_scope *s, const tn_host *host, const char *saved) {
  if (!s || !host || !saved) return tn_fail_null(s, host ? "the saved prototype" : "the host");
  if (host->prototype.is_kernel || !strcmp(saved, host->prototype.text)) return TN_OK;
  tn_arena arena = {0};
  tn_prototype parsed;
  tn_status status = tn_prototype_parse(s, &arena, saved, &parsed);
  if (status)
    tn_fail_within(s, "the saved prototype");
  else if (!parsed.is_kernel)
    status = match(s, &arena, &host->prototype, &parsed);
  tn_arena_free(s->context, &arena);
  return status;
}
