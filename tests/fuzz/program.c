/* Choosing inputs and attrs for an op from its declarations. Their names hint at what is likely to pass its check; a
 * wild try departs from the hints here and there. */
#include "tests/fuzz/program.h"
#include "executor/tensor/tensor.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TRIES = 12, MOST_ATTRS = 48, MOST_ITEMS = 12, MOST_RANK = 6 };

typedef struct attempt {
  program *p;
  dice *d;
  const tn_op *op;
  bool is_wild;
  const value *subject; /* an earlier value to work on, or NULL */
  tn_shape shape;       /* the subject's, or a new one */
  int64_t dims[TN_MAX_RANK];
  int64_t blocks;             /* how many dimensions the block ops work on */
  tn_dtype types[MOST_ATTRS]; /* chosen so far, by attr */
  tn_list lists[MOST_ATTRS];  /* the inputs whose length an attr tells, by attr */
  size_t item;                /* of the input in hand, if it is a list */
  int *ranks;                 /* that the op has asked for, by declared input; or -1 */
  step step;
  tn_tensor *inputs[MOST_STEP_INPUTS];
} attempt;

bool is_among(const char *word, const char *list) {
  size_t length = strlen(word);
  for (const char *at = list; (at = strstr(at, word)); at++)
    if ((at == list || at[-1] == ' ') && (at[length] == ' ' || !at[length])) return true;
  return false;
}

static bool strays(const attempt *a) { return a->is_wild && one_in(a->d, 5); }
static bool op_has(const attempt *a, const char *part) { return strstr(a->op->def.name, part); }

static int64_t roll_dim(dice *d) {
  if (one_in(d, 40)) return 0;
  return one_in(d, 6) ? ONE_OF(d, int64_t, 7, 8, 9, 12, 16, 17, 33) : ONE_OF(d, int64_t, 1, 2, 2, 3, 4, 4, 5, 6);
}

/* Only an empty tensor can have a huge dimension. */
static tn_shape roll_shape(const attempt *a, int rank, int64_t *dims) {
  for (int i = 0; i < rank; i++) dims[i] = roll_dim(a->d);
  if (rank && rank < 3 && one_in(a->d, 12)) dims[rank - 1] = roll_between(a->d, 60, 1100);
  if (rank > 1 && strays(a) && one_in(a->d, 2)) {
    dims[roll(a->d, (uint64_t)rank)] = roll_extreme(a->d) & INT64_MAX;
    dims[roll(a->d, (uint64_t)rank)] = 0;
  }
  return (tn_shape){rank, dims};
}

static int64_t dim_at(const attempt *a, int64_t axis) {
  if (axis < 0) axis += a->shape.rank;
  return axis >= 0 && axis < a->shape.rank ? a->shape.dims[axis] : 1;
}

static tn_shape broadcast_shape(const attempt *a, int64_t *dims) {
  int rank = one_in(a->d, 2) ? a->shape.rank : (int)roll_between(a->d, 0, a->shape.rank);
  for (int i = 0; i < rank; i++) {
    dims[i] = one_in(a->d, 4) ? 1 : dim_at(a, i - rank);
    if (dims[i] == 1 && one_in(a->d, 6)) dims[i] = roll_dim(a->d);
  }
  return (tn_shape){rank, dims};
}

static tn_shape copy_shape(tn_shape shape, int64_t *dims) {
  for (int i = 0; i < shape.rank; i++) dims[i] = shape.dims[i];
  return (tn_shape){shape.rank, dims};
}

/* The indices' dimensions but the last, then those of the subject that they do not index. */
static tn_shape scattered_shape(const attempt *a, int64_t *dims) {
  tn_shape indices = a->inputs[a->step.input_count - 1]->shape;
  int rank = 0;
  for (; rank < indices.rank - 1; rank++) dims[rank] = indices.dims[rank];
  for (int64_t i = indices.rank ? indices.dims[rank] : 0; i < a->shape.rank; i++) dims[rank++] = dim_at(a, i);
  return (tn_shape){rank, dims};
}

