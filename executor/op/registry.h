/* Registered ops, with their declarations parsed. */
#ifndef TENON_EXECUTOR_OP_REGISTRY_H
#define TENON_EXECUTOR_OP_REGISTRY_H

#include "executor/base/scope.h"

enum {
  /* `check` and `prepare` always run, once, on whatever is known of the shapes, and the kernel copes with any that fit.
   * For ops that hold plans of their own. */
  TN_OP_ANY_SHAPES = 1 << 16,
  /* Stateful exactly when one of its graph attrs is. */
  TN_OP_EFFECT_OF_BODIES = 1 << 17,
  /* Its effects reach nothing but the resources among its inputs, so it cannot assign any other variable. */
  TN_OP_EFFECT_ON_INPUTS = 1 << 19,
  /* Output 0 may share the place of any input of the same size: element i of it is written after element i is read. */
  TN_OP_IN_PLACE = 1 << 20,
  /* Callbacks see into its bodies only if they ask to (tn_watchers.opening_bodies); no variable is frozen in them. */
  TN_OP_CLOSED_BODIES = 1 << 21,
  /* The resources among its inputs are not variables. */
  TN_OP_SPARES_VARIABLES = 1 << 24,
  /* Makes input 1 the value of the variable in input 0. */
  TN_OP_ASSIGNS = 1 << 25
};

/* Traits: what an op is like. Passes ask for these, and keep no lists of names. */
enum {
  /* Each element of its one output comes from the same position in the inputs, which broadcast as in NumPy. An op that
   * lets its channels be elsewhere is so while they are last. */
  TN_OP_ELEMENTWISE = 1 << 26,
  /* Its one output is the elements of input 0, in their order; any other input tells the shape. */
  TN_OP_RESHAPES = 1 << 27,
  TN_OP_IDENTITY = TN_OP_ELEMENTWISE | TN_OP_RESHAPES,
  /* Two inputs that are not strings may be swapped. Only which of two zeros, or of two NaNs, comes out may change. */
  TN_OP_COMMUTES = 1 << 28,
  /* Its attr data_format lays out output 0, its lists of ints, and input 0; or, if that is a shape, also the last. */
  TN_OP_WANTS_CHANNELS_LAST = 1 << 29
};

#define TN_IMAGE_FLAGS (TN_OP_BORROWS | TN_OP_WANTS_CHANNELS_LAST)

typedef struct tn_attr_def {
  tn_attr value; /* its name and kind, and its default if it has one */
  bool has_default;
  bool is_inferred; /* from the inputs */
  uint32_t dtypes;  /* that a type attr may be */
  size_t choice_count;
  const char **choices; /* that a string attr may be */
} tn_attr_def;

/* One declared input or output. */
typedef struct tn_arg_def {
  const char *name;
  uint32_t dtypes;
  tn_dtype dtype;                /* if it is fixed */
  const tn_attr_def *type_attr;  /* else a type, or a list of them */
  const tn_attr_def *count_attr; /* or NULL */
  int type_source;               /* the input that its type attr is inferred from, or -1 */
} tn_arg_def;

/* The attr that tells how long an input or output is, or NULL if it is no list. */
static inline const tn_attr_def *tn_arg_length_attr(const tn_arg_def *arg) {
  if (arg->count_attr) return arg->count_attr;
  return arg->type_attr && arg->type_attr->value.is_list ? arg->type_attr : NULL;
}

struct tn_op {
  tn_op_def def;
  size_t input_count, output_count, attr_count;
  tn_arg_def *inputs, *outputs;
  tn_attr_def *attrs;
  uint32_t number;         /* its place in the registry */
  uint32_t list_count;     /* of its inputs that are lists */
  uint32_t least_inputs;   /* that an op with lists takes, unless their lengths are stated */
  bool has_stated_lengths; /* they take their lengths from several attrs, which must then be given */
  bool is_builtin;
  const tn_op *replaced;              /* the built-in op whose place it took, or NULL */
  bool is_simple;                     /* no lists among its inputs and outputs */
  bool needs_attrs;                   /* some attr has no default and is not inferred */
  bool (*has_effect)(tn_attrs attrs); /* set where the attrs tell whether a use is stateful */
};

/* An op with the attrs that it is issued with. */
typedef struct tn_op_use {
  const tn_op *op;
  const char *op_type; /* differs from the op's name for a bound or fused node */
  const char *name;
  tn_attrs attrs;
} tn_op_use;

/* Whether an op has all of these flags. */
static inline bool tn_op_has(const tn_op *op, unsigned flags) { return (op->def.flags & flags) == flags; }

/* Fills in an op from the declarations of its `def`. */
tn_status tn_op_parse(tn_scope *s, tn_arena *arena, tn_op *op);

/* Registers a table of built-in ops. Their rows may leave `size` out and use the flags above; their texts are kept. */
tn_status tn_op_register_all(tn_scope *s, const tn_op_def *defs, size_t count);

/* The op of that name: NULL quietly; or NULL with an error that lists the near names. */
const tn_op *tn_registry_find(const tn_context *context, const char *name);
const tn_op *tn_registry_require(tn_scope *s, const char *name);

const tn_op *tn_registry_remember(tn_scope *s, const char *literal, struct tn_recent_op *recent);

/* As tn_registry_require for a string literal, found by its address. It gives the built-in op even where a program
 * has replaced it, since the library relies on what its own ops do. `s` must not be NULL. */
static inline const tn_op *tn_registry_literal(tn_scope *s, const char *literal) {
  struct tn_recent_op *recent = &s->work->recent_ops[((uintptr_t)literal * 0x9e3779b97f4a7c15u >> 40) % TN_RECENT_OPS];
  return TN_LIKELY(recent->literal == literal) ? recent->op : tn_registry_remember(s, literal, recent);
}

const tn_attr_def *tn_op_attr_def(const tn_op *op, const char *name);

/* Verifies the inputs' count and types, and the attrs, against the op's declarations; counts the outputs. */
tn_status tn_op_verify(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t *output_count);

/* For a verified use: how many tensors a declared input or output stands for, and the type of output number `output`.
 */
size_t tn_op_arg_length(const tn_op_use *use, const tn_arg_def *arg, size_t input_count);
tn_dtype tn_op_output_dtype(const tn_op_use *use, tn_list inputs, size_t output);

/* For a verified use: the declared attrs in order, inferred and default ones too, then the others. The array is in
 * `arena`; what it points to is borrowed. */
tn_status tn_op_complete_attrs(tn_scope *s, tn_arena *arena, const tn_op_use *use, tn_list inputs, tn_attrs *attrs);

/* A use of the op that plays a role. `attrs` are in the role's order; they are given their names here. */
tn_op_use tn_role_use(const tn_context *context, tn_role role, const char *name, tn_attr *attrs);

#endif
