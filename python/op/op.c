/* The ops HostCall and HostCallStateless, which TensorFlow gains by loading this library. docs/formats.md has their
 * attrs. Nothing here touches Python. */
#include "bindings.h"
#include "tensorflow.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/kit.h>

enum { MOST_PORTS = 1024 };

typedef struct kernel {
  tn_scope *s; /* holds all below */
  int64_t key;
  const char *name, *prototype;
  tn_attrs attrs;
  /* Found by the first call, so that a branch that is not taken needs none, and a failure can be mended. */
  _Atomic(const binding *) binding;
} kernel;

static tn_status failure(const tn_scope *s) { return tn_error_code(s) ? tn_error_code(s) : TN_OUT_OF_MEMORY; }

static tn_status outcome(tn_scope *s, const tf_status *status) {
  return tf.GetCode(status) ? tn_fail(s, TN_INVALID_ARGUMENT, "%s", tf.Message(status)) : TN_OK;
}

/* Zeroed memory that lasts as long as the scope. */
static void *allocate(tn_scope *s, size_t count, size_t size) {
  void *block = calloc(count + 1, size);
  if (!block) tn_fail(s, TN_OUT_OF_MEMORY, "out of memory");
  return block && tn_tensor_wrap(s, TN_UINT8, TN_SHAPE(1), block, block, free) ? block : NULL;
}

static void describe_failure(tn_scope *s, const char *name, tf_status *status) {
  int code = TF_INVALID_ARGUMENT;
  if (failure(s) == TN_NOT_FOUND) code = TF_NOT_FOUND;
  if (failure(s) == TN_OUT_OF_MEMORY) code = TF_RESOURCE_EXHAUSTED;
  if (failure(s) == TN_HOST_FAILED) code = TF_UNKNOWN; /* as for an exception in a Python callback */
  tn_fail(s, failure(s), "Tenon's host call '%s': %s", name ? name : "", tn_error_message(s));
  tf.SetStatus(status, code, tn_error_message(s));
}

static const char *read_text(tn_scope *s, tf_node *node, const char *attr, tf_status *status) {
  int32_t count, length;
  tf.OpKernelConstruction_GetAttrSize(node, attr, &count, &length, status);
  char *text = outcome(s, status) == TN_OK ? allocate(s, (size_t)length, 1) : NULL;
  if (text) tf.OpKernelConstruction_GetAttrString(node, attr, text, (size_t)length, status);
  return outcome(s, status) == TN_OK ? text : NULL;
}

/* As a vector of strings. */
static const tn_tensor *read_texts(tn_scope *s, tf_node *node, const char *attr, tf_status *status) {
  int32_t count, bytes;
  tf.OpKernelConstruction_GetAttrSize(node, attr, &count, &bytes, status);
  if (outcome(s, status) != TN_OK) return NULL;
  if (count <= 0) return tn_tensor_copy(s, TN_STRING, TN_SHAPE(0), NULL);
  char **starts = allocate(s, (size_t)count, sizeof *starts), *storage = allocate(s, (size_t)bytes, 1);
  size_t *lengths = allocate(s, (size_t)count, sizeof *lengths);
  tn_string *texts = allocate(s, (size_t)count, sizeof *texts);
  if (!starts || !storage || !lengths || !texts) return NULL;
  tf.OpKernelConstruction_GetAttrStringList(node, attr, starts, lengths, count, storage, (size_t)bytes, status);
  if (outcome(s, status) != TN_OK) return NULL;
  for (int32_t i = 0; i < count; i++) texts[i] = (tn_string){lengths[i], starts[i]};
  return tn_tensor_copy(s, TN_STRING, TN_SHAPE(count), texts);
}

static tn_status parse_attr(tn_scope *s, const char *name, tn_dtype dtype, tn_string literal, tn_attr *attr) {
  static const tn_attr_kind kinds[TN_BOOL + 1] = {
      [TN_INT64] = TN_ATTR_INT, [TN_FLOAT64] = TN_ATTR_FLOAT, [TN_BOOL] = TN_ATTR_BOOL, [TN_STRING] = TN_ATTR_STRING};
  if (dtype > TN_BOOL || !kinds[dtype] || *name == '_')
    return tn_fail(s, TN_INVALID_ARGUMENT, "attr '%s' has a name or a type that is not allowed", name);
  const tn_tensor *spec = tn_tensor_spec(s, dtype, TN_ANY_SHAPE, NULL);
  const tn_tensor *value = spec ? tn_literal_parse(s, literal.bytes, literal.length, spec) : NULL;
  if (!value) return tn_fail(s, failure(s), "attr '%s': %s", name, tn_error_message(s));
  *attr = tn_attr_list(name, kinds[dtype], tn_tensor_count(value), tn_tensor_data(value));
  attr->is_list = tn_tensor_shape(value).rank > 0;
  if (!attr->is_list) memcpy(&attr->as, tn_tensor_data(value), tn_dtype_size(dtype));
  return TN_OK;
}

