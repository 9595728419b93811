/* Non-maximum suppression: boxes are taken in the order of their scores, unless they overlap one that was taken. */
#include "executor/tensor/elements.h"
#include "ops/nn/staging.h"
#include "ops/resample/boxes.h"
#include "ops/resample/ops.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BOXES, SCORES, MOST_KEPT, OVERLAP_LIMIT, SCORE_LIMIT, SIGMA };

typedef struct candidate {
  float score;
  uint32_t box;     /* its number among the candidates, which are in the order of the input */
  uint32_t settled; /* the score already allows for that many kept boxes */
} candidate;

typedef struct suppression {
  float overlap_limit, score_limit;
  float sigma;           /* if positive, an overlap lowers a score instead */
  const float *overlaps; /* a square matrix, in place of boxes */
  size_t count, most_kept;
  candidate *heap;
  int32_t *sources; /* of each candidate: its number in the input */
  float *scores;    /* of each kept box */
  tn_kept_boxes set;
} suppression;

static tn_status allocate(tn_call *call, suppression *work, int64_t count, int64_t most_kept) {
  TN_REQUIRE(call, count <= INT32_MAX, "there are %" PRId64 " boxes, but an int32 must number them", count);
  work->count = (size_t)count;
  work->most_kept = (size_t)TN_MIN(count, most_kept);
  if (!(work->heap = tn_call_memory(call, work->count, sizeof *work->heap)) ||
      !(work->sources = tn_call_memory(call, work->count, sizeof *work->sources)) ||
      !(work->scores = tn_call_memory(call, work->most_kept, sizeof *work->scores)))
    return tn_failure(call->scope);
  return tn_kept_boxes_allocate(call, &work->set, work->count, work->most_kept);
}

static bool precedes(candidate a, candidate b) { return a.score > b.score || (a.score == b.score && a.box < b.box); }

