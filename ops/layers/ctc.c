/* Connectionist temporal classification: the decoders and the loss. Scores are [steps, batch, classes]. */
#include "executor/tensor/elements.h"
#include "ops/layers/ops.h"
#include "ops/math/loops.h"
#include "ops/math/special.h"
#include <string.h>

typedef struct scores {
  const tn_tensor *tensor;
  const int32_t *lengths;
  size_t batch, classes;
} scores;

static int64_t batch_of(const tn_call *call) { return tn_shape_dim(call->inputs[0]->shape, 1); }

/* The lengths are the last input of each op. */
static tn_status check_scores(tn_call *call) {
  TN_TRY(tn_require_rank(call, 0, 3));
  int64_t classes = tn_shape_dim(call->inputs[0]->shape, 2);
  TN_REQUIRE(call, classes && classes <= INT32_MAX, "inputs must have from 1 to %d classes", INT32_MAX);
  return tn_require_shape(call, call->input_count - 1, TN_SHAPE(batch_of(call)));
}

static tn_status read_scores(tn_call *call, scores *in) {
  const int64_t *dims = call->inputs[0]->shape.dims;
  *in = (scores){call->inputs[0], call->inputs[call->input_count - 1]->data, (size_t)dims[1], (size_t)dims[2]};
  for (size_t i = 0; i < in->batch; i++)
    TN_REQUIRE(call, in->lengths[i] >= 0 && in->lengths[i] <= dims[0],
               "sequence_length[%zu] is %d, but must be from 0 to %" PRId64, i, in->lengths[i], dims[0]);
  return TN_OK;
}

static inline double score_at(const scores *in, size_t at) {
  return in->tensor->dtype == TN_FLOAT32 ? ((const float *)in->tensor->data)[at] : ((double *)in->tensor->data)[at];
}

static void store(const tn_tensor *output, size_t at, double value) {
  tn_store_real(output->data, output->dtype, at, value);
}

/* The logarithms of the classes' probabilities at one step of one example. */
static void normalize(const scores *in, size_t step, size_t example, double *row) {
  for (size_t i = 0; i < in->classes; i++) row[i] = score_at(in, (step * in->batch + example) * in->classes + i);
  tn_softmax_f64(1, in->classes, true, row, row);
}

/* Decoders give, for each path, the labels of all the examples as a sparse matrix. */

typedef struct decoded {
  tn_blob indices, values;
  int64_t longest;
} decoded;

static tn_status check_decoded(tn_call *call) {
  TN_TRY(check_scores(call));
  size_t paths = call->output_count / 3;
  for (size_t path = 0; path < paths; path++) {
    TN_TRY(tn_call_set_shape(call, path, TN_SHAPE(TN_UNKNOWN, 2)));
    TN_TRY(tn_call_set_shape(call, paths + path, TN_SHAPE(TN_UNKNOWN)));
    TN_TRY(tn_call_set_shape(call, 2 * paths + path, TN_SHAPE(2)));
  }
  return tn_call_set_shape(call, 3 * paths, TN_SHAPE(batch_of(call), (int64_t)paths));
}

static tn_status add_label(tn_call *call, decoded *d, size_t example, int64_t position, int64_t label) {
  d->longest = TN_MAX(d->longest, position + 1);
  TN_TRY(tn_blob_append(call, &d->indices, (int64_t[]){(int64_t)example, position}, 2 * sizeof position));
  return tn_blob_append(call, &d->values, &label, sizeof label);
}

static tn_status give_decoded(tn_call *call, size_t path, const decoded *d) {
  size_t paths = call->output_count / 3;
  int64_t count = (int64_t)(d->values.length / sizeof count), *shape = call->outputs[2 * paths + path]->data;
  shape[0] = batch_of(call);
  shape[1] = d->longest;
  TN_TRY(tn_give_blob(call, path, TN_SHAPE(count, 2), &d->indices));
  return tn_give_blob(call, paths + path, TN_SHAPE(count), &d->values);
}

