/* Fuses trees of float32 elementwise ops, with the comparisons and selections among them, into one _FusedElementwise
 * node. It runs the very loops that the ops would, block by block, so the results are the same to the bit. */
#include "executor/graph/rewrite.h"
#include "ops/builtin.h"
#include "ops/math/shared.h"

enum {
  /* The attr `steps` has, for each step, its operation and three operands. Values are numbered as in tn_program. */
  STEP_FIELDS = 4,
  /* Below this many elements, the ops' direct kernels are as quick. */
  LEAST_COUNT = 256
};

/* The loop for operands of these types, if they fit the operation and no other types are involved; else NULL. */
static tn_loop fused_loop(const tn_context *context, tn_operation operation, const tn_dtype *dtypes) {
  size_t arity = tn_operation_arity(operation);
  tn_dtype dtype = dtypes[arity - 1];
  if ((dtype != TN_FLOAT32 && dtype != TN_BOOL) || operation == TN_COMPLEX) return NULL;
  for (size_t i = 0; i < arity; i++)
    if (dtypes[i] != (operation == TN_SELECT && i == 0 ? TN_BOOL : dtype)) return NULL;
  return *tn_loop_entry(context, operation, dtype, SIZE_MAX);
}

static bool append_step(tn_program *program, const int64_t fields[STEP_FIELDS], double constant) {
  if (fields[0] < 0 || fields[0] >= TN_OPERATION_COUNT) return false;
  tn_operation operation = (tn_operation)fields[0];
  size_t operands[3] = {0};
  tn_dtype dtypes[3] = {0};
  for (size_t i = 0; i < tn_operation_arity(operation); i++) {
    if ((uint64_t)fields[1 + i] >= program->input_count + program->step_count) return false;
    operands[i] = (size_t)fields[1 + i];
    dtypes[i] = program->values[operands[i]].dtype;
  }
  if (!fused_loop(program->context, operation, dtypes)) return false;
  tn_program_apply(program, operation, operands, constant);
  return true;
}

/* Whether every input and step contributes to the output, which then has a result for each of its elements. */
static bool uses_every_value(const tn_program *program) {
  uint64_t used = 0;
  for (size_t i = 0; i < program->step_count; i++)
    for (size_t j = 0; j < program->steps[i].arity; j++) used |= UINT64_C(1) << program->steps[i].operands[j];
  return used + 1 == UINT64_C(1) << (program->input_count + program->step_count - 1);
}

/* A file may name this op too, so nothing about it is taken on trust. */
static tn_status check_fused(tn_call *call) {
  const tn_attr *steps = tn_call_attr(call, "steps"), *constants = tn_call_attr(call, "constants");
  size_t input_count = call->input_count, step_count = constants->count;
  if (input_count > TN_PROGRAM_INPUTS || !step_count || step_count > TN_PROGRAM_STEPS ||
      steps->count != step_count * STEP_FIELDS)
    return tn_call_fail(call, TN_INVALID_ARGUMENT,
                        "has %zu inputs, %zu constants and %zu numbers in steps, but takes at most %d inputs, and 1 to "
                        "%d steps with a constant and %d numbers each",
                        input_count, step_count, steps->count, TN_PROGRAM_INPUTS, TN_PROGRAM_STEPS, STEP_FIELDS);
  tn_program *program = tn_program_start(call, input_count);
  if (!program) return tn_call_status(call);
  for (size_t i = 0; i < step_count; i++)
    if (!append_step(program, steps->as.integers + i * STEP_FIELDS, constants->as.reals[i]))
      return tn_call_fail(call, TN_INVALID_ARGUMENT, "step %zu is no operation on earlier float32 or bool values", i);
  if (!uses_every_value(program) || program->values[input_count + step_count - 1].dtype != TN_FLOAT32)
    return tn_call_fail(call, TN_INVALID_ARGUMENT, "the steps must use every value and end in a float32 one");

  tn_shape shapes[TN_PROGRAM_INPUTS] = {0}, shape;
  int64_t dims[TN_MAX_RANK];
  bool is_known = true;
  for (size_t i = 0; i < input_count; i++) {
    shapes[i] = call->inputs[i]->shape;
    is_known &= tn_shape_is_known(shapes[i]);
  }
  TN_TRY(tn_set_broadcast_shape(call, shapes, input_count, dims, &shape));
  return is_known ? tn_program_finish(call, program, shapes, shape) : TN_OK;
}

static tn_status run_fused(tn_call *call) {
  tn_program_run_call(call, call->outputs[0]->data);
  return TN_OK;
}

tn_status tn_register_fused_ops(tn_scope *s) {
  static const tn_op_def fused = {.name = "_FusedElementwise",
                                  .inputs = "inputs: Tin",
                                  .outputs = "output: float32",
                                  .attrs = "Tin: list(type), steps: list(int), constants: list(float)",
                                  .flags = TN_OP_BORROWS | TN_OP_IN_PLACE,
                                  .check = check_fused,
                                  .kernel = run_fused};
  return tn_op_register_all(s, &fused, 1);
}

/* The nodes that one fused node will stand for, latest first, and what they read from outside. */
typedef struct group {
  size_t node_count, step_count, input_count;
  uint32_t nodes[TN_PROGRAM_STEPS];
  tn_edge inputs[TN_PROGRAM_INPUTS];
} group;

/* The steps that a node takes, or 0 if it cannot be fused. Only AddN has more inputs than its operation has operands.
 */
