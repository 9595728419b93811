/* The ops on lookup tables. A first-generation handle is a string in a file, but a resource here, like the others. */
#include "executor/tensor/resource.h"
#include "ops/builtin.h"
#include "ops/lookup/lookup.h"

static tn_lookup_spec spec_of(const tn_call *call) {
  const tn_attr *shape = tn_op_attr_def(call->use->op, "value_shape") ? tn_call_attr(call, "value_shape") : NULL;
  tn_lookup_style style = *(const tn_lookup_style *)tn_call_user(call);
  const tn_attr *key_type = tn_call_attr(call, "key_dtype");
  return (tn_lookup_spec){style, style == TN_LOOKUP_DENSE ? call->inputs[0]->dtype : key_type->as.type,
                          tn_call_attr(call, "value_dtype")->as.type, shape ? shape->as.shape : TN_SCALAR};
}

static const tn_tensor *given_table(const tn_call *call) {
  const tn_attr *given = tn_call_attr(call, TN_ATTR_TABLE);
  return given && given->kind == TN_ATTR_TENSOR && !given->is_list ? given->as.tensor : NULL;
}

static tn_status give_table(tn_call *call, const tn_tensor *handle) {
  tn_lookup_spec spec = spec_of(call);
  tn_lookup *table = tn_lookup_of(call->scope, handle);
  TN_TRY(table ? tn_lookup_match(call->scope, table, &spec) : tn_call_status(call));
  if (call->input_count) TN_TRY(tn_lookup_reserve(call->scope, table, tn_call_inputs(call)));
  return tn_call_set_output(call, 0, handle);
}

static tn_status check_table(tn_call *call) {
  return given_table(call) && !call->input_count ? give_table(call, given_table(call)) : tn_check_scalars(call);
}

static tn_status run_table(tn_call *call) {
  if (given_table(call)) return give_table(call, given_table(call));
  tn_lookup_spec spec = spec_of(call);
  tn_tensor *handle =
      tn_resource_share(call->scope, tn_lookup_new(call->scope, &spec), tn_call_string(call, "shared_name"));
  tn_status status = handle ? give_table(call, handle) : tn_call_status(call);
  tn_release(handle);
  return status;
}

tn_lookup_style tn_lookup_style_of(const tn_op *op) {
  return op && op->def.kernel == run_table ? *(const tn_lookup_style *)op->def.user : TN_NO_LOOKUP;
}

static tn_lookup *table_of(tn_call *call) { return tn_lookup_of(call->scope, call->inputs[0]); }

static tn_status check_find(tn_call *call) {
  const tn_tensor *value = tn_tensor_content(call->inputs[0]);
  tn_shape keys = call->inputs[1]->shape;
  if (!value || value->shape.rank < 0 || keys.rank < 0) return TN_OK;
  tn_dims dims;
  tn_dims_copy(&dims, keys);
  tn_dims_append(&dims, value->shape, 0, value->shape.rank);
  return tn_call_set_shape(call, 0, tn_dims_shape(&dims));
}

static tn_status run_find(tn_call *call) {
  tn_lookup *table = table_of(call);
  return tn_call_give(call, 0, table ? tn_lookup_find(call->scope, table, call->inputs[1], call->inputs[2]) : NULL);
}

static tn_status run_insert(tn_call *call) {
  tn_lookup *table = table_of(call);
  return table ? tn_lookup_insert(call->scope, table, call->inputs[1], call->inputs[2]) : tn_call_status(call);
}

static tn_status run_remove(tn_call *call) {
  tn_lookup *table = table_of(call);
  return table ? tn_lookup_remove(call->scope, table, call->inputs[1]) : tn_call_status(call);
}

static tn_status run_import(tn_call *call) {
  tn_lookup *table = table_of(call);
  return table ? tn_lookup_import(call->scope, table, call->inputs[1], call->inputs[2]) : tn_call_status(call);
}

static tn_status check_initialize(tn_call *call) { return tn_require_rank(call, 1, 1); }

