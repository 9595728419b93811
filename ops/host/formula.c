#include "ops/host/formula.h"
#include "executor/base/invariant.h"
#include <math.h>

tn_cvalue tn_cvalue_of_attr(const tn_attr *attr, size_t index) {
  const void *values = tn_attr_values(attr);
  switch (attr->kind) {
  case TN_ATTR_INT: return tn_cvalue_integer(((const int64_t *)values)[index]);
  case TN_ATTR_FLOAT: return tn_cvalue_real(((const double *)values)[index]);
  case TN_ATTR_BOOL: return tn_cvalue_integer(((const bool *)values)[index]);
  case TN_ATTR_TYPE: return tn_cvalue_integer(((const tn_dtype *)values)[index]);
  case TN_ATTR_STRING: return tn_cvalue_text(((const tn_string *)values)[index]);
  default: return (tn_cvalue){0};
  }
}

/* `value` holds the default, if the term has one. */
static bool read_attr(const tn_term *term, const tn_attrs *attrs, tn_cvalue *value, tn_fault *fault) {
  if (!attrs) {
    *value = (tn_cvalue){0};
    return true;
  }
  const tn_attr *attr = tn_attrs_find(*attrs, term->name);
  if (!attr && term->kind == TN_TERM_ATTR_OR_DEFAULT) return true;
  if (!attr) {
    tn_near near = {.wrong = term->name};
    for (size_t i = 0; i < attrs->count; i++)
      if (attrs->items[i].name[0] != '_') tn_near_offer(&near, attrs->items[i].name);
    return tn_fault_set(fault, TN_NOT_FOUND, "there is no attr '%s', and no default such as '@%s(1)'%s", term->name,
                        term->name, tn_near_text(&near));
  }
  *value = attr->is_list ? (tn_cvalue){.kind = TN_CVALUE_LIST, .list = attr} : tn_cvalue_of_attr(attr, 0);
  return value->kind != TN_CVALUE_UNKNOWN ||
         tn_fault_set(fault, TN_INVALID_ARGUMENT, "the attr '%s' is a %s, not a number or a string", term->name,
                      tn_attr_kind_name(attr->kind));
}

/* These return what is wrong, or NULL. */

static const char *combine_integers(tn_term_kind kind, tn_wide a, tn_wide b, tn_wide *result) {
  switch (kind) {
  case TN_TERM_ADD: *result = a + b; break;
  case TN_TERM_SUBTRACT: *result = a - b; break;
  case TN_TERM_SHIFT:
    if (b < 0 || b > 63) return "overflows";
    b = (tn_wide)1 << b;
    /* fall through */
  case TN_TERM_MULTIPLY:
    if (!tn_size_multiply(a, b, result)) return "overflows";
    break;
  case TN_TERM_DIVIDE:
  case TN_TERM_REMAINDER:
    if (!b) return "divides by zero";
    *result = kind == TN_TERM_DIVIDE ? a / b : a % b;
    break;
  case TN_TERM_OR: *result = a | b; break;
  case TN_TERM_MIN: *result = TN_MIN(a, b); break;
  default: *result = TN_MAX(a, b);
  }
  return *result < INT64_MIN || *result > UINT64_MAX ? "overflows" : NULL;
}

static const char *combine_reals(tn_term_kind kind, double a, double b, double *result) {
  switch (kind) {
  case TN_TERM_ADD: *result = a + b; break;
  case TN_TERM_SUBTRACT: *result = a - b; break;
  case TN_TERM_MULTIPLY: *result = a * b; break;
  case TN_TERM_DIVIDE:
    if (b == 0) return "divides by zero";
    *result = a / b;
    break;
  case TN_TERM_MIN: *result = fmin(a, b); break;
  case TN_TERM_MAX: *result = fmax(a, b); break;
  default: return "needs integers";
  }
  return isinf(*result) && isfinite(a) && isfinite(b) ? "overflows" : NULL;
}

static double as_real(tn_cvalue value) { return value.kind == TN_CVALUE_REAL ? value.real : (double)value.integer; }

static const char *combine(tn_term_kind kind, tn_cvalue a, tn_cvalue b, tn_cvalue *result) {
  *result = (tn_cvalue){0};
  if (a.kind == TN_CVALUE_INTEGER && b.kind == TN_CVALUE_INTEGER) {
    result->kind = TN_CVALUE_INTEGER;
    return combine_integers(kind, a.integer, b.integer, &result->integer);
  }
  if (a.kind > TN_CVALUE_REAL || b.kind > TN_CVALUE_REAL) return "does arithmetic on what is not a number";
  if (a.kind == TN_CVALUE_UNKNOWN || b.kind == TN_CVALUE_UNKNOWN) return NULL;
  result->kind = TN_CVALUE_REAL;
  return combine_reals(kind, as_real(a), as_real(b), &result->real);
}

static const char *measure(tn_cvalue *value) {
  /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the parser puts each operand before its use */
  if (value->kind == TN_CVALUE_TEXT)
    *value = tn_cvalue_integer(value->text.length);
  else if (value->kind != TN_CVALUE_UNKNOWN)
    return "takes the length of what is not a string";
  return NULL;
}

bool tn_formula_compute(const tn_formula *formula, const tn_cvalue *symbols, const tn_attrs *attrs, tn_cvalue *result,
                        tn_fault *fault) {
  tn_cvalue stack[TN_FORMULA_DEPTH + 1], *top = stack;
  for (const tn_term *term = formula->terms; term < formula->terms + formula->count; term++) {
    const char *wrong = NULL;
    top += 1 - tn_term_operands(term->kind);
    switch (term->kind) {
    case TN_TERM_LITERAL: *top = term->literal; break;
    case TN_TERM_SYMBOL: *top = symbols[term->symbol]; break;
    case TN_TERM_ATTR:
    case TN_TERM_ATTR_OR_DEFAULT:
      if (!read_attr(term, attrs, top, fault)) return false;
      break;
    case TN_TERM_NEGATE: wrong = combine(TN_TERM_MULTIPLY, *top, tn_cvalue_integer(-1), top); break;
    case TN_TERM_STRLEN: wrong = measure(top); break;
    default: wrong = combine(term->kind, top[0], top[1], top);
    }
    if (wrong) return tn_fault_set(fault, TN_INVALID_ARGUMENT, "'%s' %s", formula->text, wrong);
  }
  TN_ASSERT(top == stack + 1); /* stack[0] is never used: `top` starts there, below the first operand */
  *result = *top;
  return true;
}