static tn_shape shape_for(const attempt *a, const char *name, bool is_first, int64_t *dims) {
  dice *d = a->d;
  int64_t channels = dim_at(a, one_in(d, 8) ? 1 : -1), taps = roll_between(d, 1, 3);
  if (strays(a)) return roll_shape(a, (int)roll(d, MOST_RANK), dims);
  if (is_among(name, "on_value off_value constant_values start limit delta") || (op_has(a, "Fill") && is_first))
    return TN_SCALAR;
  if (is_among(name, "bias scale offset mean variance")) return copy_shape(TN_SHAPE(channels), dims);
  if (is_among(name, "filter")) {
    int64_t from = op_has(a, "Backprop") ? 2 : channels, to = op_has(a, "Depthwise") ? 1 + one_in(d, 3) : roll_dim(d);
    return copy_shape(TN_SHAPE(taps, one_in(d, 4) ? 2 : taps, from, op_has(a, "Backprop") ? channels : to), dims);
  }
  if (is_among(name, "updates")) return scattered_shape(a, dims);
  if (is_first) return a->shape;
  if (op_has(a, "MatMul")) {
    int rank = op_has(a, "Batch") && one_in(d, 2) ? broadcast_shape(a, dims).rank : 2;
    rank = TN_MAX(rank, 2);
    bool is_transposed = one_in(d, 4);
    dims[rank - 2 + is_transposed] = dim_at(a, one_in(d, 4) ? -2 : -1);
    dims[rank - 1 - is_transposed] = roll_dim(d);
    return (tn_shape){rank, dims};
  }
  if (one_in(d, 4)) return one_in(d, 2) ? TN_SCALAR : copy_shape(TN_SHAPE(channels), dims);
  return one_in(d, 2) || op_has(a, "Concat") ? a->shape : broadcast_shape(a, dims);
}

/* Inputs of different ranks mostly share their first dimensions, or else their last. */
static tn_shape shape_of_rank(const attempt *a, int rank, int64_t *dims) {
  int first = one_in(a->d, 2) ? 0 : -rank;
  for (int i = 0; i < rank; i++) dims[i] = one_in(a->d, 4) ? roll_between(a->d, 1, 4) : dim_at(a, first + i);
  return (tn_shape){rank, dims};
}

typedef struct integers {
  int rank;
  int64_t dims[2], items[2 * TN_MAX_RANK];
} integers;

static integers roll_integers(dice *d, int rank, int64_t rows, int64_t columns, int64_t least, int64_t most) {
  integers list = {rank, {rows, columns}, {0}};
  for (int64_t i = 0; i < TN_MAX(rows * columns, 1); i++) list.items[i] = roll_between(d, least, most);
  return list;
}

static integers roll_permutation(dice *d, int count) {
  integers list = {1, {count}, {0}};
  for (int i = 0; i < count; i++) {
    size_t other = roll(d, (uint64_t)i + 1);
    list.items[i] = list.items[other];
    list.items[other] = i;
  }
  return list;
}

/* The subject's dimensions, perhaps with one unknown, one fewer, or two swapped. */
static integers roll_dimensions(const attempt *a, bool drops_first) {
  integers list = {1, {TN_MAX(a->shape.rank - drops_first, 0)}, {0}};
  int64_t count = list.dims[0];
  for (int i = 0; i < count; i++) list.items[i] = dim_at(a, i + drops_first);
  if (count && one_in(a->d, 3)) list.items[roll(a->d, (uint64_t)count)] = -1;
  if (count > 1 && one_in(a->d, 4)) {
    list.items[0] = -1;
    list.dims[0]--;
  }
  if (count > 1 && one_in(a->d, 4)) {
    list.items[0] = dim_at(a, -1);
    list.items[count - 1] = dim_at(a, 0);
  }
  if (op_has(a, "Backprop") && count == 4) list.items[3] = 2;
  return list;
}

