/* A prototype, parsed. parse.c fills in what is written, and resolve.c what it means. */
#ifndef TENON_OPS_HOST_PROTOTYPE_H
#define TENON_OPS_HOST_PROTOTYPE_H

#include "ops/host/formula.h"

enum {
  TN_MAX_PROTOTYPE_BYTES = 1 << 15,
  TN_MAX_PARAMS = 127,
  TN_MAX_MAKER_PARAMS = 24,
  TN_MAX_FIELDS = 256,
  TN_MAX_STRUCT_BYTES = 1 << 20,
  TN_MAX_BY_VALUE_BYTES = 1 << 14
};

typedef enum tn_param_form {
  TN_FORM_VALUE,
  TN_FORM_ADDRESS, /* with & or extents */
  TN_FORM_STRING,  /* char * */
  TN_FORM_POINTER  /* any other, which is never looked through */
} tn_param_form;

/* How an argument is set up for each call. */
typedef enum tn_passing {
  TN_PASS_CONSTANT, /* by value: fixed, or a closure */
  TN_PASS_ELEMENT,  /* by value, from an input */
  TN_PASS_INPUT,    /* an address in an input */
  TN_PASS_OUTPUT,   /* an address in an output */
  TN_PASS_STRING,   /* the bytes of an input's string, or of a literal */
  TN_PASS_STAGED,   /* through a buffer of its own */
  TN_PASS_HANDLE
} tn_passing;

typedef enum tn_status_test {
  TN_STATUS_NONE,
  TN_STATUS_EQUAL,
  TN_STATUS_UNEQUAL,
  TN_STATUS_AT_LEAST,
  TN_STATUS_AT_MOST,
  TN_STATUS_ABOVE,
  TN_STATUS_BELOW
} tn_status_test;

typedef struct tn_param tn_param;

typedef struct tn_extent {
  tn_formula formula;        /* the bound, if the length is reported */
  const char *reporter_name; /* or NULL */
  size_t at;
  const tn_param *reporter;
  bool defines; /* it is a bare name that takes its value from the shapes */
} tn_extent;

/* The `make(...) ~ destroy` of a handle. */
typedef struct tn_maker {
  const char *name, *destroy_name;
  size_t param_count;
  tn_param *params;
} tn_maker;

struct tn_param {
  /* As written: */
  const char *name;
  size_t at, index;
  tn_clayout type;
  const char *release_name; /* of owned(...) */
  tn_extent *extents;
  size_t value_count;
  tn_formula *values;
  tn_maker *maker;
  int64_t status_operand;
  tn_status_test status;
  tn_param_form form;
  int rank;
  bool is_const, is_inout, is_scratch, is_colmajor, is_unused, is_variadic;
  bool is_fixed, is_checked; /* with = or ==, which `values` follow */
  bool is_list;              /* in braces */

  /* As resolved: */
  bool is_input, is_output, is_closure;
  bool is_symbol; /* an input whose value formulas read */
  bool is_in_extents;
  bool is_varying; /* its extents or values follow the lengths of strings, position by position */
  bool is_cut;     /* some extent is reported */
  tn_passing passing;
  size_t argument;                  /* its place among those passed to C; a spare one if it is unused */
  size_t first_input, first_output; /* a struct has one for each field */
  const tn_extent *bound;           /* of a reporter of lengths: the first extent that it reports */
  const tn_param *bounded;          /* and whose that is */
  const tn_param *source;           /* of a maker's parameter: the call's, whose pointer it is given */
};

/* An input or an output. */
typedef struct tn_host_port {
  const char *name;
  const tn_param *param;
  const tn_cfield *field;
  int rank; /* of one position */
} tn_host_port;

/* A name that takes its value from the shapes. */
typedef struct tn_dimension {
  const char *name;
  const tn_param *source;
  bool is_varying;
} tn_dimension;

/* Symbols are numbered: the parameters, the result, then the dimensions. */
typedef struct tn_prototype {
  const char *text, *name;
  const char *symbol; /* in the library: the name, unless there is an asm label */
  bool is_stateless, is_kernel, is_variadic;
  size_t param_count;
  tn_param *params, *result; /* the result follows the last parameter */

  size_t input_count, output_count, dimension_count, fixed_count;
  tn_host_port *inputs, *outputs;
  tn_dimension *dimensions;
  const tn_param **fixed; /* scalars and strings, each after those that it reads */
  size_t argument_count, closure_count, handle_count;
  bool is_varying, has_checks, has_status;
  bool has_aftermath; /* lengths to verify, or staged outputs to collect */
} tn_prototype;

static inline size_t tn_prototype_symbol_count(const tn_prototype *prototype) {
  return prototype->param_count + 1 + prototype->dimension_count;
}

static inline bool tn_param_is_text(const tn_param *param) {
  return param->type.ctype == TN_C_CHAR && param->form != TN_FORM_POINTER;
}

/* All of it is put in `arena`. */
tn_status tn_prototype_parse(tn_scope *s, tn_arena *arena, const char *text, tn_prototype *prototype);
tn_status tn_prototype_resolve(tn_scope *s, tn_arena *arena, tn_prototype *prototype);

/* Fails with the column of byte `at` of `text`, the message, and that line over a caret. Returns false. */
bool tn_prototype_fail(tn_scope *s, const char *text, size_t at, const char *format, ...) TN_PRINTF(4);

#endif
