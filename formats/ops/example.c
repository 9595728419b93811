/* Parsing tf.Example and tf.SequenceExample. Each feature that is asked for is gathered into a ragged column, which is
 * then given as a dense, a sparse or a ragged output. */
#include "formats/ops/register.h"
#include "formats/proto.h"
#include "ops/strings/strings.h"

enum { FEATURES = 1, FEATURE_LISTS = 2, ENTRY = 1, KEY = 1, VALUE = 2, ITEM = 1 };
enum { NO_LIST, BYTES_LIST, FLOAT_LIST, INT64_LIST };

typedef enum form { SPARSE, DENSE, RAGGED } form;

/* What the ops call the parts of one form of feature; the first output has the values. */
typedef struct group {
  form form;
  bool has_steps; /* it is of the feature lists of a sequence */
  const char *keys, *outputs[3], *shapes, *defaults;
} group;

#define GROUPS(prefix, has_steps, ...)                                                                                 \
  {SPARSE, has_steps, prefix "sparse_keys", {prefix "sparse_values", prefix "sparse_indices", prefix "sparse_shapes"}, \
   "",     ""},                                                                                                        \
      {DENSE,                                                                                                          \
       has_steps,                                                                                                      \
       prefix "dense_keys",                                                                                            \
       {prefix "dense_values", prefix "dense_lengths", ""},                                                            \
       prefix "dense_shapes",                                                                                          \
       prefix "dense_defaults"},                                                                                       \
  {                                                                                                                    \
    RAGGED, has_steps, prefix "ragged_keys", {prefix "ragged_values", __VA_ARGS__}, "", ""                             \
  }

static const group groups[] = {
    GROUPS("", false, "ragged_row_splits", ""), GROUPS("context_", false, "context_ragged_row_splits", ""),
    GROUPS("feature_list_", true, "feature_list_ragged_inner_splits", "feature_list_ragged_outer_splits")};

#define NO_OUTPUT SIZE_MAX

typedef struct feature {
  const group *group;
  size_t number; /* in its group */
  tn_dtype dtype;
  size_t outputs[3];
  /* Of a dense one: */
  tn_shape shape;  /* without the first dimension if that varies */
  bool is_varying; /* so that it is padded with the default */
  size_t default_input;
} feature;

typedef struct request {
  bool is_batch;
  size_t count;
  feature features[];
} request;

static size_t output_length(const tn_call *call, const char *name) {
  const tn_op *op = call->use->op;
  for (size_t i = 0; i < op->output_count; i++)
    if (!strcmp(op->outputs[i].name, name)) return tn_op_arg_length(call->use, &op->outputs[i], call->input_count);
  return NO_OUTPUT;
}

static size_t group_size(const tn_call *call, const group *g) {
  size_t length = output_length(call, g->outputs[0]);
  return length == NO_OUTPUT ? 0 : length;
}

static tn_status check_dense(tn_call *call, feature *f, int64_t rows, bool is_batch) {
  f->shape = tn_call_attr(call, f->group->shapes)->as.shapes[f->number];
  f->is_varying = !f->group->has_steps && f->shape.rank > 0 && f->shape.dims[0] < 0;
  if (f->is_varying) f->shape = (tn_shape){f->shape.rank - 1, f->shape.dims + 1};
  TN_REQUIRE(call, tn_shape_is_known(f->shape), "%s[%zu] is not known well enough", f->group->shapes, f->number);
  int64_t count = 1;
  for (int i = 0; i < f->shape.rank; i++) TN_TRY(tn_dims_multiply(call, count, TN_MAX(f->shape.dims[i], 1), &count));
  f->default_input = tn_first_input(call, f->group->defaults) + f->number;
  if (f->is_varying) TN_TRY(tn_require_single(call, f->default_input));
  tn_shape given = f->group->has_steps || f->is_varying ? TN_ANY_SHAPE : call->inputs[f->default_input]->shape;
  if (tn_shape_is_known(given) && tn_dims_product(given, 0, given.rank))
    TN_TRY(tn_require_shape(call, f->default_input, f->shape));
  if (call->inputs[0]->shape.rank < 0) return TN_OK;
  tn_dims dims = {is_batch, {rows}};
  if (f->outputs[1] != NO_OUTPUT) TN_TRY(tn_call_set_shape(call, f->outputs[1], tn_dims_shape(&dims)));
  if (f->is_varying || f->group->has_steps) dims.items[dims.rank++] = TN_UNKNOWN;
  tn_dims_append(&dims, f->shape, 0, f->shape.rank);
  return tn_call_set_shape(call, f->outputs[0], tn_dims_shape(&dims));
}