static size_t best_class(const scores *in, size_t row, double *score) {
  size_t best = 0;
  double largest = score_at(in, row);
  for (size_t i = 1; i < in->classes; i++)
    if (score_at(in, row + i) > largest) largest = score_at(in, row + (best = i));
  *score = largest;
  return best;
}

static tn_status run_greedy(tn_call *call) {
  scores in;
  TN_TRY(read_scores(call, &in));
  int64_t blank = tn_call_int(call, "blank_index"), classes = (int64_t)in.classes;
  TN_REQUIRE(call, blank >= -classes && blank < classes, "blank_index is %" PRId64 ", but there are %zu classes", blank,
             in.classes);
  if (blank < 0) blank += classes;
  bool merges = tn_call_bool(call, "merge_repeated");
  decoded d = {0};
  for (size_t example = 0; example < in.batch; example++) {
    double total = 0, score;
    int64_t previous = -1, position = 0;
    for (size_t step = 0; step < (size_t)in.lengths[example]; step++) {
      int64_t label = (int64_t)best_class(&in, (step * in.batch + example) * in.classes, &score);
      total -= score;
      if (label != blank && !(merges && label == previous)) TN_TRY(add_label(call, &d, example, position++, label));
      previous = label;
    }
    store(call->outputs[3], example, total);
  }
  return give_decoded(call, 0, &d);
}

/* Beam search, over a tree of the prefixes that have been in the beam. The blank is the last class. */

/* The log probabilities of a prefix: in all, ending in a blank, and ending in its label. */
typedef struct odds {
  double total, blank, label;
} odds;

static const odds never = {-INFINITY, -INFINITY, -INFINITY};

typedef struct prefix {
  struct prefix *parent, *child, *sibling;
  odds before, now; /* it is in the beam while `now` is not `never` */
  size_t label;
} prefix;

enum { PREFIX_BLOCK = 256 };

typedef struct beam {
  prefix **heap, **sorted; /* the least likely is on top; and the last step's, from the most likely on */
  size_t count, width, classes;
  prefix **children; /* of the prefix at hand, by label */
  double *row;
  prefix *spare;
  size_t spare_count;
} beam;

static prefix *new_prefix(tn_call *call, beam *b, prefix *parent, size_t label) {
  if (!b->spare_count) {
    if (!(b->spare = tn_call_memory(call, PREFIX_BLOCK, sizeof *b->spare))) return NULL;
    b->spare_count = PREFIX_BLOCK;
  }
  prefix *made = &b->spare[--b->spare_count];
  *made = (prefix){parent, NULL, parent ? parent->child : NULL, never, never, label};
  if (parent) parent->child = made;
  return made;
}

static void push(beam *b, prefix *p) {
  size_t at = b->count++;
  for (; at && p->now.total < b->heap[(at - 1) / 2]->now.total; at = (at - 1) / 2) b->heap[at] = b->heap[(at - 1) / 2];
  b->heap[at] = p;
}

static prefix *pop(beam *b) {
  prefix *least = b->heap[0], *last = b->heap[--b->count];
  size_t at = 0;
  for (size_t child = 1; child < b->count; at = child, child = 2 * child + 1) {
    child += child + 1 < b->count && b->heap[child + 1]->now.total < b->heap[child]->now.total;
    if (!(b->heap[child]->now.total < last->now.total)) break;
    b->heap[at] = b->heap[child];
  }
  b->heap[at] = last;
  return least;
}

/* Empties the heap into `sorted`, and returns the count. */
static size_t drain(beam *b) {
  size_t count = b->count;
  for (size_t i = count; i > 0; i--) b->sorted[i - 1] = pop(b);
  return count;
}

static bool would_enter(const beam *b, double total) {
  return total > -INFINITY && (b->count < b->width || total > b->heap[0]->now.total);
}

/* A label that repeats needs a blank between. */
static double odds_of_following(const prefix *p, size_t label) {
  return label == p->label ? p->before.blank : p->before.total;
}