/* False if the name does not suggest indices or sizes. */
static bool integers_for(const attempt *a, const char *name, integers *list) {
  dice *d = a->d;
  int rank = a->shape.rank;
  int64_t first = TN_MIN(dim_at(a, 0), 1000), part = roll_between(d, 0, first);
  if (is_among(name, "reduction_indices") || op_has(a, "ReverseV2"))
    *list = roll_integers(d, 1, roll_between(d, 0, rank), 1, -rank, rank - 1);
  else if (is_among(name, "axis dim concat_dim split_dim dimension"))
    *list = roll_integers(d, 0, 1, 1, -rank, rank - 1);
  else if (is_among(name, "perm") || op_has(a, "Permutation"))
    *list = roll_permutation(d, rank);
  else if (is_among(name, "paddings crops"))
    *list = roll_integers(d, 2, op_has(a, "Batch") ? a->blocks : rank, 2, 0, roll_between(d, 0, 2));
  else if (is_among(name, "seq_lengths"))
    *list = roll_integers(d, 1, TN_MIN(first, 16), 1, 0, 2);
  else if (is_among(name, "block_shape"))
    *list = roll_integers(d, 1, a->blocks, 1, 1, 2);
  else if (is_among(name, "shape dims input_sizes s0 s1 element_shape"))
    *list = roll_dimensions(a, is_among(name, "element_shape") && !one_in(d, 3));
  else if (is_among(name, "size_splits lengths leading_dims"))
    *list = (integers){1, {2}, {part, one_in(d, 2) ? -1 : first - part}};
  else if (is_among(name, "indices"))
    *list = roll_integers(d, (int)roll(d, 3), one_in(d, 2) ? TN_MIN(first, 8) : 2, 2, 0, one_in(d, 2) ? 1 : first - 1);
  else if (is_among(name, "size") && !op_has(a, "List"))
    *list = op_has(a, "Resize") ? roll_integers(d, 1, 2, 1, 1, 9) : roll_integers(d, 1, rank, 1, -1, 2);
  else if (is_among(name, "begin end strides multiples"))
    *list = roll_integers(d, 1, rank, 1, op_has(a, "Strided") ? -3 : 0, op_has(a, "Strided") ? 4 : 1 + (*name == 'm'));
  else if (is_among(name, "k depth index size num_elements max_num_elements branch_index shift num_lower num_upper"))
    *list = roll_integers(d, 0, 1, 1, -1, 4);
  else
    return false;
  if (op_has(a, "Pad") && rank == 4 && one_in(d, 2))
    list->items[0] = list->items[1] = list->items[6] = list->items[7] = 0;
  if (strays(a)) *list = roll_integers(d, (int)roll(d, 3), roll_between(d, 0, 5), 2, -2, 5);
  while (a->is_wild && one_in(d, 3)) list->items[roll(d, (uint64_t)TN_MAX(list->dims[0], 1))] = roll_extreme(d);
  return true;
}

static tn_dtype roll_dtype_in(dice *d, uint32_t allowed) {
  if (tn_dtype_in(TN_FLOAT32, allowed) && !one_in(d, 3)) return TN_FLOAT32;
  for (int i = 0; i < 200; i++) {
    tn_dtype dtype = roll_dtype(d);
    if (tn_dtype_in(dtype, allowed)) return dtype;
  }
  return TN_FLOAT32;
}

static tn_dtype dtype_for(attempt *a, const tn_arg_def *arg, bool is_first) {
  if (!arg->type_attr) return arg->dtype;
  tn_dtype *chosen = &a->types[arg->type_attr - a->op->attrs];
  if (*chosen && !arg->type_attr->value.is_list) return *chosen;
  tn_list list = a->lists[arg->type_attr - a->op->attrs];
  if (list.items && list.items + list.count <= a->inputs + a->step.input_count) /* a second list of the same types */
    return list.items[a->item]->dtype;
  if (is_first && a->subject && tn_dtype_in(a->subject->eager->dtype, arg->dtypes))
    return *chosen = a->subject->eager->dtype;
  return *chosen = roll_dtype_in(a->d, arg->dtypes);
}

static const value *add_leaf(program *p, tn_tensor *tensor, tn_tensor *initial) {
  if (!tensor) return NULL;
  p->values[p->value_count] = (value){.eager = tensor, .initial = initial, .fed_one_in = 2};
  return &p->values[p->value_count++];
}

/* The latest value of that type that `shape` allows. */
static const value *find_value(const program *p, tn_dtype dtype, tn_shape shape) {
  for (size_t i = p->value_count; i--;)
    if (p->values[i].eager->dtype == dtype && tn_shape_covers(shape, p->values[i].eager->shape)) return &p->values[i];
  return NULL;
}