static tn_status check_feature(tn_call *call, feature *f, bool is_batch) {
  tn_shape serialized = call->inputs[0]->shape;
  if (f->group->form == DENSE) return check_dense(call, f, is_batch ? serialized.dims[0] : 1, is_batch);
  for (size_t i = 0; i < TN_COUNT_OF(f->outputs); i++)
    if (f->outputs[i] != NO_OUTPUT && (f->group->form == RAGGED || !i))
      TN_TRY(tn_call_set_shape(call, f->outputs[i], TN_SHAPE(TN_UNKNOWN)));
  if (f->group->form == RAGGED) return TN_OK;
  int64_t rank = serialized.rank < 0 ? TN_UNKNOWN : 1 + is_batch + f->group->has_steps;
  TN_TRY(tn_call_set_shape(call, f->outputs[1], TN_SHAPE(TN_UNKNOWN, rank)));
  return tn_call_set_shape(call, f->outputs[2], TN_SHAPE(rank));
}

static tn_status check_group(tn_call *call, const group *g, request *r) {
  size_t count = group_size(call, g), firsts[TN_COUNT_OF(g->outputs)];
  if (output_length(call, g->outputs[0]) == NO_OUTPUT) return TN_OK;
  for (size_t i = 0; i < TN_COUNT_OF(firsts); i++) {
    size_t length = output_length(call, g->outputs[i]);
    TN_REQUIRE(call, length == count || length == NO_OUTPUT, "the attrs are for %zu %s, but %zu %s", count,
               g->outputs[0], length, g->outputs[i]);
    firsts[i] = length == NO_OUTPUT ? NO_OUTPUT : tn_first_output(call, g->outputs[i]);
  }
  TN_REQUIRE(call, g->form != DENSE || tn_call_attr(call, g->shapes)->count == count, "%s must have %zu items",
             g->shapes, count);
  for (size_t number = 0; number < count; number++) {
    feature *f = &r->features[r->count++];
    *f = (feature){.group = g, .number = number, .dtype = tn_call_output_dtype(call, firsts[0] + number)};
    for (size_t i = 0; i < TN_COUNT_OF(firsts); i++)
      f->outputs[i] = firsts[i] == NO_OUTPUT ? NO_OUTPUT : firsts[i] + number;
    TN_TRY(check_feature(call, f, r->is_batch));
  }
  return TN_OK;
}

static tn_status check_examples(tn_call *call, int least_rank, int most_rank) {
  TN_TRY(tn_require_ranks(call, 0, least_rank, most_rank));
  size_t count = 0;
  for (size_t i = 0; i < TN_COUNT_OF(groups); i++) count += group_size(call, &groups[i]);
  request *r = tn_call_params(call, sizeof *r + count * sizeof *r->features);
  if (!r) return tn_call_status(call);
  r->is_batch = call->inputs[0]->shape.rank == 1;
  for (size_t i = 0; i < TN_COUNT_OF(groups); i++) TN_TRY(check_group(call, &groups[i], r));
  return TN_OK;
}

static tn_status check_single(tn_call *call) { return check_examples(call, 0, 0); }
static tn_status check_batch(tn_call *call) { return check_examples(call, 1, 1); }
static tn_status check_either(tn_call *call) { return check_examples(call, 0, 1); }

/* Gathering */

/* A cell is one Feature: an example's, or a step's. */
typedef struct column {
  const feature *feature;
  tn_string key;
  tn_bytes found; /* in the example at hand; `at` is NULL if it has no such key */
  bool may_be_missing;
  tn_blob values, cell_ends, example_ends; /* the ends are int64_t, after a 0 */
} column;

