/* The boxes that suppression has kept, and which of them another box overlaps. */
#ifndef TENON_OPS_RESAMPLE_BOXES_H
#define TENON_OPS_RESAMPLE_BOXES_H

#include "executor/op/call.h"

/* Top, left, bottom and right. One with no area overlaps nothing. */
typedef struct tn_box {
  float edges[4], area;
} tn_box;

/* From two opposite corners, in either order. */
tn_box tn_box_of(const float corners[4]);

/* A few kept boxes are searched one by one. Many are searched in a k-d tree, which is built once over all that may be
 * kept, so that no order of keeping them can unbalance it. */
typedef struct tn_kept_boxes {
  tn_box *boxes; /* all that may be kept; the caller fills these in */
  size_t count, kept_count;
  uint32_t *kept;               /* their numbers, in the order in which they were kept */
  uint32_t *order;              /* the same for all boxes, in the tree's order */
  uint32_t *places;             /* of each box in `order` */
  struct tn_box_entry *entries; /* laid out as `order`, with the kept boxes of each leaf at its start */
  struct tn_box_node *nodes;
} tn_kept_boxes;

/* Makes room in the call's memory for `count` boxes, of which `most_kept` may be kept. To use it again, lower or
 * restore `count`, and zero `kept_count`. */
tn_status tn_kept_boxes_allocate(tn_call *call, tn_kept_boxes *set, size_t count, size_t most_kept);

void tn_keep_box(tn_kept_boxes *set, uint32_t box);

/* A search among the boxes that were kept after the first `skipped`. */
typedef struct tn_overlap_search {
  uint32_t number; /* of a box in the set */
  tn_box box;      /* a copy of it */
  size_t skipped;
  float least; /* not negative; only an intersection over union above it counts */
  bool (*found)(struct tn_overlap_search *search, float overlap); /* true ends the search; so does the first, if NULL */
} tn_overlap_search;

/* Returns whether the search was ended. */
bool tn_find_overlaps(const tn_kept_boxes *set, tn_overlap_search *search);

#endif