static const value *roll_opaque(attempt *a, tn_dtype dtype) {
  tn_scope *s = a->p->s;
  const value *found = find_value(a->p, dtype, TN_ANY_SHAPE);
  if (found && !one_in(a->d, 6)) return found;
  tn_tensor *content = roll_tensor(s, a->d, roll_dtype_in(a->d, TN_ALL_DTYPES), a->shape, false);
  if (dtype == TN_RESOURCE) return add_leaf(a->p, tn_variable_new(s, content, NULL), content);
  tn_list inputs = TN_LIST(content, tn_tensor_scalar(s, TN_INT32, -1));
  return add_leaf(a->p, tn_op_apply(s, "TensorListFromTensor", inputs, TN_NO_ATTRS), NULL);
}

static const value *roll_input(attempt *a, const tn_arg_def *arg, bool *is_first) {
  tn_scope *s = a->p->s;
  integers list;
  bool may_index = !tn_dtype_in(TN_FLOAT32, arg->dtypes) && !tn_dtype_in(TN_BOOL, arg->dtypes);
  int rank = strays(a) ? -1 : a->ranks[arg - a->op->inputs];
  if (may_index && integers_for(a, arg->name, &list) && (rank < 0 || rank == list.rank)) {
    tn_tensor *wide = tn_tensor_copy(s, TN_INT64, (tn_shape){list.rank, list.dims}, list.items);
    tn_attrs attrs = TN_ATTRS(tn_attr_type("DstT", dtype_for(a, arg, false)));
    return add_leaf(a->p, tn_op_apply(s, "Cast", TN_LIST(wide), attrs), NULL);
  }
  int64_t dims[TN_MAX_RANK] = {0};
  tn_dtype dtype = dtype_for(a, arg, *is_first);
  if (dtype == TN_RESOURCE || dtype == TN_VARIANT) return roll_opaque(a, dtype);
  tn_shape shape = shape_for(a, arg->name, *is_first, dims);
  bool has_other_rank = rank >= 0 && rank != shape.rank;
  if (has_other_rank) shape = shape_of_rank(a, rank, dims);
  bool takes_subject = *is_first && a->subject && a->subject->eager->dtype == dtype && !has_other_rank;
  if (!is_among(arg->name, "filter condition cond")) *is_first = false;
  if (takes_subject && !*is_first) return a->subject;
  const value *found = one_in(a->d, 3) ? find_value(a->p, dtype, shape) : NULL;
  return found ? found : add_leaf(a->p, roll_tensor(s, a->d, dtype, shape, strays(a)), NULL);
}

/* Or -1. */
static int first_list_input(const tn_op *op) {
  for (size_t i = 0; i < op->input_count; i++)
    if (tn_arg_length_attr(&op->inputs[i])) return (int)i;
  return -1;
}

/* Of the input that comes next. Lists that take their length from one attr have the same. */
static size_t roll_length(attempt *a, const tn_arg_def *arg) {
  const tn_attr_def *def = tn_arg_length_attr(arg);
  if (!def) return 1;
  tn_list *list = &a->lists[def - a->op->attrs];
  int64_t most = 1 + (int64_t)((MOST_STEP_INPUTS - a->op->input_count) / a->op->list_count);
  if (!list->items)
    *list = (tn_list){(size_t)roll_between(a->d, !strays(a), TN_MIN(most, 4)), a->inputs + a->step.input_count};
  return list->count;
}

static bool roll_inputs(attempt *a) {
  bool is_first = true;
  for (const tn_arg_def *arg = a->op->inputs; arg < a->op->inputs + a->op->input_count; arg++) {
    size_t length = roll_length(a, arg);
    for (a->item = 0; a->item < length; a->item++) {
      const value *input = roll_input(a, arg, &is_first);
      if (!input) return false;
      a->inputs[a->step.input_count] = input->eager;
      a->step.inputs[a->step.input_count++] = (size_t)(input - a->p->values);
    }
  }
  return true;
}

static tn_status pass_on(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)s;
  (void)user;
  for (size_t i = 0; i < inputs.count; i++) outputs[i] = inputs.items[i];
  return TN_OK;
}

static tn_status say_no(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  (void)inputs;
  (void)user;
  outputs[0] = tn_tensor_scalar(s, TN_BOOL, 0);
  return TN_OK;
}

static tn_list listed_inputs(const attempt *a) {
  size_t skipped = (size_t)TN_MAX(first_list_input(a->op), 0);
  return (tn_list){a->step.input_count - skipped, a->inputs + skipped};
}