typedef struct parser {
  tn_call *call;
  const request *request;
  column *columns;
  tn_table keys;
} parser;

static int64_t count_of(const tn_blob *ends) { return (int64_t)(ends->length / sizeof(int64_t)) - 1; }
static const int64_t *ends_of(const tn_blob *ends) { return (const void *)ends->bytes; }
static int64_t value_count(const column *c) { return (int64_t)(c->values.length / tn_dtype_sizes[c->feature->dtype]); }
static tn_status add_end(tn_call *call, tn_blob *ends, int64_t end) {
  return tn_blob_append(call, ends, &end, sizeof end);
}

static tn_status refuse_damaged(tn_call *call) {
  return tn_call_fail(call, TN_INVALID_ARGUMENT, "its bytes are cut short or damaged");
}

static tn_string string_in(tn_bytes bytes) { return (tn_string){tn_bytes_left(bytes), (const char *)bytes.at}; }
static bool has_length(const tn_field *field) { return field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED; }

static tn_status add_item(tn_call *call, column *c, tn_field item) {
  tn_dtype dtype = c->feature->dtype;
  if (dtype == TN_STRING) {
    tn_string text = string_in(item.bytes);
    return has_length(&item) ? tn_blob_append(call, &c->values, &text, sizeof text) : refuse_damaged(call);
  }
  if (dtype == TN_FLOAT32) {
    uint32_t bits = (uint32_t)item.value;
    if (item.wire_type == PROTOBUF_C_WIRE_TYPE_32BIT) return tn_blob_append(call, &c->values, &bits, sizeof bits);
    if (!has_length(&item) || tn_bytes_left(item.bytes) % sizeof bits) return refuse_damaged(call);
    return tn_blob_append(call, &c->values, item.bytes.at, tn_bytes_left(item.bytes));
  }
  if (item.wire_type == PROTOBUF_C_WIRE_TYPE_VARINT) return add_end(call, &c->values, (int64_t)item.value);
  if (!has_length(&item)) return refuse_damaged(call);
  while (tn_bytes_left(item.bytes))
    TN_TRY(tn_take_varint(&item.bytes, &item.value) ? add_end(call, &c->values, (int64_t)item.value)
                                                    : refuse_damaged(call));
  return TN_OK;
}

/* Adds the values of a Feature, and says whether it has a list at all. */
static tn_status add_values(tn_call *call, column *c, tn_bytes bytes, bool *has_list) {
  static const tn_dtype types[] = {[BYTES_LIST] = TN_STRING, [FLOAT_LIST] = TN_FLOAT32, [INT64_LIST] = TN_INT64};
  *has_list = false;
  for (tn_field list, item; bytes.at != bytes.end;) {
    if (!tn_take_field(&bytes, &list) || !has_length(&list) || list.number == NO_LIST || list.number > INT64_LIST)
      return refuse_damaged(call);
    TN_REQUIRE(call, types[list.number] == c->feature->dtype, "it holds %s, not %s", tn_dtype_name(types[list.number]),
               tn_dtype_name(c->feature->dtype));
    *has_list = true;
    while (tn_bytes_left(list.bytes))
      TN_TRY(tn_take_field(&list.bytes, &item) && item.number == ITEM ? add_item(call, c, item) : refuse_damaged(call));
  }
  return TN_OK;
}

static tn_status add_cell(tn_call *call, column *c, tn_bytes bytes) {
  const feature *f = c->feature;
  int64_t start = value_count(c);
  bool has_list;
  TN_TRY(add_values(call, c, bytes, &has_list));
  if (f->group->form != DENSE) return add_end(call, &c->cell_ends, value_count(c));
  int64_t count = value_count(c) - start, wanted = tn_dims_product(f->shape, 0, f->shape.rank);
  if (!has_list && !f->is_varying && !f->group->has_steps) {
    const tn_tensor *fallback = call->inputs[f->default_input];
    TN_REQUIRE(call, fallback->count || !wanted, "it is required, but missing");
    TN_TRY(tn_blob_append(call, &c->values, fallback->data, tn_tensor_bytes(fallback)));
  } else {
    TN_REQUIRE(call, f->is_varying && wanted ? count % wanted == 0 : count == wanted,
               "its %" PRId64 " values do not fit the shape %s", count, TN_SHAPE_TEXT(f->shape));
  }
  return add_end(call, &c->cell_ends, value_count(c));
}