static void sink(candidate *heap, size_t count, size_t at, candidate item) {
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && precedes(heap[child + 1], heap[child]);
    if (!precedes(heap[child], item)) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

typedef struct soft_search {
  tn_overlap_search search;
  float score, score_limit, scale;
} soft_search;

static bool lower_score(tn_overlap_search *search, float overlap) {
  soft_search *soft = (soft_search *)search;
  soft->score *= expf(soft->scale * overlap * overlap);
  return soft->score <= soft->score_limit;
}

/* A candidate's score beside all the boxes that are kept by now; at most the limit if it is out. */
static float settle(const suppression *work, candidate next) {
  const tn_kept_boxes *set = &work->set;
  if (work->overlaps) {
    const float *row = work->overlaps + (size_t)work->sources[next.box] * work->count;
    for (size_t i = 0; i < set->kept_count; i++)
      if (row[work->sources[set->kept[i]]] > work->overlap_limit) return -INFINITY;
    return next.score;
  }
  soft_search soft = {.search = {next.box, set->boxes[next.box], next.settled, work->overlap_limit, NULL},
                      .score = next.score};
  if (work->sigma > 0)
    soft = (soft_search){
        {next.box, soft.search.box, next.settled, 0, lower_score}, next.score, work->score_limit, -.5f / work->sigma};
  return tn_find_overlaps(set, &soft.search) ? -INFINITY : soft.score;
}

/* Box i starts at boxes[i * box_step], and has the score scores[i * score_step]. */
static tn_status suppress(tn_call *call, suppression *work, const float *boxes, size_t box_step, const float *scores,
                          size_t score_step) {
  size_t waiting = 0;
  for (size_t i = 0; i < work->count; i++) {
    if (!(scores[i * score_step] > work->score_limit)) continue;
    work->sources[waiting] = (int32_t)i;
    work->set.boxes[waiting] = work->overlaps ? (tn_box){{0}, 0} : tn_box_of(boxes + i * box_step);
    work->heap[waiting] = (candidate){scores[i * score_step], (uint32_t)waiting, 0};
    waiting++;
  }
  work->set.count = waiting;
  work->set.kept_count = 0;
  for (size_t i = waiting / 2; i-- > 0;) sink(work->heap, waiting, i, work->heap[i]);
  while (waiting && work->set.kept_count < work->most_kept) {
    TN_TRY(tn_call_poll(call));
    candidate next = work->heap[0], settled = {settle(work, next), next.box, (uint32_t)work->set.kept_count};
    if (settled.score == next.score) {
      work->scores[work->set.kept_count] = next.score;
      tn_keep_box(&work->set, next.box);
    }
    if (settled.score == next.score || !(settled.score > work->score_limit)) settled = work->heap[--waiting];
    sink(work->heap, waiting, 0, settled);
  }
  return TN_OK;
}

static tn_status require_scalars(tn_call *call) {
  for (size_t i = MOST_KEPT; i < call->input_count; i++) TN_TRY(tn_require_rank(call, i, 0));
  return TN_OK;
}

static tn_status read_count(tn_call *call, size_t input, int64_t least, int64_t *count) {
  const tn_tensor *value = tn_call_value(call, input);
  *count = value ? tn_tensor_integer(value, 0) : TN_UNKNOWN;
  TN_REQUIRE(call, !value || *count >= least, "%s is %" PRId64 ", but must be at least %" PRId64,
             TN_INPUT_NAME(call, input), *count, least);
  return TN_OK;
}

static tn_status require_share(tn_call *call, float limit) {
  TN_REQUIRE(call, limit >= 0 && limit <= 1, "iou_threshold is %g, but must be from 0 to 1", limit);
  return TN_OK;
}

static bool takes_overlaps(const tn_call *call) { return tn_input_list(call, "overlaps").count; }

static tn_status check_suppression(tn_call *call) {
  TN_TRY(tn_require_rank(call, SCORES, 1));
  int64_t count = tn_shape_dim(tn_input_shape(call, SCORES), 0), length = TN_UNKNOWN;
  TN_TRY(tn_require_shape(call, BOXES, TN_SHAPE(count, takes_overlaps(call) ? count : 4)));
  TN_TRY(require_scalars(call));
  if (tn_call_bool(call, "pad_to_max_output_size")) TN_TRY(read_count(call, MOST_KEPT, 0, &length));
  for (size_t i = 0; i < call->output_count; i++)
    TN_TRY(tn_call_set_shape(call, i, i && i + 1 == call->output_count ? TN_SCALAR : TN_SHAPE(length)));
  return TN_OK;
}

static float number_or(const tn_call *call, size_t input, double otherwise) {
  return (float)(input < call->input_count ? tn_tensor_number(call->inputs[input], 0) : otherwise);
}

static tn_status give_scores(tn_call *call, const suppression *work, size_t length) {
  void *scores = tn_call_allocate(call, 1, TN_SHAPE((int64_t)length));
  if (!scores) return tn_call_status(call);
  for (size_t i = 0; i < length; i++)
    tn_store_real(scores, call->outputs[1]->dtype, i, i < work->set.kept_count ? work->scores[i] : 0);
  return TN_OK;
}

static tn_status run_suppression(tn_call *call) {
  suppression work = {.overlap_limit = number_or(call, OVERLAP_LIMIT, tn_call_float(call, "iou_threshold")),
                      .score_limit = number_or(call, SCORE_LIMIT, -INFINITY),
                      .sigma = number_or(call, SIGMA, 0),
                      .overlaps = takes_overlaps(call) ? tn_input_data(call, BOXES) : NULL};
  int64_t most_kept;
  TN_TRY(read_count(call, MOST_KEPT, 0, &most_kept));
  if (!work.overlaps) TN_TRY(require_share(call, work.overlap_limit));
  TN_REQUIRE(call, work.sigma >= 0, "soft_nms_sigma is %g, but must not be negative", work.sigma);
  const float *boxes = tn_stage_input(call, BOXES, TN_FLOAT32, false);
  const float *scores = boxes ? tn_stage_input(call, SCORES, TN_FLOAT32, false) : NULL;
  if (!scores) return tn_call_status(call);
  TN_TRY(allocate(call, &work, (int64_t)tn_input_size(call, SCORES), most_kept));
  TN_TRY(suppress(call, &work, boxes, 4, scores, 1));
  size_t kept = work.set.kept_count, length = tn_call_bool(call, "pad_to_max_output_size") ? (size_t)most_kept : kept;
  int32_t *indices = tn_call_allocate(call, 0, TN_SHAPE((int64_t)length));
  if (!indices) return tn_call_status(call);
  for (size_t i = 0; i < length; i++) indices[i] = i < kept ? work.sources[work.set.kept[i]] : 0;
  if (call->output_count > 1) *(int32_t *)tn_call_output(call, call->output_count - 1) = (int32_t)kept;
  return call->output_count > 2 ? give_scores(call, &work, length) : TN_OK;
}

static tn_status check_combined(tn_call *call) {
  TN_TRY(tn_require_rank(call, SCORES, 3));
  tn_shape boxes = tn_input_shape(call, BOXES), scores = tn_input_shape(call, SCORES);
  int64_t batch = tn_shape_dim(scores, 0), classes = tn_shape_dim(scores, 2), each, total;
  TN_TRY(tn_require_shape(call, BOXES, TN_SHAPE(batch, tn_shape_dim(scores, 1), TN_UNKNOWN, 4)));
  TN_REQUIRE(call, tn_shape_dim(boxes, 2) == 1 || !tn_dims_differ(tn_shape_dim(boxes, 2), classes),
             "boxes has shape %s, but must have one box for all classes, or for each of the %" PRId64,
             TN_SHAPE_TEXT(boxes), classes);
  TN_TRY(require_scalars(call));
  TN_TRY(read_count(call, 2, 1, &each));
  TN_TRY(read_count(call, 3, 1, &total));
  if (tn_call_bool(call, "pad_per_class")) {
    TN_TRY(tn_dims_multiply(call, each, classes, &each));
    total = TN_MIN(total, each);
  }
  TN_TRY(tn_call_set_shape(call, 0, TN_SHAPE(batch, total, 4)));
  TN_TRY(tn_call_set_shape(call, 1, TN_SHAPE(batch, total)));
  TN_TRY(tn_call_set_shape(call, 2, TN_SHAPE(batch, total)));
  return tn_call_set_shape(call, 3, TN_SHAPE(batch));
}

typedef struct detection {
  float score;
  size_t label;
  const float *box;
} detection;

static int compare_detections(const void *first, const void *second) {
  const detection *a = first, *b = second;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  if (a->label != b->label) return a->label < b->label ? -1 : 1;
  return (a->box > b->box) - (a->box < b->box);
}

static void give_detections(tn_call *call, size_t image, detection *found, size_t count) {
  size_t total = (size_t)call->outputs[1]->shape.dims[1];
  bool clips = tn_call_bool(call, "clip_boxes");
  qsort(found, count, sizeof *found, compare_detections);
  count = TN_MIN(count, total);
  for (size_t i = 0, at = image * total; i < count; i++, at++) {
    float *box = (float *)call->outputs[0]->data + 4 * at;
    for (int j = 0; j < 4; j++)
      box[j] = clips && !isnan(found[i].box[j]) ? fmaxf(fminf(found[i].box[j], 1), 0) : found[i].box[j];
    ((float *)call->outputs[1]->data)[at] = found[i].score;
    ((float *)call->outputs[2]->data)[at] = (float)found[i].label;
  }
  ((int32_t *)call->outputs[3]->data)[image] = (int32_t)count;
}

static tn_status run_combined(tn_call *call) {
  const int64_t *dims = call->inputs[BOXES]->shape.dims;
  size_t classes = (size_t)call->inputs[SCORES]->shape.dims[2], box_step = 4 * (size_t)dims[2];
  suppression work = {.overlap_limit = number_or(call, 4, 0), .score_limit = number_or(call, 5, 0)};
  TN_TRY(require_share(call, work.overlap_limit));
  for (size_t i = 0; i < 4; i++) memset(call->outputs[i]->data, 0, tn_tensor_bytes(call->outputs[i]));
  if (!tn_input_size(call, SCORES)) return TN_OK;
  /* No class can give more than the total. */
  TN_TRY(
      allocate(call, &work, dims[1], TN_MIN(tn_tensor_integer(call->inputs[2], 0), call->outputs[1]->shape.dims[1])));
  detection *found = tn_call_memory(call, classes * work.most_kept, sizeof *found);
  if (!found) return tn_call_status(call);
  for (size_t image = 0; image < (size_t)dims[0]; image++) {
    const float *scores = (const float *)tn_input_data(call, SCORES) + image * work.count * classes;
    size_t count = 0;
    for (size_t label = 0; label < classes; label++) {
      const float *boxes =
          (const float *)tn_input_data(call, BOXES) + image * work.count * box_step + (dims[2] > 1 ? 4 * label : 0);
      TN_TRY(suppress(call, &work, boxes, box_step, scores + label, classes));
      for (size_t i = 0; i < work.set.kept_count; i++)
        found[count++] = (detection){work.scores[i], label, boxes + (size_t)work.sources[work.set.kept[i]] * box_step};
    }
    give_detections(call, image, found, count);
  }
  return TN_OK;
}

static tn_status check_by_class(tn_call *call) {
  TN_TRY(tn_require_rank(call, SCORES, 3));
  tn_shape scores = tn_input_shape(call, SCORES);
  TN_TRY(tn_require_shape(call, BOXES, TN_SHAPE(tn_shape_dim(scores, 0), tn_shape_dim(scores, 2), 4)));
  TN_TRY(require_scalars(call));
  return tn_call_set_shape(call, 0, TN_SHAPE(TN_UNKNOWN, 3));
}

/* ONNX's: the scores are [images, classes, boxes], and each kept box is named by those three. */
static tn_status run_by_class(tn_call *call) {
  suppression work = {.overlap_limit = number_or(call, OVERLAP_LIMIT, 0),
                      .score_limit = number_or(call, SCORE_LIMIT, 0)};
  TN_TRY(require_share(call, work.overlap_limit));
  const int64_t *dims = call->inputs[SCORES]->shape.dims;
  int64_t most_kept = tn_tensor_integer(call->inputs[MOST_KEPT], 0), count = 0;
  size_t lists = tn_input_size(call, SCORES) && most_kept > 0 ? (size_t)(dims[0] * dims[1]) : 0;
  if (lists) TN_TRY(allocate(call, &work, dims[2], most_kept));
  tn_blob kept = {0};
  for (size_t list = 0; list < lists; list++) {
    size_t image = list / (size_t)dims[1];
    TN_TRY(suppress(call, &work, (const float *)tn_input_data(call, BOXES) + image * work.count * 4, 4,
                    (const float *)tn_input_data(call, SCORES) + list * work.count, 1));
    for (size_t i = 0; i < work.set.kept_count; i++, count++) {
      int64_t name[] = {(int64_t)image, (int64_t)list % dims[1], work.sources[work.set.kept[i]]};
      TN_TRY(tn_blob_append(call, &kept, name, sizeof name));
    }
  }
  return tn_give_blob(call, 0, TN_SHAPE(count, 3), &kept);
}

#define SUPPRESSION_OP(version, inputs, outputs, attrs)                                                                \
  TN_OP_ROW(0, "NonMaxSuppression" version, inputs, "selected_indices: int32" outputs, attrs, check_suppression,       \
            run_suppression)

#define INPUTS(limit) "boxes: T, scores: T, max_output_size: int32, iou_threshold: " limit
#define TYPE "T: {float16, float32} = float32"
#define TYPES TYPE ", T_threshold: {float16, float32} = float32"
#define PADDING ", pad_to_max_output_size: bool = false"

static const tn_op_def ops[] = {
    SUPPRESSION_OP("", "boxes: float32, scores: float32, max_output_size: int32", "", "iou_threshold: float = 0.5"),
    SUPPRESSION_OP("V2", INPUTS("T_threshold"), "", TYPES),
    SUPPRESSION_OP("V3", INPUTS("T_threshold") ", score_threshold: T_threshold", "", TYPES),
    SUPPRESSION_OP("V4", INPUTS("T_threshold") ", score_threshold: T_threshold", ", valid_outputs: int32",
                   TYPES PADDING),
    SUPPRESSION_OP("V5", INPUTS("T") ", score_threshold: T, soft_nms_sigma: T",
                   ", selected_scores: T, valid_outputs: int32", TYPE PADDING),
    SUPPRESSION_OP("WithOverlaps",
                   "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, "
                   "score_threshold: float32",
                   "", NULL),
    TN_OP_ROW(TN_OP_BORROWS, "CombinedNonMaxSuppression",
              "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, "
              "iou_threshold: float32, score_threshold: float32",
              "nmsed_boxes: float32, nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
              "pad_per_class: bool = false, clip_boxes: bool = true", check_combined, run_combined),
    TN_OP_ROW(0, "OnnxNonMaxSuppression",
              "boxes: float32, scores: float32, max_output_boxes_per_class: int64, iou_threshold: float32, "
              "score_threshold: float32",
              "selected_indices: int64", NULL, check_by_class, run_by_class),
};

tn_status tn_register_suppression_ops(tn_scope *s) { return tn_op_register_all(s, ops, TN_COUNT_OF(ops)); }