static tn_graph *roll_body(const attempt *a, bool is_condition) {
  tn_list inputs = listed_inputs(a);
  tn_tensor *specs[MOST_STEP_INPUTS];
  if (inputs.count && strays(a)) inputs.count--;
  for (size_t i = 0; i < inputs.count; i++) specs[i] = roll_spec(a->p->s, a->d, inputs.items[strays(a) ? 0 : i]);
  return tn_graph_trace(a->p->s, "body", is_condition ? say_no : pass_on, NULL, (tn_list){inputs.count, specs},
                        is_condition ? 1 : inputs.count);
}

static int64_t roll_integer(const attempt *a, const char *name, size_t position) {
  dice *d = a->d;
  if (strays(a)) return one_in(d, 2) ? roll_extreme(d) : roll_between(d, -3, 9);
  if (is_among(name, "strides ksize dilations")) return position % 3 && one_in(d, 2) ? roll_between(d, 2, 3) : 1;
  if (is_among(name, "explicit_paddings")) return position / 2 % 3 ? roll_between(d, 0, 2) : 0;
  if (is_among(name, "axis squeeze_dims seq_dim")) return roll_between(d, -a->shape.rank, a->shape.rank - 1);
  if (is_among(name, "num")) return dim_at(a, 0);
  if (is_among(name, "block_size num_split")) return roll_between(d, 2, 2 + one_in(d, 4));
  return strstr(name, "mask") ? (int64_t)roll(d, 8) : roll_between(d, 0, 3);
}

/* An equation for Einsum, which serves as any other text too. */
static const char *roll_equation(const attempt *a) {
  char text[64], *at = text;
  for (size_t i = 0; i < TN_MIN(a->step.input_count, (size_t)3); i++) {
    int rank = TN_MIN(a->inputs[i]->shape.rank, MOST_RANK), hidden = one_in(a->d, 4) ? (int)roll(a->d, 3) : -1;
    at = stpcpy(stpcpy(at, i ? "," : ""), hidden < 0 ? "" : "...");
    for (int axis = TN_MAX(hidden, 0); axis < rank; axis++) *at++ = (char)('a' + (one_in(a->d, 6) ? 1 : rank - axis));
  }
  at = stpcpy(at, one_in(a->d, 2) ? "->" : "->...");
  for (int label = 4; label > 0; label--)
    if (label <= a->shape.rank && one_in(a->d, 2)) *at++ = (char)('a' + label);
  if (strays(a)) text[roll(a->d, (uint64_t)(at - text))] = ONE_OF(a->d, char, '.', ',', '-', '>', 'Z', ' ', '\xff');
  const char *kept = tn_arena_text(a->p->s, &a->p->arena, text, (size_t)(at - text));
  return kept ? kept : "";
}

/* Sets the member of `attr` for one value of its kind, and returns that member's size. */
static size_t roll_attr_value(const attempt *a, const tn_attr_def *def, size_t position, tn_attr *attr) {
  dice *d = a->d;
  tn_scope *s = a->p->s;
  int64_t dims[TN_MAX_RANK];
  switch (def->value.kind) {
  case TN_ATTR_INT: *attr = tn_attr_int(attr->name, roll_integer(a, attr->name, position)); return sizeof(int64_t);
  case TN_ATTR_FLOAT:
    attr->as.real = strays(a) ? ONE_OF(d, double, NAN, INFINITY, -1, 0) : ONE_OF(d, double, 0.125, 0.5, 1, 2);
    return sizeof(double);
  case TN_ATTR_BOOL: attr->as.boolean = one_in(d, 3); return sizeof(bool);
  case TN_ATTR_STRING:
    *attr = tn_attr_string(attr->name, def->choice_count ? def->choices[roll(d, def->choice_count)] : roll_equation(a));
    return sizeof(tn_string);
  case TN_ATTR_TYPE: {
    tn_list listed = listed_inputs(a);
    const tn_tensor *example =
        def->value.is_list && position < listed.count && !strays(a) ? listed.items[position] : NULL;
    attr->as.type = example ? example->dtype : roll_dtype_in(d, def->dtypes);
    return sizeof(tn_dtype);
  }
  case TN_ATTR_SHAPE: {
    tn_shape shape = strays(a) ? roll_shape(a, (int)roll(d, MOST_RANK), dims) : a->shape;
    const tn_tensor *spec = tn_tensor_spec(s, TN_BOOL, shape, NULL);
    attr->as.shape = spec ? tn_tensor_shape(roll_spec(s, d, spec)) : TN_ANY_SHAPE;
    return sizeof(tn_shape);
  }
  case TN_ATTR_TENSOR: attr->as.tensor = roll_tensor(s, d, TN_FLOAT32, a->shape, false); return sizeof(tn_tensor *);
  default: attr->as.graph = roll_body(a, is_among(attr->name, "cond")); return sizeof(tn_graph *);
  }
}