static tn_status add_found(tn_call *call, column *c) {
  if (!c->feature->group->has_steps) return add_cell(call, c, c->found);
  TN_REQUIRE(call, c->found.at || c->may_be_missing, "it is required, but missing");
  for (tn_field step; c->found.at != c->found.end;)
    TN_TRY(tn_take_field(&c->found, &step) && step.number == ITEM && has_length(&step) ? add_cell(call, c, step.bytes)
                                                                                       : refuse_damaged(call));
  return add_end(call, &c->example_ends, count_of(&c->cell_ends));
}

/* Notes the entries of a map that are asked for; the last of a key holds. False if the map is damaged. */
static bool find_entries(parser *p, tn_bytes map, bool has_steps) {
  for (tn_field entry, part; map.at != map.end;) {
    if (!tn_take_field(&map, &entry) || entry.number != ENTRY || !has_length(&entry)) return false;
    tn_bytes parts[] = {[KEY] = {map.at, map.at}, [VALUE] = {map.at, map.at}};
    while (entry.bytes.at != entry.bytes.end) {
      if (!tn_take_field(&entry.bytes, &part) || (part.number != KEY && part.number != VALUE) || !has_length(&part))
        return false;
      parts[part.number] = part.bytes;
    }
    tn_string key = string_in(parts[KEY]);
    uint64_t hash = tn_hash_bytes(key.bytes, key.length);
    uint32_t index;
    for (size_t cursor = 0; tn_table_next(&p->keys, hash, &cursor, &index);) {
      column *c = &p->columns[index];
      if (c->feature->group->has_steps == has_steps && tn_strings_equal(c->key, key)) c->found = parts[VALUE];
    }
  }
  return true;
}

static tn_status add_example(parser *p, tn_string serialized) {
  const uint8_t *start = (const uint8_t *)serialized.bytes;
  tn_bytes bytes = {start, start + serialized.length};
  for (tn_field field; bytes.at != bytes.end;) {
    if (!tn_take_field(&bytes, &field)) return refuse_damaged(p->call);
    if ((field.number == FEATURES || field.number == FEATURE_LISTS) &&
        !find_entries(p, field.bytes, field.number == FEATURE_LISTS))
      return refuse_damaged(p->call);
  }
  for (column *c = p->columns; c < p->columns + p->request->count; c++) {
    if (add_found(p->call, c)) return tn_fail_within(p->call->scope, "feature '%.*s'", TN_EXCERPT(c->key));
    c->found = (tn_bytes){0};
  }
  return tn_call_poll(p->call);
}

/* Strings that the ops variously have as an attr, a list of scalars or a vector. */
static tn_status list_strings(tn_call *call, const char *name, const tn_string **items, size_t *count) {
  const tn_attr *attr = tn_call_attr(call, name);
  tn_list inputs = tn_input_list(call, name);
  tn_blob all = {0};
  if (attr) TN_TRY(tn_blob_append(call, &all, attr->as.strings, attr->count * sizeof **items));
  for (size_t i = 0; i < inputs.count; i++)
    TN_TRY(tn_blob_append(call, &all, inputs.items[i]->data, tn_tensor_bytes(inputs.items[i])));
  *items = (const void *)all.bytes;
  *count = all.length / sizeof **items;
  return TN_OK;
}

/* The newest op has a flag for each dense feature list; the others list the keys. */
static tn_status note_whether_required(tn_call *call, column *c) {
  static const char name[] = "feature_list_dense_missing_assumed_empty";
  c->may_be_missing = c->feature->group->form != DENSE;
  if (c->may_be_missing) return TN_OK;
  tn_list flags = tn_input_list(call, name);
  if (flags.count && flags.items[0]->dtype == TN_BOOL) {
    TN_REQUIRE(call, c->feature->number < flags.items[0]->count, "%s is too short", name);
    c->may_be_missing = tn_tensor_integer(flags.items[0], c->feature->number);
    return TN_OK;
  }
  const tn_string *keys;
  size_t count;
  TN_TRY(list_strings(call, name, &keys, &count));
  for (size_t i = 0; i < count; i++) c->may_be_missing |= tn_strings_equal(keys[i], c->key);
  return TN_OK;
}

