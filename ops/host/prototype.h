/* A prototype, parsed. parse.c fills in what is written, and resolve.c and ports.c what it means.
 *
 * A struct with pointers or fixed values in it is a *container*. Each of its fields is a *member*: a parameter like any
 * other, which follows it in the list, but which is put into the struct rather than passed to C. */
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
  TN_PASS_HANDLE,
  TN_PASS_OBJECT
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
typedef struct tn_prototype tn_prototype;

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
  const char *kind_name;    /* of resource(...) */
  tn_extent *extents;
  size_t value_count;
  tn_formula *values;
  tn_maker *maker;
  tn_prototype *callback; /* of a pointer to a function */
  size_t member_count;    /* of a container: all that follow it, the members' members too */
  tn_param *members;      /* those, as the parser read them */
  const tn_param *container;
  const char *field_name; /* of a member; `name` has its container's in front */
  size_t offset;
  int64_t status_operand;
  tn_status_test status;
  tn_param_form form;
  int rank;
  bool is_const, is_inout, is_scratch, is_colmajor, is_unused, is_variadic;
  bool is_fixed, is_checked; /* with = or ==, which `values` follow */
  bool is_list;              /* in braces */
  bool is_resource;
  bool is_ignored;  /* `unused` in a struct or a callback: C has it, and the op does not */
  bool is_inline;   /* a member whose bytes lie in the struct. Its form is TN_FORM_ADDRESS */
  bool is_indirect; /* a list of strings that the function makes, and stores the address of */

  /* As resolved: */
  bool is_input, is_output, is_closure;
  bool is_symbol; /* an input whose value formulas read */
  bool is_in_extents;
  bool is_varying; /* its extents or values follow the lengths of strings, position by position */
  bool is_cut;     /* some extent is reported */
  tn_passing passing;
  size_t argument; /* its place among those passed to C; a spare one if it is not */
  size_t first_input, first_output;
  size_t *field_inputs, *field_outputs; /* a struct has one for each field */
  const tn_extent *bound;               /* of a reporter of lengths: the first extent that it reports */
  const tn_param *bounded;              /* and whose that is */
  const tn_param *source;               /* of a maker's parameter: the call's, whose pointer it is given */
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
  /* In a callback, it takes its value from this argument, or else from this symbol of the function's. */
  const tn_param *giver;
  size_t outer_symbol;
} tn_dimension;

/* The names after `as` or `->`. */
typedef struct tn_port_order {
  size_t at, count; /* `at` is 0 if there is no such list */
  struct tn_listed_port {
    const char *name;
    size_t at;
  } * items;
} tn_port_order;

/* Symbols are numbered: the parameters, the result, then the dimensions. */
struct tn_prototype {
  const char *text, *name;
  const char *symbol; /* in the library: the name, unless there is an asm label */
  bool is_stateless, is_kernel, is_variadic;
  size_t param_count;
  tn_param *params, *result; /* the result follows the last parameter */
  tn_port_order input_order, output_order;

  size_t input_count, output_count, dimension_count, fixed_count;
  size_t written_count; /* the outputs, and after them those that are dropped */
  tn_host_port *inputs, *outputs;
  tn_dimension *dimensions;
  const tn_param **fixed; /* scalars and strings, each after those that it reads */
  size_t argument_count, closure_count, handle_count, callback_count;
  bool is_varying, has_checks, has_status, has_members, has_objects, has_lists;
  bool has_aftermath; /* lengths to verify, or staged outputs to collect */
};

static inline size_t tn_prototype_symbol_count(const tn_prototype *prototype) {
  return prototype->param_count + 1 + prototype->dimension_count;
}

static inline bool tn_param_is_text(const tn_param *param) {
  return param->type.ctype == TN_C_CHAR && param->form != TN_FORM_POINTER;
}

static inline bool tn_param_holds_pointers(const tn_param *param) {
  return param->type.ctype == TN_C_STRING || param->type.ctype == TN_C_OBJECT;
}

static inline bool tn_param_is_argument(const tn_param *param) { return !param->is_unused && !param->container; }

/* Whether its arguments hold pointers that must be followed, kept or answered. */
static inline bool tn_prototype_is_linked(const tn_prototype *prototype) {
  return prototype->has_members || prototype->has_objects || prototype->has_lists || prototype->callback_count;
}

/* All of it is put in `arena`. */
tn_status tn_prototype_parse(tn_scope *s, tn_arena *arena, const char *text, tn_prototype *prototype);
tn_status tn_prototype_resolve(tn_scope *s, tn_arena *arena, tn_prototype *prototype);

/* The last step of resolving: lists the inputs and outputs, in the op's order. */
bool tn_prototype_list_ports(tn_scope *s, tn_arena *arena, tn_prototype *prototype);

/* Fails with the column of byte `at` of `text`, the message, and that line over a caret. Returns false. */
bool tn_prototype_fail(tn_scope *s, const char *text, size_t at, const char *format, ...) TN_PRINTF(4);

#endif
