#include "ops/resample/boxes.h"
#include <math.h>

enum { FEW_BOXES = 128, LEAF_BOXES = 32 };

/* Node 1 covers all of `order`, and nodes 2n and 2n + 1 the halves of what node n covers. */
typedef struct tn_box_node {
  tn_box hull;     /* of its kept boxes, with the least of their areas */
  uint32_t latest; /* of their turns, or 0 */
  uint32_t count;  /* of its kept boxes */
} box_node;

typedef struct tn_box_entry {
  tn_box box;
  uint32_t turn; /* 1 for the first that was kept, and so on */
} box_entry;

tn_box tn_box_of(const float corners[4]) {
  tn_box box = {{TN_MIN(corners[0], corners[2]), TN_MIN(corners[1], corners[3]), TN_MAX(corners[2], corners[0]),
                 TN_MAX(corners[3], corners[1])},
                0};
  box.area = (box.edges[2] - box.edges[0]) * (box.edges[3] - box.edges[1]);
  return box.area > 0 && isfinite(box.area) ? box : (tn_box){{0}, 0};
}

static inline float intersection(const tn_box *a, const tn_box *b) {
  float height = TN_MIN(a->edges[2], b->edges[2]) - TN_MAX(a->edges[0], b->edges[0]);
  float width = TN_MIN(a->edges[3], b->edges[3]) - TN_MAX(a->edges[1], b->edges[1]);
  /* Each is raised to zero with no branch. */
  return (height + fabsf(height)) * .5f * ((width + fabsf(width)) * .5f);
}

tn_status tn_kept_boxes_allocate(tn_call *call, tn_kept_boxes *set, size_t count, size_t most_kept) {
  *set = (tn_kept_boxes){.count = count};
  bool has_tree = most_kept > FEW_BOXES;
  if (!(set->boxes = tn_call_memory(call, count, sizeof(tn_box))) ||
      !(set->kept = tn_call_memory(call, most_kept + (has_tree ? 2 * count : 0), sizeof(uint32_t))))
    return tn_call_status(call);
  if (!has_tree) return TN_OK;
  set->order = set->kept + most_kept;
  set->places = set->order + count;
  if (!(set->entries = tn_call_memory(call, count, sizeof(box_entry)))) return tn_call_status(call);
  set->nodes = tn_call_memory(call, 4 * (count / LEAF_BOXES + 1), sizeof(box_node));
  return set->nodes ? TN_OK : tn_call_status(call);
}

/* Hoare's selection: afterwards no box before `middle` has a greater edge than one from there on. */
static void split_at(tn_kept_boxes *set, ptrdiff_t low, ptrdiff_t high, ptrdiff_t middle, int edge) {
  uint32_t *order = set->order;
  for (uint64_t chance = (uint64_t)middle; low < high;) {
    chance = chance * 6364136223846793005u + 1442695040888963407u;
    float pivot = set->boxes[order[low + (ptrdiff_t)((chance >> 32) % (uint64_t)(high - low + 1))]].edges[edge];
    ptrdiff_t i = low, j = high;
    while (i <= j) {
      while (set->boxes[order[i]].edges[edge] < pivot) i++;
      while (set->boxes[order[j]].edges[edge] > pivot) j--;
      if (i > j) break;
      uint32_t moved = order[i];
      order[i++] = order[j];
      order[j--] = moved;
    }
    if (j < middle) low = i;
    if (middle < i) high = j;
  }
}

static int widest_edge(const tn_kept_boxes *set, size_t begin, size_t end) {
  tn_box least = set->boxes[set->order[begin]], most = least;
  for (size_t i = begin; i < end; i++)
    for (int edge = 0; edge < 4; edge++) {
      float value = set->boxes[set->order[i]].edges[edge];
      least.edges[edge] = TN_MIN(least.edges[edge], value);
      most.edges[edge] = TN_MAX(most.edges[edge], value);
    }
  int widest = 0;
  for (int edge = 1; edge < 4; edge++)
    if (most.edges[edge] - least.edges[edge] > most.edges[widest] - least.edges[widest]) widest = edge;
  return widest;
}