static tn_status extend(tn_call *call, beam *b, prefix *p) {
  for (prefix *child = p->child; child; child = child->sibling) b->children[child->label] = child;
  for (size_t label = 0; label + 1 < b->classes; label++) {
    prefix *child = b->children[label];
    b->children[label] = NULL;
    if (child && child->now.total != -INFINITY) continue;
    double total = b->row[label] + odds_of_following(p, label);
    if (!would_enter(b, total)) {
      if (child) child->before = never;
      continue;
    }
    if (!child && !(child = new_prefix(call, b, p, label))) return tn_call_status(call);
    if (b->count == b->width) pop(b)->now = never;
    child->now = (odds){total, -INFINITY, total};
    push(b, child);
  }
  return tn_call_poll(call);
}

static tn_status advance(tn_call *call, beam *b) {
  size_t count = drain(b);
  for (size_t i = 0; i < count; i++) b->sorted[i]->before = b->sorted[i]->now;
  for (size_t i = 0; i < count; i++) {
    prefix *p = b->sorted[i];
    if (p->parent && p->parent->now.total != -INFINITY)
      p->now.label = tn_log_add(p->now.label, odds_of_following(p->parent, p->label));
    if (p->parent) p->now.label += b->row[p->label];
    p->now.blank = p->before.total + b->row[b->classes - 1];
    p->now.total = tn_log_add(p->now.blank, p->now.label);
    push(b, p);
  }
  for (size_t i = 0; i < count; i++)
    if (would_enter(b, b->sorted[i]->before.total)) TN_TRY(extend(call, b, b->sorted[i]));
  return TN_OK;
}

static tn_status add_path(tn_call *call, decoded *d, size_t example, const prefix *end, int64_t *labels) {
  bool merges = tn_call_bool(call, "merge_repeated");
  int64_t count = 0;
  for (; end->parent; end = end->parent)
    if (!merges || end->label != end->parent->label) labels[count++] = (int64_t)end->label;
  for (int64_t i = 0; i < count; i++) TN_TRY(add_label(call, d, example, i, labels[count - 1 - i]));
  return TN_OK;
}

static tn_status check_beam_search(tn_call *call) {
  int64_t width = tn_call_int(call, "beam_width"), paths = tn_call_int(call, "top_paths");
  TN_REQUIRE(call, paths >= 1 && paths <= width, "top_paths is %" PRId64 ", but must be from 1 to beam_width", paths);
  return check_decoded(call);
}

static tn_status run_beam_search(tn_call *call) {
  scores in;
  TN_TRY(read_scores(call, &in));
  size_t paths = call->output_count / 3;
  beam b = {.width = (size_t)tn_call_int(call, "beam_width"), .classes = in.classes};
  decoded *results = NULL;
  int64_t *labels = NULL;
  if (!(b.heap = tn_call_memory(call, b.width, sizeof(prefix *))) ||
      !(b.sorted = tn_call_memory(call, b.width, sizeof(prefix *))) ||
      !(b.children = tn_call_memory(call, b.classes, sizeof(prefix *))) ||
      !(b.row = tn_call_memory(call, b.classes, sizeof *b.row)) ||
      !(labels = tn_call_memory(call, (size_t)in.tensor->shape.dims[0], sizeof *labels)) ||
      !(results = tn_call_memory(call, paths, sizeof *results)))
    return tn_call_status(call);
  memset(b.children, 0, b.classes * sizeof(prefix *));
  memset(results, 0, paths * sizeof *results);
  for (size_t example = 0; example < in.batch; example++) {
    prefix root = {.now = {0, 0, -INFINITY}, .label = SIZE_MAX};
    push(&b, &root);
    for (size_t step = 0; step < (size_t)in.lengths[example]; step++) {
      normalize(&in, step, example, b.row);
      TN_TRY(advance(call, &b));
    }
    TN_REQUIRE(call, drain(&b) >= paths, "example %zu has fewer paths than top_paths", example);
    for (size_t path = 0; path < paths; path++) {
      store(call->outputs[3 * paths], example * paths + path, b.sorted[path]->now.total);
      TN_TRY(add_path(call, &results[path], example, b.sorted[path], labels));
    }
  }
  for (size_t path = 0; path < paths; path++) TN_TRY(give_decoded(call, path, &results[path]));
  return TN_OK;
}