static tn_status read_attrs(tn_scope *s, tf_node *node, tn_attrs *attrs, tf_status *status) {
  const tn_tensor *names = read_texts(s, node, "attr_names", status);
  const tn_tensor *values = names ? read_texts(s, node, "attr_values", status) : NULL;
  if (!values) return failure(s);
  size_t count = tn_tensor_count(names);
  if (tn_tensor_count(values) != count) return tn_fail(s, TN_INVALID_ARGUMENT, "each attr must have one value");
  tn_dtype *types = allocate(s, count, sizeof *types);
  tn_attr *items = allocate(s, count, sizeof *items);
  if (!types || !items) return failure(s);
  tf.OpKernelConstruction_GetAttrTypeList(node, "attr_types", types, (int)count, status);
  TN_TRY(outcome(s, status));
  const tn_string *name = tn_tensor_data(names), *literal = tn_tensor_data(values);
  for (size_t i = 0; i < count; i++) TN_TRY(parse_attr(s, name[i].bytes, types[i], literal[i], &items[i]));
  *attrs = (tn_attrs){count, items};
  return TN_OK;
}

static tn_status read_node(kernel *k, tf_node *node, tf_status *status) {
  k->name = read_text(k->s, node, "host_name", status);
  k->prototype = k->name ? read_text(k->s, node, "prototype", status) : NULL;
  if (!k->prototype) return failure(k->s);
  tf.OpKernelConstruction_GetAttrInt64(node, "host_key", &k->key, status);
  TN_TRY(outcome(k->s, status));
  return read_attrs(k->s, node, &k->attrs, status);
}

static void *create(tf_node *node) {
  tn_scope *s = op_scope_new();
  kernel *k = allocate(s, 1, sizeof *k);
  tf_status *status = tf.NewStatus();
  if (k) k->s = s;
  if (!k || read_node(k, node, status) != TN_OK) {
    describe_failure(s, k ? k->name : NULL, status);
    tf.OpKernelConstruction_Failure(node, status);
    tn_scope_free(s);
    k = NULL;
  }
  tf.DeleteStatus(status);
  return k;
}

static void destroy(void *k) {
  if (k) tn_scope_free(((kernel *)k)->s);
}

static tn_tensor *take_strings(tn_scope *s, tn_shape shape, const tf_tensor *tensor) {
  size_t count = (size_t)tf.TensorElementCount(tensor);
  const tf_string *from = tf.TensorData(tensor);
  tn_string *strings = allocate(s, count, sizeof *strings);
  if (!strings) return NULL;
  for (size_t i = 0; i < count; i++)
    strings[i] = (tn_string){tf.StringGetSize(&from[i]), tf.StringGetDataPointer(&from[i])};
  return tn_tensor_copy(s, TN_STRING, shape, strings);
}

/* The call keeps its inputs' elements, so they are only lent. */
static tn_tensor *take_input(tn_scope *s, const tf_tensor *tensor) {
  int64_t dims[TN_MAX_RANK];
  tn_shape shape = {tf.NumDims(tensor), dims};
  tn_dtype dtype = tf.TensorType(tensor);
  if (shape.rank > TN_MAX_RANK) {
    tn_fail(s, TN_LIMIT_EXCEEDED, "an input has %d dimensions, and the limit is %d", shape.rank, TN_MAX_RANK);
    return NULL;
  }
  for (int axis = 0; axis < shape.rank; axis++) dims[axis] = tf.Dim(tensor, axis);
  if (dtype == TN_STRING) return take_strings(s, shape, tensor);
  if (!tf.TensorElementCount(tensor)) return tn_tensor_copy(s, dtype, shape, NULL);
  return tn_tensor_wrap(s, dtype, shape, tf.TensorData(tensor), NULL, NULL);
}