static tn_status start_columns(parser *p) {
  tn_call *call = p->call;
  const tn_string *keys = NULL;
  size_t key_count = 0;
  for (size_t i = 0; i < p->request->count; i++) {
    const feature *f = &p->request->features[i];
    if (!keys || !f->number) {
      TN_TRY(list_strings(call, f->group->keys, &keys, &key_count));
      TN_REQUIRE(call, keys && key_count == group_size(call, f->group), "there are %zu %s, but the attrs are for %zu",
                 key_count, f->group->keys, group_size(call, f->group));
    }
    column *c = &p->columns[i];
    *c = (column){.feature = f, .key = keys[f->number]};
    TN_TRY(add_end(call, &c->cell_ends, 0));
    if (f->group->has_steps) TN_TRY(add_end(call, &c->example_ends, 0));
    if (f->group->has_steps) TN_TRY(note_whether_required(call, c));
    TN_TRY(tn_table_add(call->scope, &p->keys, tn_hash_bytes(c->key.bytes, c->key.length), (uint32_t)i));
  }
  return TN_OK;
}

static tn_status gather(parser *p) {
  TN_TRY(start_columns(p));
  const tn_tensor *serialized = p->call->inputs[0];
  for (size_t i = 0; i < serialized->count; i++)
    if (add_example(p, ((const tn_string *)serialized->data)[i]))
      return tn_fail_within(p->call->scope, "example %zu", i);
  return TN_OK;
}

/* Giving */

static int64_t longest_of(const tn_blob *ends) {
  int64_t longest = 0;
  for (int64_t i = 0; i < count_of(ends); i++) longest = TN_MAX(longest, ends_of(ends)[i + 1] - ends_of(ends)[i]);
  return longest;
}

/* The number of an example's first cell. */
static int64_t first_cell(const column *c, int64_t example) {
  return c->feature->group->has_steps ? ends_of(&c->example_ends)[example] : example;
}

static tn_status give_values(tn_call *call, const column *c) {
  void *values = tn_call_allocate(call, c->feature->outputs[0], TN_SHAPE(value_count(c)));
  if (!values) return tn_call_status(call);
  if (c->values.length) memcpy(values, c->values.bytes, c->values.length);
  return TN_OK;
}

static tn_status give_ends(tn_call *call, size_t output, const tn_blob *ends) {
  return output == NO_OUTPUT ? TN_OK : tn_give_integers(call, output, TN_SHAPE(count_of(ends) + 1), ends_of(ends));
}

static tn_status give_ragged(tn_call *call, const column *c, bool is_batch) {
  TN_TRY(give_values(call, c));
  /* TensorFlow gives one Example, though not one SequenceExample, no splits. */
  if (!is_batch && c->feature->group == &groups[RAGGED])
    return tn_give_integers(call, c->feature->outputs[1], TN_SHAPE(0), NULL);
  TN_TRY(give_ends(call, c->feature->outputs[1], &c->cell_ends));
  return give_ends(call, c->feature->outputs[2], &c->example_ends);
}

static tn_status give_sparse(tn_call *call, const column *c, bool is_batch) {
  bool has_steps = c->feature->group->has_steps;
  int64_t examples = (int64_t)call->inputs[0]->count;
  tn_dims shape = {is_batch, {examples}};
  if (has_steps) shape.items[shape.rank++] = longest_of(&c->example_ends);
  shape.items[shape.rank++] = longest_of(&c->cell_ends);
  int64_t *index = tn_call_allocate(call, c->feature->outputs[1], TN_SHAPE(value_count(c), shape.rank));
  if (!index) return tn_call_status(call);
  const int64_t *ends = ends_of(&c->cell_ends);
  for (int64_t example = 0; example < examples; example++) {
    for (int64_t cell = first_cell(c, example); cell < first_cell(c, example + 1); cell++) {
      for (int64_t i = 0; i < ends[cell + 1] - ends[cell]; i++) {
        if (is_batch) *index++ = example;
        if (has_steps) *index++ = cell - first_cell(c, example);
        *index++ = i;
      }
    }
  }
  TN_TRY(give_values(call, c));
  return tn_give_integers(call, c->feature->outputs[2], TN_SHAPE(shape.rank), shape.items);
}