/* The loss sums over the paths through a row of states: an example's labels, with a blank around each. */

typedef struct lattice {
  size_t *states, count, blank;
  bool merges;
  double *forward, *backward; /* [steps, count], and one step's row */
  double *row, *shares;       /* [classes] */
} lattice;

static bool may_stay(const lattice *l, size_t state) { return l->merges || l->states[state] == l->blank; }

/* Whether a path may reach a state from two before it. */
static bool may_skip(const lattice *l, size_t state) {
  return state >= 2 && state < l->count && l->states[state] != l->blank &&
         !(l->merges && l->states[state] == l->states[state - 2]);
}

/* Takes the labels of an example, which start at entry `*next`. One that is the blank or above ends them. */
static tn_status read_labels(tn_call *call, size_t example, size_t *next, lattice *l) {
  const int64_t *indices = call->inputs[1]->data;
  const int32_t *labels = call->inputs[2]->data;
  bool collapses = tn_call_bool(call, "preprocess_collapse_repeated"), has_ended = false;
  l->states[0] = l->blank;
  for (l->count = 1; *next < call->inputs[2]->count && indices[2 * *next] == (int64_t)example; ++*next) {
    int32_t label = labels[*next];
    TN_REQUIRE(call, label >= 0 && (!has_ended || (size_t)label >= l->blank),
               "labels_values[%zu] is negative, or follows a blank", *next);
    has_ended = (size_t)label >= l->blank;
    if (has_ended || (collapses && l->count > 1 && l->states[l->count - 2] == (size_t)label)) continue;
    l->states[l->count++] = (size_t)label;
    l->states[l->count++] = l->blank;
  }
  return TN_OK;
}

static tn_status go_forward(tn_call *call, const scores *in, size_t example, const lattice *l) {
  for (size_t step = 0; step < (size_t)in->lengths[example]; step++) {
    TN_TRY(tn_call_poll(call));
    normalize(in, step, example, l->row);
    double *now = l->forward + step * l->count;
    const double *before = step ? now - l->count : NULL;
    for (size_t i = 0; i < l->count; i++) {
      double sum = !before && i < 2 ? 0 : -INFINITY;
      if (before && may_stay(l, i)) sum = before[i];
      if (before && i) sum = tn_log_add(sum, before[i - 1]);
      if (before && may_skip(l, i)) sum = tn_log_add(sum, before[i - 2]);
      now[i] = sum + l->row[l->states[i]];
    }
  }
  return TN_OK;
}

/* The gradient is each class's probability, less its share of the paths. */
static tn_status go_backward(tn_call *call, const scores *in, size_t example, const lattice *l, double total) {
  double *after = l->backward;
  for (size_t i = 0; i < l->count; i++) after[i] = i + 2 >= l->count ? 0 : -INFINITY;
  for (size_t step = (size_t)in->lengths[example]; step-- > 0;) {
    TN_TRY(tn_call_poll(call));
    normalize(in, step, example, l->row);
    memset(l->shares, 0, in->classes * sizeof *l->shares);
    for (size_t i = 0; i < l->count; i++) {
      if (total != -INFINITY) l->shares[l->states[i]] += exp(l->forward[step * l->count + i] + after[i] - total);
      after[i] += l->row[l->states[i]];
    }
    for (size_t i = 0; i < in->classes; i++)
      store(call->outputs[1], (step * in->batch + example) * in->classes + i, exp(l->row[i]) - l->shares[i]);
    for (size_t i = 0; i < l->count; i++) {
      if (!may_stay(l, i)) after[i] = -INFINITY;
      if (i + 1 < l->count) after[i] = tn_log_add(after[i], after[i + 1]);
      if (may_skip(l, i + 2)) after[i] = tn_log_add(after[i], after[i + 2]);
    }
  }
  return TN_OK;
}