static size_t count_steps(const tn_context *context, const tn_graph *graph, const tn_node *node) {
  tn_operation operation = tn_node_is_free(node) ? tn_elementwise_operation(&node->use) : TN_OPERATION_COUNT;
  if (operation == TN_OPERATION_COUNT || node->outputs[0]->data || node->outputs[0]->count < LEAST_COUNT) return 0;
  size_t arity = tn_operation_arity(operation);
  if (node->input_count < arity) return 0;
  tn_dtype dtypes[3] = {0};
  for (size_t i = 0; i < node->input_count; i++) {
    const tn_tensor *input = tn_node_input(graph, node, i);
    if (!tn_shape_is_known(input->shape)) return 0; /* the op must still check it, by its own rule */
    if (i < arity) dtypes[i] = input->dtype;
  }
  return fused_loop(context, operation, dtypes) ? node->input_count - arity + 1 : 0;
}

static size_t find_input(const group *fused, tn_edge edge) {
  size_t i = 0;
  while (i < fused->input_count && !tn_edge_equal(fused->inputs[i], edge)) i++;
  return i;
}

/* Adds a node, whose output stops being an input; or leaves the group as it is if it would grow too large. */
static bool absorb(group *fused, const tn_graph *graph, uint32_t index, size_t steps) {
  if (fused->step_count + steps > TN_PROGRAM_STEPS) return false;
  group grown = *fused;
  size_t own = find_input(&grown, (tn_edge){index, 0});
  if (own < grown.input_count) grown.inputs[own] = grown.inputs[--grown.input_count];
  const tn_node *node = graph->nodes.items[index];
  for (size_t i = 0; i < node->input_count; i++) {
    if (find_input(&grown, node->inputs[i]) < grown.input_count) continue;
    if (grown.input_count == TN_PROGRAM_INPUTS) return false;
    grown.inputs[grown.input_count++] = node->inputs[i];
  }
  grown.nodes[grown.node_count++] = index;
  grown.step_count += steps;
  *fused = grown;
  return true;
}

static uint32_t count_reads(const group *fused, const tn_graph *graph, uint32_t index) {
  uint32_t reads = 0;
  for (size_t i = 0; i < fused->node_count; i++) {
    const tn_node *node = graph->nodes.items[fused->nodes[i]];
    for (size_t j = 0; j < node->input_count; j++) reads += node->inputs[j].node == index;
  }
  return reads;
}

/* Takes in each producer that nothing else reads. Going from the latest, a node's readers are all settled before it. A
 * producer of fewer elements stays out, or it would be computed again for each position that it is broadcast to. */
static void grow(group *fused, const tn_context *context, const tn_graph *graph, const uint32_t *readers) {
  size_t count = graph->nodes.items[fused->nodes[0]]->outputs[0]->count;
  for (uint32_t below = fused->nodes[0];;) {
    int64_t latest = -1;
    for (size_t i = 0; i < fused->input_count; i++)
      if (fused->inputs[i].node < below) latest = TN_MAX(latest, (int64_t)fused->inputs[i].node);
    if (latest < 0) return;
    below = (uint32_t)latest;
    const tn_node *node = graph->nodes.items[below];
    if (count_reads(fused, graph, below) != readers[below]) continue;
    size_t steps = count_steps(context, graph, node);
    if (steps && node->outputs[0]->count == count) absorb(fused, graph, below, steps);
  }
}

static tn_status rewrite(tn_scope *s, tn_graph *graph, const group *fused) {
  int64_t steps[TN_PROGRAM_STEPS][STEP_FIELDS] = {0}, results[TN_PROGRAM_STEPS] = {0};
  double constants[TN_PROGRAM_STEPS] = {0};
  size_t step = 0;
  for (size_t member = fused->node_count; member--;) {
    const tn_node *node = graph->nodes.items[fused->nodes[member]];
    tn_operation operation = tn_elementwise_operation(&node->use);
    for (size_t i = 0, operand = 0; i < node->input_count; i++) {
      size_t source = member + 1;
      while (source < fused->node_count && fused->nodes[source] != node->inputs[i].node) source++;
      if (i >= tn_operation_arity(operation)) steps[step][++operand] = results[member];
      steps[step][++operand] =
          source < fused->node_count ? results[source] : (int64_t)find_input(fused, node->inputs[i]);
      if (operand < tn_operation_arity(operation)) continue;
      if (tn_op_attr_def(node->use.op, "alpha")) constants[step] = tn_node_attr(node, "alpha")->as.real;
      steps[step][0] = operation;
      results[member] = (int64_t)(fused->input_count + step++);
      operand = 0;
    }
  }
  const tn_op *op = tn_registry_literal(s, "_FusedElementwise");
  if (!op) return tn_failure(s);
  tn_node_def def = {.use = {.op = op,
                             .attrs = TN_ATTRS(tn_attr_list("steps", TN_ATTR_INT, step * STEP_FIELDS, steps),
                                               tn_attr_list("constants", TN_ATTR_FLOAT, step, constants))},
                     .inputs = fused->inputs,
                     .input_count = fused->input_count};
  return tn_rewrite_node(s, graph, fused->nodes[0], &def);
}

tn_status tn_fuse_elementwise(tn_scope *s, tn_graph *graph) {
  uint32_t *readers = tn_rewrite_count_readers(s, graph);
  if (!readers) return tn_failure(s);
  tn_status status = TN_OK;
  for (uint32_t index = (uint32_t)graph->nodes.count; index-- && !status;) {
    const tn_node *node = graph->nodes.items[index];
    size_t steps = readers[index] ? count_steps(s->context, graph, node) : 0;
    group fused = {0};
    if (!steps || node->outputs[0]->dtype != TN_FLOAT32 || !absorb(&fused, graph, index, steps)) continue;
    grow(&fused, s->context, graph, readers);
    if (fused.node_count == 1) continue;
    for (size_t i = 1; i < fused.node_count; i++) readers[fused.nodes[i]] = 0;
    status = rewrite(s, graph, &fused);
  }
  tn_free(s->context, readers);
  return status;
}
