/* Picking slices by index, from a tensor or a variable. */
#include "executor/tensor/variable.h"
#include "ops/array/move_loops.h"
#include "ops/array/register.h"

/* The source is seen as [batches, groups, length] slices, and the indices as [batches, picks] tuples. A tuple
 * addresses the `depth` dimensions from `axis` on. */
typedef struct gathering {
  int axis, depth;
  size_t batches, groups, length, picks;
  size_t slice_bytes;
} gathering;

/* Works out an op's output shape, as far as it can be known, and its geometry if the shapes are known. */
typedef tn_status (*gather_rule)(tn_call *call, tn_shape source, tn_dims *dims, gathering *geometry);

static gathering measure(const tn_call *call, tn_shape source, tn_shape tuples, int batch_dims, int axis, int depth) {
  if (!tn_shape_is_known(source) || !tn_shape_is_known(tuples)) return (gathering){0};
  return (gathering){.axis = axis,
                     .depth = depth,
                     .batches = (size_t)tn_dims_product(source, 0, batch_dims),
                     .groups = (size_t)tn_dims_product(source, batch_dims, axis),
                     .length = (size_t)tn_dims_product(source, axis, axis + depth),
                     .picks = (size_t)tn_dims_product(tuples, batch_dims, tuples.rank),
                     .slice_bytes = (size_t)tn_dims_product(source, axis + depth, source.rank) *
                                    tn_dtype_sizes[tn_call_output_dtype(call, 0)]};
}

/* A NULL `given_axis` stands for the first one after the batch dimensions. */
static tn_status rule_along(tn_call *call, tn_shape source, int64_t batch_dims, const tn_integers *given_axis,
                            tn_dims *dims, gathering *geometry) {
  tn_shape indices = call->inputs[1]->shape;
  TN_REQUIRE(call, source.rank != 0, "cannot gather from a scalar");
  if (source.rank < 0 || indices.rank < 0) return TN_OK;
  TN_REQUIRE(call, batch_dims >= -indices.rank && batch_dims <= indices.rank,
             "batch_dims is %" PRId64 ", but indices has shape %s", batch_dims, TN_SHAPE_TEXT(indices));
  int batch = (int)(batch_dims < 0 ? batch_dims + indices.rank : batch_dims), axis = batch;
  TN_REQUIRE(call, batch < source.rank, "batch_dims is %d, which leaves nothing of shape %s to gather along", batch,
             TN_SHAPE_TEXT(source));
  if (given_axis && !given_axis->is_known) {
    dims->rank = source.rank - 1 + indices.rank - batch;
    for (int i = 0; i < dims->rank; i++) dims->items[i] = TN_UNKNOWN;
    return TN_OK;
  }
  if (given_axis) TN_TRY(tn_wrap_axis(call, given_axis->items[0], source.rank, &axis));
  TN_REQUIRE(call, axis >= batch, "axis is %d, but must not be below batch_dims, which is %d", axis, batch);
  tn_shape source_batch = {batch, source.dims}, indices_batch = {batch, indices.dims};
  TN_REQUIRE(call, tn_shape_compatible(source_batch, indices_batch),
             "shape %s and the indices' shape %s must agree in their first %d dimensions", TN_SHAPE_TEXT(source),
             TN_SHAPE_TEXT(indices), batch);
  dims->rank = 0;
  for (int i = 0; i < batch; i++) dims->items[dims->rank++] = TN_MAX(source.dims[i], indices.dims[i]);
  tn_dims_append(dims, source, batch, axis);
  tn_dims_append(dims, indices, batch, indices.rank);
  tn_dims_append(dims, source, axis + 1, source.rank);
  *geometry = measure(call, source, indices, batch, axis, 1);
  return TN_OK;
}

static tn_status rule_first_axis(tn_call *call, tn_shape source, tn_dims *dims, gathering *geometry) {
  const tn_attr *batch_dims = tn_call_attr(call, "batch_dims");
  return rule_along(call, source, batch_dims ? batch_dims->as.integer : 0, NULL, dims, geometry);
}