static tn_status give_lengths(tn_call *call, const column *c, tn_shape shape) {
  if (c->feature->outputs[1] == NO_OUTPUT) return TN_OK;
  int64_t *lengths = tn_call_allocate(call, c->feature->outputs[1], shape);
  if (!lengths) return tn_call_status(call);
  for (int64_t i = 0; i < count_of(&c->example_ends); i++) lengths[i] = first_cell(c, i + 1) - first_cell(c, i);
  return TN_OK;
}

static tn_status give_dense(tn_call *call, const column *c, bool is_batch) {
  static const tn_string zeros = {0};
  const feature *f = c->feature;
  int64_t examples = (int64_t)call->inputs[0]->count, stride = tn_dims_product(f->shape, 0, f->shape.rank);
  tn_dims dims = {is_batch, {examples}};
  TN_TRY(give_lengths(call, c, tn_dims_shape(&dims)));
  if (f->group->has_steps) dims.items[dims.rank++] = longest_of(&c->example_ends);
  if (f->is_varying) dims.items[dims.rank++] = longest_of(&c->cell_ends) / TN_MAX(stride, 1);
  tn_dims_append(&dims, f->shape, 0, f->shape.rank);
  char *out = tn_call_allocate(call, f->outputs[0], tn_dims_shape(&dims));
  if (!out) return tn_call_status(call);
  const void *padding = f->is_varying ? call->inputs[f->default_input]->data : &zeros;
  size_t size = tn_dtype_sizes[f->dtype], width = (size_t)tn_dims_product(tn_dims_shape(&dims), is_batch, dims.rank);
  const int64_t *ends = ends_of(&c->cell_ends);
  for (int64_t example = 0; example < examples; example++, out += width * size) {
    size_t start = (size_t)ends[first_cell(c, example)], count = (size_t)ends[first_cell(c, example + 1)] - start;
    if (count) memcpy(out, c->values.bytes + start * size, count * size);
    for (size_t i = count; i < width; i++) memcpy(out + i * size, padding, size);
  }
  return TN_OK;
}

static tn_status run_examples(tn_call *call) {
  const request *r = call->params;
  parser p = {.call = call, .request = r, .columns = tn_call_memory(call, r->count, sizeof(column))};
  tn_status status = p.columns ? gather(&p) : tn_call_status(call);
  tn_table_free(call->scope->context, &p.keys);
  TN_TRY(status);
  for (const column *c = p.columns; c < p.columns + r->count; c++) {
    switch (c->feature->group->form) {
    case SPARSE: TN_TRY(give_sparse(call, c, r->is_batch)); break;
    case DENSE: TN_TRY(give_dense(call, c, r->is_batch)); break;
    case RAGGED: TN_TRY(give_ragged(call, c, r->is_batch)); break;
    }
  }
  return TN_OK;
}

#define TYPES "list({float32, int64, string})"
#define SPARSE_OUTPUTS(prefix, count)                                                                                  \
  prefix "sparse_indices: " count " * int64, " prefix "sparse_values: " prefix "sparse_types, " prefix                 \
         "sparse_shapes: " count " * int64, "
#define EXAMPLE_OUTPUTS(count) SPARSE_OUTPUTS("", count) "dense_values: Tdense"
#define EXAMPLE_ATTRS "sparse_types: " TYPES ", Tdense: " TYPES ", dense_shapes: list(shape)"
#define CONTEXT_OUTPUTS SPARSE_OUTPUTS("context_", "Ncontext_sparse") "context_dense_values: Tcontext_dense, "
#define LIST_OUTPUTS                                                                                                   \
  SPARSE_OUTPUTS("feature_list_", "Nfeature_list_sparse") "feature_list_dense_values: feature_list_dense_types"