static tn_status run_size(tn_call *call) {
  tn_lookup *table = table_of(call);
  return table ? tn_give_integers(call, 0, TN_SCALAR, &(int64_t){(int64_t)tn_lookup_size(table)})
               : tn_call_status(call);
}

static tn_status run_export(tn_call *call) {
  tn_lookup *table = table_of(call);
  tn_tensor *entries[2] = {0};
  tn_status status = table ? tn_lookup_export(call->scope, table, entries) : tn_call_status(call);
  for (size_t i = 0; i < TN_COUNT_OF(entries); i++) {
    if (!status) status = tn_call_set_output(call, i, entries[i]);
    tn_release(entries[i]);
  }
  return status;
}

enum { ON_TABLE = TN_OP_STATEFUL | TN_OP_EFFECT_ON_INPUTS | TN_OP_SPARES_VARIABLES | TN_OP_MAKES_OUTPUTS };

static const tn_lookup_style styles[] = {TN_NO_LOOKUP, TN_LOOKUP_STATIC, TN_LOOKUP_MUTABLE, TN_LOOKUP_DENSE};

#define HANDLE "table_handle: resource"
#define NAMES "container: string = '', shared_name: string = '', use_node_name_sharing: bool = false, "
#define TYPES "key_dtype: type, value_dtype: type"
#define SHAPE ", value_shape: shape = []"
#define BUCKETS ", initial_num_buckets: int = 131072, max_load_factor: float = 0.8"
#define RESERVED "empty_key: key_dtype, deleted_key: key_dtype"
#define TABLE(name, style, inputs, attrs)                                                                              \
  TN_OP_ROW(ON_TABLE, name, inputs, HANDLE, attrs, check_table, run_table, .user = (void *)&styles[style])
#define TABLES(name, style, attrs)                                                                                     \
  TABLE(name, style, NULL, NAMES attrs), TABLE(name "V2", style, NULL, NAMES attrs),                                   \
      TABLE("Anonymous" name, style, NULL, attrs)
#define BOTH(name, ...) TN_OP_ROW(ON_TABLE, name, __VA_ARGS__), TN_OP_ROW(ON_TABLE, name "V2", __VA_ARGS__)

static const tn_op_def ops[] = {
    TABLES("HashTable", TN_LOOKUP_STATIC, TYPES),
    TABLES("MutableHashTable", TN_LOOKUP_MUTABLE, TYPES),
    TABLES("MutableHashTableOfTensors", TN_LOOKUP_MUTABLE, TYPES SHAPE),
    TABLE("MutableDenseHashTable", TN_LOOKUP_DENSE, "empty_key: key_dtype", NAMES TYPES SHAPE BUCKETS),
    TABLE("MutableDenseHashTableV2", TN_LOOKUP_DENSE, RESERVED, NAMES TYPES SHAPE BUCKETS),
    TABLE("AnonymousMutableDenseHashTable", TN_LOOKUP_DENSE, RESERVED, TYPES SHAPE BUCKETS),
    BOTH("LookupTableFind", HANDLE ", keys: Tin, default_value: Tout", "values: Tout", "Tin: type, Tout: type",
         check_find, run_find),
    BOTH("LookupTableInsert", HANDLE ", keys: Tin, values: Tout", NULL, "Tin: type, Tout: type", NULL, run_insert),
    BOTH("LookupTableImport", HANDLE ", keys: Tin, values: Tout", NULL, "Tin: type, Tout: type", NULL, run_import),
    BOTH("InitializeTable", HANDLE ", keys: Tkey, values: Tval", NULL, "Tkey: type, Tval: type", check_initialize,
         run_import),
    BOTH("LookupTableSize", HANDLE, "size: int64", NULL, tn_check_scalars, run_size),
    BOTH("LookupTableExport", HANDLE, "keys: Tkeys, values: Tvalues", "Tkeys: type, Tvalues: type", NULL, run_export),
    TN_OP_ROW(ON_TABLE, "LookupTableRemoveV2", HANDLE ", keys: Tin", NULL, "Tin: type", NULL, run_remove),
};

tn_status tn_register_lookup_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