static tn_status check_loss(tn_call *call) {
  TN_TRY(check_scores(call));
  TN_TRY(tn_require_rank(call, 2, 1));
  TN_TRY(tn_require_shape(call, 1, TN_SHAPE(tn_shape_dim(call->inputs[2]->shape, 0), 2)));
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(batch_of(call))));
  return tn_call_set_shape(call, 1, call->inputs[0]->shape);
}

static tn_status run_loss(tn_call *call) {
  scores in;
  TN_TRY(read_scores(call, &in));
  size_t labels = call->inputs[2]->count, steps = (size_t)in.tensor->shape.dims[0], next = 0;
  lattice l = {.blank = in.classes - 1, .merges = tn_call_bool(call, "ctc_merge_repeated")};
  if (!(l.states = tn_call_memory(call, 2 * labels + 1, sizeof *l.states)) ||
      !(l.backward = tn_call_memory(call, 2 * labels + 1, sizeof *l.backward)) ||
      !(l.row = tn_call_memory(call, 2 * in.classes, sizeof *l.row)))
    return tn_call_status(call);
  l.shares = l.row + in.classes;
  for (size_t i = 0; i < 2; i++) memset(call->outputs[i]->data, 0, tn_tensor_bytes(call->outputs[i]));
  for (size_t example = 0, room = 0; example < in.batch; example++) {
    TN_TRY(read_labels(call, example, &next, &l));
    size_t length = (size_t)in.lengths[example];
    if (l.count / 2 > length && tn_call_bool(call, "ignore_longer_outputs_than_inputs")) continue;
    TN_REQUIRE(call, l.count / 2 <= length, "example %zu has %zu labels, but only %zu steps", example, l.count / 2,
               length);
    if (!length) continue;
    if (l.count > room) {
      room = 2 * l.count;
      if (!(l.forward = tn_call_memory(call, steps, room * sizeof *l.forward))) return tn_call_status(call);
    }
    TN_TRY(go_forward(call, &in, example, &l));
    const double *end = l.forward + length * l.count;
    double total = l.count > 1 ? tn_log_add(end[-1], end[-2]) : end[-1];
    store(call->outputs[0], example, -total);
    TN_TRY(go_backward(call, &in, example, &l, total));
  }
  TN_REQUIRE(call, next == labels, "labels_indices[%zu] is out of order, or outside the batch", next);
  return TN_OK;
}

#define DECODER_INPUTS "inputs: T, sequence_length: int32"
#define TYPE_ATTR "T: {float32, float64} = float32"

static const tn_op_def ops[] = {
    TN_OP_ROW(0, "CTCGreedyDecoder", DECODER_INPUTS,
              "decoded_indices: int64, decoded_values: int64, decoded_shape: int64, log_probability: T",
              "merge_repeated: bool = false, blank_index: int = -1, " TYPE_ATTR, check_decoded, run_greedy),
    TN_OP_ROW(0, "CTCBeamSearchDecoder", DECODER_INPUTS,
              "decoded_indices: top_paths * int64, decoded_values: top_paths * int64, "
              "decoded_shape: top_paths * int64, log_probability: T",
              "beam_width: int, top_paths: int, merge_repeated: bool = true, " TYPE_ATTR, check_beam_search,
              run_beam_search),
    TN_OP_ROW(TN_OP_BORROWS, "CTCLoss",
              "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32", "loss: T, gradient: T",
              "preprocess_collapse_repeated: bool = false, ctc_merge_repeated: bool = true, "
              "ignore_longer_outputs_than_inputs: bool = false, " TYPE_ATTR,
              check_loss, run_loss),
};

tn_status tn_register_ctc_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