static void build(tn_kept_boxes *set, size_t node, size_t begin, size_t end) {
  set->nodes[node] = (box_node){{{INFINITY, INFINITY, -INFINITY, -INFINITY}, INFINITY}, 0, 0};
  if (end - begin <= LEAF_BOXES) {
    for (size_t i = begin; i < end; i++) set->places[set->order[i]] = (uint32_t)i;
    return;
  }
  size_t middle = (begin + end) / 2;
  split_at(set, (ptrdiff_t)begin, (ptrdiff_t)end - 1, (ptrdiff_t)middle, widest_edge(set, begin, end));
  build(set, 2 * node, begin, middle);
  build(set, 2 * node + 1, middle, end);
}

static void enter(tn_kept_boxes *set, size_t turn) {
  uint32_t number = set->kept[turn - 1];
  const tn_box *box = &set->boxes[number];
  if (box->area == 0) return;
  for (size_t node = 1, begin = 0, end = set->count;;) {
    tn_box *hull = &set->nodes[node].hull;
    *hull = (tn_box){{TN_MIN(hull->edges[0], box->edges[0]), TN_MIN(hull->edges[1], box->edges[1]),
                      TN_MAX(hull->edges[2], box->edges[2]), TN_MAX(hull->edges[3], box->edges[3])},
                     TN_MIN(hull->area, box->area)};
    set->nodes[node].latest = (uint32_t)turn;
    size_t place = begin + set->nodes[node].count++;
    if (end - begin <= LEAF_BOXES) {
      set->entries[place] = (box_entry){*box, (uint32_t)turn};
      return;
    }
    size_t middle = (begin + end) / 2;
    bool is_right = set->places[number] >= middle;
    node = 2 * node + is_right;
    *(is_right ? &begin : &end) = middle;
  }
}

void tn_keep_box(tn_kept_boxes *set, uint32_t box) {
  set->kept[set->kept_count++] = box;
  if (set->kept_count == FEW_BOXES + 1) {
    for (size_t i = 0; i < set->count; i++) set->order[i] = (uint32_t)i;
    build(set, 1, 0, set->count);
    for (size_t turn = 1; turn <= FEW_BOXES; turn++) enter(set, turn);
  }
  if (set->kept_count > FEW_BOXES) enter(set, set->kept_count);
}

static inline bool ends_search(tn_overlap_search *search, const tn_box *other) {
  float shared = intersection(&search->box, other);
  float overlap = shared / (search->box.area + other->area - shared);
  return overlap > search->least && (!search->found || search->found(search, overlap));
}

static bool search_node(const tn_kept_boxes *set, tn_overlap_search *search, size_t node, size_t begin, size_t end) {
  const box_node *here = &set->nodes[node];
  if (here->latest <= search->skipped) return false;
  /* No box in it shares more than the hull does, or has a smaller union. The margin is for rounding. */
  float shared = intersection(&search->box, &here->hull);
  if (!(shared > .999f * search->least * (search->box.area + TN_MAX(here->hull.area - shared, 0.f)))) return false;
  if (end - begin > LEAF_BOXES) {
    size_t middle = (begin + end) / 2;
    /* The half that the box itself is in is the likelier to end the search. */
    if (set->places[search->number] >= middle)
      return search_node(set, search, 2 * node + 1, middle, end) || search_node(set, search, 2 * node, begin, middle);
    return search_node(set, search, 2 * node, begin, middle) || search_node(set, search, 2 * node + 1, middle, end);
  }
  for (const box_entry *entry = set->entries + begin; entry < set->entries + begin + here->count; entry++)
    if (entry->turn > search->skipped && ends_search(search, &entry->box)) return true;
  return false;
}

bool tn_find_overlaps(const tn_kept_boxes *set, tn_overlap_search *search) {
  if (set->kept_count - search->skipped > FEW_BOXES) return search_node(set, search, 1, 0, set->count);
  for (size_t i = set->kept_count; i-- > search->skipped;)
    if (ends_search(search, &set->boxes[set->kept[i]])) return true;
  return false;
}