static tn_status rule_given_axis(tn_call *call, tn_shape source, tn_dims *dims, gathering *geometry) {
  tn_integers axis;
  TN_TRY(tn_require_rank(call, 2, 0));
  TN_TRY(tn_read_integer(call, 2, &axis));
  return rule_along(call, source, tn_call_int(call, "batch_dims"), &axis, dims, geometry);
}

static tn_status rule_tuples(tn_call *call, tn_shape source, tn_dims *dims, gathering *geometry) {
  tn_shape indices = call->inputs[1]->shape;
  TN_REQUIRE(call, source.rank != 0 && indices.rank != 0, "neither the source nor indices may be a scalar");
  int64_t depth = tn_shape_dim(indices, -1);
  if (source.rank < 0 || depth < 0) return TN_OK;
  TN_REQUIRE(call, depth <= source.rank, "tuples of %" PRId64 " indices are too long for shape %s", depth,
             TN_SHAPE_TEXT(source));
  tn_shape tuples = {indices.rank - 1, indices.dims};
  tn_dims_copy(dims, tuples);
  tn_dims_append(dims, source, (int)depth, source.rank);
  *geometry = measure(call, source, tuples, 0, 0, (int)depth);
  TN_REQUIRE(call, !geometry->picks || tn_dims_product(source, 0, source.rank), "cannot gather from the empty shape %s",
             TN_SHAPE_TEXT(source));
  return TN_OK;
}

typedef struct gather_job {
  const gathering *geometry;
  const size_t *places; /* of each tuple among the `length` slices */
  const char *from;
  char *to;
} gather_job;

static void gather_slices(size_t begin, size_t end, size_t thread, void *user) {
  const gather_job *job = user;
  const gathering *g = job->geometry;
  (void)thread;
  for (size_t group = begin / g->picks, pick = begin % g->picks; begin < end; group++, pick = 0) {
    size_t count = TN_MIN(g->picks - pick, end - begin);
    tn_gather_runs(job->to + begin * g->slice_bytes, job->from + group * g->length * g->slice_bytes,
                   job->places + (g->batches > 1 ? group / g->groups * g->picks : 0) + pick, count, g->slice_bytes);
    begin += count;
  }
}

static tn_status gather(tn_call *call, const gathering *g, const tn_tensor *source, void *output) {
  if (!g->batches || !g->groups || !g->picks || !g->slice_bytes) return TN_OK;
  size_t tuples = g->batches * g->picks, *places = tn_call_memory(call, tuples, sizeof *places);
  if (!places) return tn_call_status(call);
  const tn_tensor *indices = call->inputs[1];
  for (size_t tuple = 0, at = 0; tuple < tuples; tuple++) {
    size_t place = 0;
    for (int axis = g->axis; axis < g->axis + g->depth; axis++, at++) {
      int64_t index = tn_index_at(indices, at), dim = source->shape.dims[axis];
      TN_REQUIRE(call, index >= 0 && index < dim,
                 "index %" PRId64 ", element %zu of indices, is not in [0, %" PRId64 ")", index, at, dim);
      place = place * (size_t)dim + (size_t)index;
    }
    places[tuple] = place;
  }
  gather_job job = {g, places, source->data, output};
  tn_call_parallel(call, tuples * g->groups, TN_BYTES_PER_TASK / g->slice_bytes + 1, gather_slices, &job);
  return TN_OK;
}

