/* The expressions in a prototype: extents, fixed values and checked values. */
#ifndef TENON_OPS_HOST_FORMULA_H
#define TENON_OPS_HOST_FORMULA_H

#include "ops/host/ctype.h"

typedef enum tn_term_kind {
  TN_TERM_LITERAL,
  TN_TERM_SYMBOL,
  TN_TERM_ATTR,
  /* Of one operand: */
  TN_TERM_ATTR_OR_DEFAULT,
  TN_TERM_NEGATE,
  TN_TERM_STRLEN,
  /* Of two: */
  TN_TERM_ADD,
  TN_TERM_SUBTRACT,
  TN_TERM_MULTIPLY,
  TN_TERM_DIVIDE,
  TN_TERM_REMAINDER,
  TN_TERM_SHIFT,
  TN_TERM_OR,
  TN_TERM_MIN,
  TN_TERM_MAX
} tn_term_kind;

static inline int tn_term_operands(tn_term_kind kind) {
  return (kind >= TN_TERM_ATTR_OR_DEFAULT) + (kind >= TN_TERM_ADD);
}

typedef struct tn_term {
  tn_term_kind kind;
  size_t at;        /* in the prototype's text */
  const char *name; /* of a symbol or an attr */
  size_t symbol;
  tn_cvalue literal;
} tn_term;

enum { TN_FORMULA_DEPTH = 32 };

/* Terms in postfix order. */
typedef struct tn_formula {
  size_t count;
  tn_term *terms;
  const char *text;
} tn_formula;

/* The term of a formula that is nothing but a name, else NULL. */
static inline tn_term *tn_formula_bare(const tn_formula *formula) {
  return formula->count == 1 && formula->terms[0].kind == TN_TERM_SYMBOL ? formula->terms : NULL;
}

/* What is unknown makes the result unknown, as any attr does if `attrs` is NULL. */
bool tn_formula_compute(const tn_formula *formula, const tn_cvalue *symbols, const tn_attrs *attrs, tn_cvalue *result,
                        tn_fault *fault);

static inline bool tn_formula_evaluate(const tn_formula *formula, const tn_cvalue *symbols, const tn_attrs *attrs,
                                       tn_cvalue *result, tn_fault *fault) {
  if (!tn_formula_bare(formula)) return tn_formula_compute(formula, symbols, attrs, result, fault);
  *result = symbols[formula->terms[0].symbol];
  return true;
}

/* One value of an attr; unknown if it is of a kind that formulas have no use for. */
tn_cvalue tn_cvalue_of_attr(const tn_attr *attr, size_t index);

#endif