static size_t list_length(const attempt *a, const tn_attr_def *def) {
  if (strays(a)) return roll(a->d, MOST_ITEMS);
  if (is_among(def->value.name, "strides ksize dilations")) return 4;
  if (is_among(def->value.name, "explicit_paddings")) return 8;
  return def->value.kind == TN_ATTR_TYPE ? listed_inputs(a).count : 1 + roll(a->d, 2);
}

static bool is_left_out(const attempt *a, const tn_attr_def *def) {
  if (def->is_inferred) return true;
  if (!def->has_default) return false;
  if (is_among(def->value.name, "is_training")) return one_in(a->d, 4);
  if (!is_among(def->value.name, "explicit_paddings") || strays(a)) return !one_in(a->d, 3);
  const tn_attr *padding = tn_attrs_find(a->step.attrs, "padding");
  return !padding || *padding->as.string.bytes != 'E';
}

/* The attr that tells how long a list of inputs is, and perhaps their types. */
static bool describe_list(const attempt *a, tn_list list, tn_attr *attr) {
  if (attr->kind == TN_ATTR_INT) {
    attr->as.integer = (int64_t)list.count;
    return true;
  }
  tn_dtype *types = tn_arena_allocate(a->p->s, &a->p->arena, list.count, sizeof *types);
  for (size_t i = 0; types && i < list.count; i++) types[i] = list.items[i]->dtype;
  *attr = tn_attr_list(attr->name, TN_ATTR_TYPE, list.count, types);
  return types;
}

static bool roll_attrs(attempt *a) {
  tn_attr *attrs = tn_arena_zeroed(a->p->s, &a->p->arena, MOST_ATTRS, sizeof *attrs);
  a->step.attrs = (tn_attrs){0, attrs};
  for (size_t i = 0; attrs && i < a->op->attr_count; i++) {
    const tn_attr_def *def = &a->op->attrs[i];
    bool tells_length = a->op->has_stated_lengths && a->lists[i].items && !strays(a);
    if (!tells_length && is_left_out(a, def)) continue;
    tn_attr attr = {.name = def->value.name, .kind = def->value.kind, .count = 1};
    if (tells_length) {
      if (!describe_list(a, a->lists[i], &attr)) return false;
    } else if (def->value.is_list) {
      size_t count = list_length(a, def);
      char *items = tn_arena_allocate(a->p->s, &a->p->arena, count, sizeof attr.as);
      if (!items) return false;
      for (size_t j = 0; j < count; j++) {
        size_t size = roll_attr_value(a, def, j, &attr);
        memcpy(items + j * size, &attr.as, size);
      }
      attr = tn_attr_list(attr.name, attr.kind, count, items);
    } else {
      roll_attr_value(a, def, 0, &attr);
    }
    attrs[a->step.attrs.count++] = attr;
  }
  return attrs;
}

static int roll_rank(attempt *a) {
  bool wants_images = op_has(a, "Conv") || op_has(a, "Pool") || op_has(a, "Norm") || op_has(a, "Resize") ||
                      op_has(a, "Space") || op_has(a, "LRN") || (op_has(a, "Pad") && one_in(a->d, 2));
  if (wants_images) return 4;
  if (op_has(a, "MatMul")) return 2 + (int)roll(a->d, op_has(a, "Batch") ? 3 : 1);
  return (int)roll(a->d, 5);
}