static tn_status give_output(tn_scope *s, tf_call *call, int index, const tn_tensor *value, tf_status *status) {
  tn_dtype dtype = tn_tensor_dtype(value), declared = tf.ExpectedOutputDataType(call, index);
  if (dtype != declared || dtype == TN_RESOURCE || dtype == TN_VARIANT)
    return tn_fail(s, TN_INVALID_ARGUMENT, "output %d is %s, which the node (%s) cannot give", index,
                   tn_dtype_name(dtype), tn_dtype_name(declared));
  tn_shape shape = tn_tensor_shape(value);
  size_t count = tn_tensor_count(value);
  size_t bytes = count * (dtype == TN_STRING ? sizeof(tf_string) : tn_dtype_size(dtype));
  tf_tensor *output = tf.AllocateOutput(call, index, dtype, shape.dims, shape.rank, bytes, status);
  if (!output) return tn_fail(s, TN_OUT_OF_MEMORY, "%s", tf.Message(status));
  if (dtype == TN_STRING) {
    const tn_string *from = tn_tensor_data(value);
    tf_string *to = tf.TensorData(output);
    for (size_t i = 0; i < count; i++) tf.StringCopy(&to[i], from[i].bytes, from[i].length);
  } else if (bytes) {
    memcpy(tf.TensorData(output), tn_tensor_data(value), bytes);
  }
  tf.DeleteTensor(output);
  return TN_OK;
}

static tn_status run(tn_scope *s, const kernel *k, const tn_host *host, tf_call *call, tf_status *status) {
  int input_count = tf.NumInputs(call), output_count = tf.NumOutputs(call);
  tn_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
  if (input_count > MOST_PORTS || output_count > MOST_PORTS)
    return tn_fail(s, TN_LIMIT_EXCEEDED, "the node has more than %d inputs or outputs", MOST_PORTS);
  for (int i = 0; i < input_count; i++) {
    tf_tensor *input = NULL;
    tf.GetInput(call, i, &input, status);
    TN_TRY(outcome(s, status));
    inputs[i] = take_input(s, input);
    tf.DeleteTensor(input);
    if (!inputs[i]) return failure(s);
  }
  TN_TRY(tn_host_call(s, host, (tn_list){(size_t)input_count, inputs}, k->attrs, (size_t)output_count, outputs));
  for (int i = 0; i < output_count; i++) TN_TRY(give_output(s, call, i, outputs[i], status));
  return TN_OK;
}

static const binding *binding_of(kernel *k, tf_status *status) {
  const binding *found = atomic_load(&k->binding);
  if (found) return found;
  tn_scope *s = op_scope_new();
  found = binding_find(s, k->key, k->name, k->prototype);
  if (found)
    atomic_store(&k->binding, found);
  else
    describe_failure(s, k->name, status);
  tn_scope_free(s);
  return found;
}

/* Any number of threads may be here for one kernel. */
static void compute(void *user, tf_call *call) {
  kernel *k = user;
  tf_status *status = tf.NewStatus();
  const binding *bound = binding_of(k, status);
  if (bound) {
    tn_scope *s = tn_scope_new(bound->context);
    if (run(s, k, bound->host, call, status) != TN_OK) describe_failure(s, k->name, status);
    tn_scope_free(s);
  }
  if (tf.GetCode(status)) tf.OpKernelContext_Failure(call, status);
  tf.DeleteStatus(status);
}

static void register_op(const char *op_type, bool is_stateful, tf_status *status) {
  static const char *const attrs[] = {"Tin: list(type) >= 0",
                                      "Tout: list(type) >= 0",
                                      "host_name: string",
                                      "prototype: string",
                                      "host_key: int = 0",
                                      "attr_names: list(string) = []",
                                      "attr_types: list(type) >= 0 = []",
                                      "attr_values: list(string) = []"};
  tf_op_builder *op = tf.NewOpDefinitionBuilder(op_type);
  tf.OpDefinitionBuilderAddInput(op, "input: Tin");
  tf.OpDefinitionBuilderAddOutput(op, "output: Tout");
  for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++) tf.OpDefinitionBuilderAddAttr(op, attrs[i]);
  if (is_stateful) tf.OpDefinitionBuilderSetIsStateful(op, true); /* TensorFlow takes false for true */
  /* A shape function in C cannot read the prototype. Python sets the shapes, and TensorFlow saves them. */
  tf.OpDefinitionBuilderSetShapeInferenceFunction(op, tf.ShapeInferenceContextSetUnknownShape);
  tf.RegisterOpDefinition(op, status);
  if (!tf.GetCode(status))
    tf.RegisterKernelBuilder(op_type, tf.NewKernelBuilder(op_type, "CPU", create, compute, destroy), status);
}

/* Loading a library gives no way to report a failure. */
__attribute__((constructor)) static void register_ops(void) {
  const char *missing = tf_find_functions();
  if (missing) {
    fprintf(stderr, "tenon: the op is not registered: no TensorFlow with %s is loaded\n", missing);
    return;
  }
  tf_status *status = tf.NewStatus();
  register_op("HostCall", true, status);
  if (!tf.GetCode(status)) register_op("HostCallStateless", false, status);
  if (tf.GetCode(status)) fprintf(stderr, "tenon: the op is not registered: %s\n", tf.Message(status));
  tf.DeleteStatus(status);
}