static tn_status check_with(tn_call *call, gather_rule rule) {
  gathering *geometry = tn_call_params(call, sizeof *geometry);
  if (!geometry) return tn_call_status(call);
  tn_dims dims;
  dims.rank = TN_UNKNOWN;
  TN_TRY(rule(call, call->inputs[0]->shape, &dims, geometry));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status check_gather(tn_call *call) { return check_with(call, rule_first_axis); }
static tn_status check_gather_v2(tn_call *call) { return check_with(call, rule_given_axis); }
static tn_status check_gather_nd(tn_call *call) { return check_with(call, rule_tuples); }

static tn_status run_gather(tn_call *call) {
  return gather(call, call->params, call->inputs[0], tn_call_output(call, 0));
}

static tn_status require_variable_dtype(tn_call *call, tn_dtype dtype) {
  TN_REQUIRE(call, dtype == tn_call_output_dtype(call, 0), "dtype is %s, but the variable holds %s",
             tn_dtype_name(tn_call_output_dtype(call, 0)), tn_dtype_name(dtype));
  return TN_OK;
}

static tn_status check_variable_with(tn_call *call, gather_rule rule) {
  const tn_tensor *content = tn_tensor_content(call->inputs[0]);
  if (!content) return TN_OK;
  TN_TRY(require_variable_dtype(call, content->dtype));
  gathering unused;
  tn_dims dims;
  dims.rank = TN_UNKNOWN;
  TN_TRY(rule(call, content->shape, &dims, &unused));
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

/* A variable may change its shape, so the geometry waits for its value. */
static tn_status run_variable_with(tn_call *call, gather_rule rule) {
  tn_variable *variable = tn_variable_of(call->inputs[0]);
  TN_REQUIRE(call, variable, "resource is not a variable");
  tn_tensor *value = tn_variable_fetch(call->scope, variable);
  if (!value) return tn_call_status(call);
  TN_TRY(tn_call_defer(call, value, tn_release_object)); /* strings in the output borrow from it until the op is done */
  TN_TRY(require_variable_dtype(call, value->dtype));
  gathering geometry = {0};
  tn_dims dims;
  dims.rank = TN_UNKNOWN;
  TN_TRY(rule(call, value->shape, &dims, &geometry));
  void *output = tn_call_output(call, 0);
  if (!output) output = tn_call_allocate(call, 0, tn_dims_shape(&dims));
  if (!output) return tn_call_status(call);
  TN_REQUIRE(call, tn_shape_equal(call->outputs[0]->shape, tn_dims_shape(&dims)),
             "the variable has shape %s, which is not the one that the graph expects", TN_SHAPE_TEXT(value->shape));
  return gather(call, &geometry, value, output);
}

static tn_status check_resource_gather(tn_call *call) { return check_variable_with(call, rule_first_axis); }
static tn_status run_resource_gather(tn_call *call) { return run_variable_with(call, rule_first_axis); }
static tn_status check_resource_gather_nd(tn_call *call) { return check_variable_with(call, rule_tuples); }
static tn_status run_resource_gather_nd(tn_call *call) { return run_variable_with(call, rule_tuples); }

#define VARIABLE_OP(...) TN_OP_ROW(TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_BORROWS, __VA_ARGS__)

/* Indices are verified whatever validate_indices says, as in TensorFlow. */
static const tn_op_def ops[] = {
    TN_ARRAY_OP("Gather", "params: Tparams, indices: Tindices", "output: Tparams",
                "validate_indices: bool = true, Tparams: type, Tindices: {indices}", check_gather, run_gather),
    TN_ARRAY_OP("GatherV2", "params: Tparams, indices: Tindices, axis: Taxis", "output: Tparams",
                "batch_dims: int = 0, Tparams: type, Tindices: {int16, indices}, Taxis: {indices}", check_gather_v2,
                run_gather),
    TN_ARRAY_OP("GatherNd", "params: Tparams, indices: Tindices", "output: Tparams",
                "Tparams: type, Tindices: {int16, indices}, bad_indices_policy: {'', 'DEFAULT', 'ERROR'} = ''",
                check_gather_nd, run_gather),
    VARIABLE_OP("ResourceGather", "resource: resource, indices: Tindices", "output: dtype",
                "batch_dims: int = 0, validate_indices: bool = true, dtype: type, Tindices: {indices}",
                check_resource_gather, run_resource_gather),
    VARIABLE_OP("ResourceGatherNd", "resource: resource, indices: Tindices", "output: dtype",
                "dtype: type, Tindices: {indices}", check_resource_gather_nd, run_resource_gather_nd),
};

tn_status tn_register_gather_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