static void roll_subject(attempt *a, bool may_be_new) {
  const program *p = a->p;
  if (p->value_count && !(may_be_new && one_in(a->d, 2)))
    a->subject = &p->values[one_in(a->d, 6) || !p->step_count
                                ? roll(a->d, p->value_count)
                                : TN_MIN(p->steps[p->step_count - 1].first_output, p->value_count - 1)];
  const tn_tensor *example = NULL;
  if (a->subject) example = a->subject->initial ? a->subject->initial : a->subject->eager;
  int rank = roll_rank(a);
  a->shape = example ? example->shape : roll_shape(a, rank, a->dims);
  a->blocks = op_has(a, "ND") ? roll_between(a->d, 1, 2) : 2;
}

/* Whether a use means the same in a graph, and gives the same values once the variables are put back. One with effects
 * does not if it draws numbers, has nothing to work on, or makes a new resource. */
static bool can_be_repeated(const attempt *a, tn_tensor *const *outputs) {
  if (is_among(a->op->def.name, "Placeholder PlaceholderV2 VarHandleOp")) return false;
  if (!tn_op_has(a->op, TN_OP_STATEFUL) || !a->step.output_count) return true;
  for (size_t i = 0; i < a->step.output_count; i++)
    if (outputs[i] && outputs[i]->dtype == TN_RESOURCE && !tn_op_has(a->op, TN_OP_EFFECT_OF_BODIES)) return false;
  return a->step.input_count && !tn_op_attr_def(a->op, "seed");
}

/* Notes the rank that the last error asks of an input, in the words of the kit. Says whether that is news. */
static bool learn_rank(const attempt *a) {
  static const char words[] = " must have rank ";
  const char *message = tn_error_message(a->p->s), *at = strstr(message, words);
  if (!at) return false;
  long rank = strtol(at + strlen(words), NULL, 10);
  const char *name = at;
  while (name > message && name[-1] != ' ') name--;
  for (size_t i = 0; i < a->op->input_count && rank >= 0 && rank <= MOST_RANK; i++) {
    const char *declared = a->op->inputs[i].name;
    if (strcspn(name, " [") != strlen(declared) || strncmp(name, declared, strlen(declared)) != 0) continue;
    bool is_news = a->ranks[i] < 0;
    a->ranks[i] = (int)rank;
    return is_news;
  }
  return false;
}

static bool try_step(attempt *a) {
  program *p = a->p;
  if (!roll_inputs(a) || !roll_attrs(a)) return false;
  tn_list inputs = {a->step.input_count, a->inputs};
  tn_op_use use = {.op = a->op, .op_type = a->op->def.name, .name = "", .attrs = a->step.attrs};
  if (!went_well(p->s, tn_op_verify(p->s, &use, inputs, &a->step.output_count) == TN_OK)) return false;
  a->step.output_count = TN_MIN(a->step.output_count, (size_t)MOST_STEP_OUTPUTS);
  tn_tensor *outputs[MOST_STEP_OUTPUTS] = {0};
  bool fails =
      !went_well(p->s, tn_op_call(p->s, use.op_type, inputs, use.attrs, a->step.output_count, outputs) == TN_OK);
  if (!can_be_repeated(a, outputs)) return false;
  if (fails && (met_limit(p->s) || !a->step.output_count || !one_in(a->d, 12))) return false;

  a->step.first_output = p->value_count;
  for (size_t i = 0; i < a->step.output_count; i++) {
    if (!fails) touch_tensor(outputs[i]);
    p->values[p->value_count++] = (value){.eager = outputs[i]};
  }
  p->steps[p->step_count++] = a->step;
  p->last_step_fails = fails;
  return true;
}

void add_step(program *p, dice *d, const tn_op *op) {
  require(op->attr_count <= MOST_ATTRS && op->input_count <= MOST_STEP_INPUTS, "%s is too large", op->def.name);
  int ranks[MOST_STEP_INPUTS];
  for (size_t i = 0; i < op->input_count; i++) ranks[i] = -1;
  for (size_t tries = 0, kept = p->value_count; tries < MOST_TRIES && has_room(p); p->value_count = kept) {
    attempt a = {.p = p, .d = d, .op = op, .is_wild = one_in(d, 4), .ranks = ranks, .step = {.op = op}};
    roll_subject(&a, tries > MOST_TRIES / 2);
    tn_scope_clear_error(p->s);
    if (try_step(&a)) return;
    tries += !learn_rank(&a);
  }
}