#define LENGTHS ", feature_list_dense_lengths: Nfeature_list_dense * int64"
#define SEQUENCE_ATTRS                                                                                                 \
  "Ncontext_sparse: int = 0, Nfeature_list_sparse: int = 0, Nfeature_list_dense: int = 0, "                            \
  "context_sparse_types: " TYPES " = [], Tcontext_dense: " TYPES " = [], feature_list_dense_types: " TYPES " = [], "   \
  "feature_list_sparse_types: " TYPES " = [], context_dense_shapes: list(shape) = [], "                                \
  "feature_list_dense_shapes: list(shape) = []"
#define ROW(name, inputs, outputs, attrs, check)                                                                       \
  TN_OP_ROW(TN_OP_MAKES_OUTPUTS, name, "serialized: string, " inputs, outputs, attrs, check, run_examples)

static const tn_op_def ops[] = {
    ROW("ParseExample",
        "names: string, sparse_keys: Nsparse * string, dense_keys: Ndense * string, dense_defaults: Tdense",
        EXAMPLE_OUTPUTS("Nsparse"), "Nsparse: int, Ndense: int, " EXAMPLE_ATTRS, check_batch),
    ROW("ParseExampleV2",
        "names: string, sparse_keys: string, dense_keys: string, ragged_keys: string, dense_defaults: Tdense",
        EXAMPLE_OUTPUTS("num_sparse") ", ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types",
        "num_sparse: int, ragged_value_types: " TYPES ", ragged_split_types: list({indices}), " EXAMPLE_ATTRS,
        check_either),
    ROW("ParseSingleExample", "dense_defaults: Tdense", EXAMPLE_OUTPUTS("num_sparse"),
        "num_sparse: int, sparse_keys: list(string), dense_keys: list(string), " EXAMPLE_ATTRS, check_single),
    ROW("ParseSequenceExample", "debug_name: string, context_dense_defaults: Tcontext_dense",
        CONTEXT_OUTPUTS LIST_OUTPUTS LENGTHS,
        "feature_list_dense_missing_assumed_empty: list(string), context_sparse_keys: list(string), "
        "context_dense_keys: list(string), feature_list_sparse_keys: list(string), "
        "feature_list_dense_keys: list(string), Ncontext_dense: int = 0, " SEQUENCE_ATTRS,
        check_batch),
    ROW("ParseSequenceExampleV2",
        "debug_name: string, context_sparse_keys: string, context_dense_keys: string, context_ragged_keys: string, "
        "feature_list_sparse_keys: string, feature_list_dense_keys: string, feature_list_ragged_keys: string, "
        "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: Tcontext_dense",
        CONTEXT_OUTPUTS
        "context_ragged_values: context_ragged_value_types, "
        "context_ragged_row_splits: context_ragged_split_types, " LIST_OUTPUTS LENGTHS
        ", feature_list_ragged_values: feature_list_ragged_value_types, feature_list_ragged_outer_splits: "
        "feature_list_ragged_split_types, feature_list_ragged_inner_splits: feature_list_ragged_split_types",
        SEQUENCE_ATTRS
        ", context_ragged_value_types: " TYPES " = [], context_ragged_split_types: list({indices}) = [], "
        "feature_list_ragged_value_types: " TYPES " = [], feature_list_ragged_split_types: list({indices}) = []",
        check_either),
    ROW("ParseSingleSequenceExample",
        "feature_list_dense_missing_assumed_empty: string, context_sparse_keys: Ncontext_sparse * string, "
        "context_dense_keys: Ncontext_dense * string, feature_list_sparse_keys: Nfeature_list_sparse * string, "
        "feature_list_dense_keys: Nfeature_list_dense * string, context_dense_defaults: Tcontext_dense, "
        "debug_name: string",
        CONTEXT_OUTPUTS LIST_OUTPUTS, "Ncontext_dense: int = 0, " SEQUENCE_ATTRS, check_single),
};

tn_status tn_register_example_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
