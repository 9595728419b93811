/* Writing an op: its row, and what its check and kernel can do. <tenon/kit.h> has the helpers that ops share. */
#ifndef TENON_KERNEL_H
#define TENON_KERNEL_H

#include <tenon/attr.h>

/* One use of an op. Valid only during the function that it is passed to. */
typedef struct tn_call tn_call;

typedef tn_status (*tn_kernel)(tn_call *call);

enum {
  /* Runs exactly once per call, in program order: never merged, folded or skipped. */
  TN_OP_STATEFUL = 1 << 0,
  /* The kernel only reads its inputs' elements and writes its outputs'. It retains no tensor, passes none to another
   * call, and replaces no output whose shape was set in full. A plan may then keep them in memory that it reuses. */
  TN_OP_BORROWS = 1 << 1,
  /* The kernel gives every output through tn_call_set_output or tn_call_allocate, so none is allocated for it. */
  TN_OP_MAKES_OUTPUTS = 1 << 2,
  /* Attrs that the op does not declare are passed on instead of refused. */
  TN_OP_ANY_ATTRS = 1 << 3,
  /* The kernel runs while a plan is made only if this is absent, the op is stateless and its inputs are constant. */
  TN_OP_NEVER_FOLDED = 1 << 4
};

/* An op. `inputs`, `outputs` and `attrs` are comma-separated declarations, and may be NULL for none:
 *
 *   .inputs  = "values: N * T, axis: int32"
 *   .outputs = "output: T"
 *   .attrs   = "N: int, T: {floats, int32}, mode: {'UP', 'DOWN'} = 'UP', strides: list(int) = [1, 1]"
 *
 * An input or output has a type, the name of a type attr, `COUNT * ` before either, or the name of a list(type) attr.
 * Where the inputs that are lists take their length from one attr, it follows from the inputs, and a COUNT is at least
 * 1. Where they take it from several, those must be given, and only a list that a type follows from cannot be empty.
 *
 * An attr is an int, float, bool, string, type, shape, tensor or graph, a list() of one of
 * these, a set of strings, or a set of types, which may hold the groups floats, complexes, signed, unsigned, integers,
 * reals (integers and floats), numbers (reals and complexes) and indices (int32, int64). A shape's default may be `?`.
 * Counts, types and attrs are verified against these declarations before `check` runs. */
typedef struct tn_op_def {
  size_t size;
  const char *name;
  const char *inputs;
  const char *outputs;
  const char *attrs;
  unsigned flags; /* TN_OP_* */

  /* Verifies the inputs and sets the outputs' shapes; those that it leaves unset are unknown. May be NULL. In a graph,
   * it meets unknown dimensions and ranks, and tells what it can. Before any kernel runs, it has passed with the very
   * shapes that the kernel sees, and with every value that it asked for. It has no side effects. */
  tn_kernel check;
  /* Fills the outputs, also empty ones. Skipped if `check` gave or forwarded them all; may be NULL if it always does.
   * Several threads may be in it at once, with the same params. */
  tn_kernel kernel;
  /* Optional: runs once after `check` when a plan fixes the shapes, for work that pays only over many runs, such as
   * packing constant inputs. The kernel must also work without it. */
  tn_kernel prepare;

  void *user;
  tn_destructor destroy; /* runs when the context is freed */
} tn_op_def;

#define TN_OP_DEF_INIT TN_STRUCT_INIT(tn_op_def)

/* Adds an op to the scope's context, for good. It takes the place of a built-in op that is newer than release 0.1, for
 * all that is issued or loaded by that name from now on. Any other name that is taken is refused. Safe beside running
 * threads. */
TN_API tn_status tn_op_register(tn_scope *s, const tn_op_def *def);

/* The op of that name, or NULL. A copy may be registered in the same context under another name; its `destroy` is
 * NULL, since the user data stays the original's. */
TN_API const tn_op_def *tn_op_find(const tn_context *context, const char *name);

/* The op registered at that position, or NULL past the last. */
TN_API const tn_op_def *tn_op_at(const tn_context *context, size_t index);

/* The inputs. In `check`, read only their types and shapes. */
TN_API tn_list tn_call_inputs(const tn_call *call);

/* For `check` and `prepare`: an input with its data, or NULL if that is not known yet. When `check` is given NULL, it
 * runs again before each run of the kernel. In `prepare`, an input that is known is the same on every run. */
TN_API const tn_tensor *tn_call_value(tn_call *call, size_t input);

/* An attr as given, else its default, else NULL. Read the types and counts of inputs from the inputs instead. */
TN_API const tn_attr *tn_call_attr(const tn_call *call, const char *name);

/* The number of outputs, and the type of one. */
TN_API size_t tn_call_output_count(const tn_call *call);
TN_API tn_dtype tn_call_output_dtype(const tn_call *call, size_t output);

/* The op's user data. */
TN_API void *tn_call_user(const tn_call *call);

/* For `check`: sets an output's shape, which may be partly unknown. */
TN_API tn_status tn_call_set_shape(tn_call *call, size_t output, tn_shape shape);

/* For `check`: makes an output the elements of an input, under a shape of the same count. Nothing is copied. */
TN_API tn_status tn_call_forward(tn_call *call, size_t output, size_t input, tn_shape shape);

/* Gives an output as a concrete tensor, which is retained. It must fit the type and shape set for it. */
TN_API tn_status tn_call_set_output(tn_call *call, size_t output, const tn_tensor *tensor);

/* For the kernel: the uninitialised elements of an output whose shape `check` set in full; NULL for any other. The
 * bytes that a string output points to are copied when the kernel returns; until then they must stay valid. */
TN_API void *tn_call_output(tn_call *call, size_t output);

/* Allocates an output whose shape only the data tells, and returns its uninitialised elements, or NULL. */
TN_API void *tn_call_allocate(tn_call *call, size_t output, tn_shape shape);

/* In `check`, makes a zeroed block of `size` bytes for what it works out, or returns NULL. In `prepare` and the kernel,
 * returns that block, which the kernel must not change. */
TN_API void *tn_call_params(tn_call *call, size_t size);

/* Uninitialised memory, or NULL; 64-byte aligned when that large. It lasts as long as the params when taken in `check`
 * or `prepare`, and until the op is done when taken in the kernel, where a warm scope allocates nothing for it. */
TN_API void *tn_call_memory(tn_call *call, size_t count, size_t size);

/* Has `destroy(user)` run when memory taken now would be freed. */
TN_API tn_status tn_call_defer(tn_call *call, void *user, tn_destructor destroy);

/* Runs `task` over [0, count), in ranges of at least `grain`, on the context's threads if they are free, else on this
 * one. `thread` is below the context's thread count and differs between ranges that run at once. A task must not use
 * the call or its scope, except to read. */
typedef void (*tn_task)(size_t begin, size_t end, size_t thread, void *user);
TN_API void tn_call_parallel(const tn_call *call, size_t count, size_t grain, tn_task task, void *user);

/* A child scope for making tensors and issuing ops, or NULL. */
TN_API tn_scope *tn_call_scope(tn_call *call);

/* Records why the op fails and returns `code`. The node's name and type are put in front. After any call here has
 * returned NULL for want of memory, the error is set: return tn_call_status(call). */
TN_API tn_status tn_call_fail(tn_call *call, tn_status code, const char *format, ...) TN_PRINTF(3);
TN_API tn_status tn_call_status(const tn_call *call);

#endif
