/* tn_call as the built-in ops see it: for speed, they read its first fields directly. The contracts are in
 * <tenon/kernel.h> and <tenon/kit.h>. */
#ifndef TENON_EXECUTOR_OP_CALL_H
#define TENON_EXECUTOR_OP_CALL_H

#include "executor/op/registry.h"
#include "executor/tensor/attr.h"
#include "executor/tensor/tensor.h"

typedef enum tn_stage {
  TN_STAGE_RUN_CHECK, /* `check`, with concrete inputs; the kernel comes next */
  TN_STAGE_INFER,     /* `check`, on a node of a graph */
  TN_STAGE_PREPARE,
  TN_STAGE_KERNEL
} tn_stage;

/* What `check` found out about a node, beyond its outputs. */
typedef struct tn_findings {
  bool is_lowering;       /* given to `check`: the shapes are worth following through bodies */
  bool may_inline;        /* given to `check`: a `body` will be inlined if the inputs are known to fit it */
  bool is_identity;       /* the forwarded outputs are their inputs, whatever shapes those turn out to have */
  bool is_complete;       /* every output was given or forwarded */
  bool needs_values;      /* it asked for a value that is not known */
  uint32_t spared_inputs; /* by `prepare`, a bit for each */
  int32_t *forwards;      /* for each output, the input that it forwards, or -1 */
  /* Set by an op that only calls one graph on its inputs from `body_first_input` on, so that it can be inlined. */
  const tn_graph *body;
  const char *body_label; /* goes between the node's name and its body's names; may be NULL */
  size_t body_first_input;
} tn_findings;

struct tn_call {
  tn_uncounted uncounted;
  tn_tensor *const *inputs; /* in `check` and `prepare`, `data` is NULL where unknown; read it through tn_call_value */
  tn_tensor **outputs;
  size_t input_count, output_count;
  void *params;
  const tn_op_use *use;
  tn_kernel kernel; /* `check` or `prepare` may choose a more special one */
  tn_scope *scope;  /* for errors and for executor/tensor/tensor.h; never issue ops on it */

  tn_tensor *const *expected; /* in a plan: specs that the outputs must fit; else NULL */
  tn_arena *arena;
  tn_scope *child;
  tn_stage stage;
  size_t given;                 /* outputs that `check` gave or forwarded */
  tn_findings *findings;        /* NULL unless inferring */
  struct tn_lowering *lowering; /* in `prepare`: for making sub-plans */
  struct tn_frame *frame;       /* with `expected`, unless the op only borrows: where it runs */
};

/* For `check`: sets an output to the shape and content of `like`, which need not be concrete. */
tn_status tn_call_set_like(tn_call *call, size_t output, const tn_tensor *like);

/* As tn_call_set_output, but takes over the caller's reference. Given NULL, returns the scope's error. */
tn_status tn_call_give(tn_call *call, size_t output, tn_tensor *tensor);

/* How to make something of an op's constant inputs, such as packed or quantised weights. */
typedef struct tn_recipe {
  uint32_t inputs;    /* those that it is made of, as in 1 << 1 | 1 << 3; tn_call_value knows them all */
  const void *layout; /* all else that it depends on, as bytes with no padding; keep the batch size out of it */
  size_t layout_size;
  size_t bytes; /* of what is made */
  void (*make)(void *into, const void *user);
  const void *user;
} tn_recipe;

/* For `prepare`: what a recipe makes, aligned for vectors; or NULL. It is made once for all the steps, plans and
 * threads that ask with the same `make`, layout and constants, and lasts as long as the params. */
const void *tn_call_shared(tn_call *call, const tn_recipe *recipe);

/* For `prepare`: promises that the kernel will not read the elements of a constant input, so that the plan may let
 * them go. The input keeps its type and shape, and a `data` that is not NULL. The `check` and `prepare` of a
 * built-in op with TN_OP_BORROWS may meet mapped inputs (executor/tensor/mapping.h), and so must keep no pointer into
 * one, nor count on its alignment. */
void tn_call_spare_input(tn_call *call, size_t input);

/* Runs an op on concrete inputs, unseen by callbacks and traces. The caller owns the first `output_count` outputs. */
tn_status tn_evaluate(tn_scope *s, const tn_op_use *use, tn_list inputs, size_t output_count, tn_tensor **outputs);

#endif
