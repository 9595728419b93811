/* Finding, adding and dropping traces. Comparing types may run the user's code, and so may releasing them: both are
 * done outside the lock, on a snapshot, and the cache's version tells whether the outcome still holds. */
#include "executor/function/cache.h"

/* A trace that some thread is making. */
typedef struct tn_job {
  tn_object object;
  const tn_trace_type *type;
  pthread_t thread;
  atomic_bool is_done;
  struct tn_job *next;
} tn_job;

/* A thread that waits for a job; on the context's list. */
typedef struct tn_waiter {
  pthread_t thread;
  const tn_job *job;
  struct tn_waiter *next;
} tn_waiter;

static void empty_entry(tn_object *object) {
  tn_entry *entry = (tn_entry *)object;
  tn_release(entry->type);
  tn_release(entry->traced.result);
  tn_release(entry->traced.graph);
  entry->type = NULL;
  entry->traced = (tn_traced){0};
}

static void finish_job(tn_object *object) { tn_release(((tn_job *)object)->type); }

static const tn_class entry_class = {.name = "trace", .finish = empty_entry};
static const tn_class job_class = {.name = "job", .finish = finish_job};

void tn_cache_open(tn_scope *s, tn_cache *cache, size_t limit) {
  uint64_t id = tn_context_new_ids(s->context, 1);
  *cache = (tn_cache){.id = id,
                      .place = tn_hash_mix(0, id) % TN_RECENT_TRACES,
                      .limit = limit,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .job_done = PTHREAD_COND_INITIALIZER};
}

static void close_ring(const tn_context *context, tn_entry_ring *ring) {
  for (size_t i = 0; i < ring->entries.count; i++) {
    empty_entry(&ring->entries.items[i]->object);
    tn_release(ring->entries.items[i]);
  }
  tn_free(context, ring->entries.items);
}

void tn_cache_close(const tn_context *context, tn_cache *cache) {
  close_ring(context, &cache->traces);
  close_ring(context, &cache->shortcuts);
  tn_free(context, cache->buckets);
  tn_release(cache->latest);
  tn_release(cache->previous);
  pthread_cond_destroy(&cache->job_done);
  pthread_mutex_destroy(&cache->lock);
}

/* The table, under the lock */

static tn_entry **bucket_of(const tn_cache *cache, uint64_t hash) {
  return &cache->buckets[hash & (cache->bucket_count - 1)];
}

static tn_entry *first_with(const tn_cache *cache, uint64_t hash) {
  return cache->buckets ? *bucket_of(cache, hash) : NULL;
}

static void link_entry(tn_cache *cache, tn_entry *entry) {
  tn_entry **bucket = bucket_of(cache, entry->type->hash);
  entry->next = *bucket;
  *bucket = entry;
}

static tn_status make_room(tn_scope *s, tn_cache *cache, tn_entry_ring *ring) {
  TN_TRY(TN_MAKE_ROOM(s, &ring->entries, 1));
  if (cache->traces.entries.count + cache->shortcuts.entries.count < cache->bucket_count / 2) return TN_OK;
  size_t count = TN_MAX(2 * cache->bucket_count, (size_t)8);
  tn_entry **buckets = tn_allocate_zeroed(s, count, sizeof *buckets);
  if (!buckets) return tn_failure(s);
  tn_free(s->context, cache->buckets);
  cache->buckets = buckets;
  cache->bucket_count = count;
  for (size_t i = 0; i < cache->traces.entries.count; i++) link_entry(cache, cache->traces.entries.items[i]);
  for (size_t i = 0; i < cache->shortcuts.entries.count; i++) link_entry(cache, cache->shortcuts.entries.items[i]);
  return TN_OK;
}

/* Moves an entry to the list `dropped`, and the ring's last entry to its place. */
static void drop(tn_cache *cache, tn_entry_ring *ring, size_t index, tn_entry **dropped) {
  tn_entry *entry = ring->entries.items[index];
  ring->entries.items[index] = ring->entries.items[--ring->entries.count];
  tn_entry **link = bucket_of(cache, entry->type->hash);
  while (*link != entry) link = &(*link)->next;
  *link = entry->next;
  if (!entry->is_shortcut) {
    cache->general_count -= entry->type->is_general;
    cache->mortal_count -= entry->type->has_objects;
  }
  atomic_store_explicit(&entry->cache_id, 0, memory_order_relaxed);
  entry->next = *dropped;
  *dropped = entry;
}

/* The clock algorithm; two rounds at most, since other threads may keep marking entries. */
static void drop_unused(tn_cache *cache, tn_entry_ring *ring, tn_entry **dropped) {
  size_t count = ring->entries.count;
  for (size_t step = 0; step < 2 * count; step++) {
    ring->hand = (ring->hand + 1) % count;
    if (!atomic_exchange_explicit(&ring->entries.items[ring->hand]->is_used, false, memory_order_relaxed)) break;
  }
  drop(cache, ring, ring->hand, dropped);
}

/* Before a trace is added: a shortcut may no longer lead to the most specific one, or to one that is kept. */
static void drop_stale(tn_cache *cache, tn_entry **dropped) {
  while (cache->shortcuts.entries.count) drop(cache, &cache->shortcuts, 0, dropped);
  for (size_t i = cache->traces.entries.count; cache->mortal_count && i-- > 0;)
    if (tn_type_is_dead(cache->traces.entries.items[i]->type)) drop(cache, &cache->traces, i, dropped);
}

/* Needs room. */
static void insert(tn_cache *cache, tn_entry_ring *ring, tn_entry *entry, tn_entry **dropped) {
  if (ring->entries.count >= cache->limit) drop_unused(cache, ring, dropped);
  ring->entries.items[ring->entries.count++] = tn_retain(entry);
  link_entry(cache, entry);
  atomic_store_explicit(&entry->cache_id, cache->id, memory_order_relaxed);
}

static void release_all(tn_entry *dropped) {
  while (dropped) {
    tn_entry *next = dropped->next;
    tn_release(dropped);
    dropped = next;
  }
}

tn_entry *tn_cache_find(tn_cache *cache, const tn_nest *arguments, const tn_leaves *leaves) {
  pthread_mutex_lock(&cache->lock);
  tn_entry *entry = first_with(cache, arguments->hash);
  while (entry && !tn_type_describes(entry->type, arguments, leaves)) entry = entry->next;
  tn_retain(entry);
  pthread_mutex_unlock(&cache->lock);
  return entry;
}

/* Waiting for other threads */

/* Whether the job is this thread's, or its thread waits, by way of any others, for this one. */
static bool would_deadlock(const tn_context *context, const tn_job *job) {
  while (job && !atomic_load(&job->is_done)) {
    if (pthread_equal(job->thread, pthread_self())) return true;
    const tn_waiter *waiter = context->waiters;
    while (waiter && !pthread_equal(waiter->thread, job->thread)) waiter = waiter->next;
    job = waiter ? waiter->job : NULL;
  }
  return false;
}

/* Returns once the job is done, or false at once if it never would be. */
static bool wait_for(tn_context *context, tn_cache *cache, const tn_job *job) {
  tn_waiter self = {.thread = pthread_self(), .job = job};
  pthread_rwlock_wrlock(&context->registry_lock);
  bool is_safe = !would_deadlock(context, job);
  if (is_safe) {
    self.next = context->waiters;
    context->waiters = &self;
  }
  pthread_rwlock_unlock(&context->registry_lock);
  if (!is_safe) return false;

  pthread_mutex_lock(&cache->lock);
  while (!atomic_load(&job->is_done)) pthread_cond_wait(&cache->job_done, &cache->lock);
  pthread_mutex_unlock(&cache->lock);

  pthread_rwlock_wrlock(&context->registry_lock);
  tn_waiter **link = &context->waiters;
  while (*link != &self) link = &(*link)->next;
  *link = self.next;
  pthread_rwlock_unlock(&context->registry_lock);
  return true;
}

/* One attempt to serve a type */

typedef struct request {
  tn_scope *s;
  tn_cache *cache;
  const tn_trace_type *type;
  bool is_exact;
  tn_tracer trace;
  void *user;

  uint64_t version;
  TN_VECTOR(void *) seen; /* retained entries, or jobs */
  tn_entry *found;        /* retained; NULL after an attempt that has to be repeated */
} request;

static tn_status see(request *r, const void *object) {
  TN_TRY(TN_MAKE_ROOM(r->s, &r->seen, 1));
  r->seen.items[r->seen.count++] = tn_retain(object);
  return TN_OK;
}

static void forget_seen(request *r) {
  while (r->seen.count) tn_release(r->seen.items[--r->seen.count]);
}

typedef enum selection { SAME_HASH, GENERAL_TRACES, ALL_TRACES, JOBS } selection;

static tn_status take_snapshot(request *r, selection wanted) {
  tn_cache *cache = r->cache;
  tn_status status = TN_OK;
  forget_seen(r);
  pthread_mutex_lock(&cache->lock);
  if (wanted == SAME_HASH) {
    r->version = cache->version;
    for (tn_entry *entry = first_with(cache, r->type->hash); entry && !status; entry = entry->next)
      if (entry->type->hash == r->type->hash && !(entry->is_shortcut && r->is_exact)) status = see(r, entry);
  } else if (wanted == JOBS) {
    for (tn_job *job = cache->jobs; job && !status; job = job->next) status = see(r, job);
  } else if (wanted == ALL_TRACES || cache->general_count) {
    for (size_t i = 0; i < cache->traces.entries.count && !status; i++) {
      tn_entry *entry = cache->traces.entries.items[i];
      if (wanted == ALL_TRACES || entry->type->is_general) status = see(r, entry);
    }
  }
  pthread_mutex_unlock(&cache->lock);
  return status;
}

static tn_status find_equal(request *r) {
  TN_TRY(take_snapshot(r, SAME_HASH));
  for (size_t i = 0; i < r->seen.count && !r->found; i++) {
    tn_entry *entry = r->seen.items[i];
    bool is_equal;
    TN_TRY(tn_type_compare(r->s, r->type, entry->type, false, &is_equal));
    if (is_equal) r->found = tn_retain(entry);
  }
  return TN_OK;
}

static tn_entry *new_entry(tn_scope *s, const tn_trace_type *type) {
  tn_entry *entry = tn_object_new(s, &entry_class, sizeof *entry);
  if (!entry) return NULL;
  entry->type = tn_retain(type);
  entry->is_flat = true;
  for (size_t i = 0; i < type->count; i++) {
    const tn_trace_type *item = type->items[i];
    entry->is_flat &= item->form == TN_TYPE_TENSOR && item->dtype != TN_RESOURCE && !item->label;
  }
  return entry;
}

/* Lets the next call with this type find `target` by its hash. */
static tn_status add_shortcut(request *r, tn_entry *target) {
  tn_cache *cache = r->cache;
  tn_entry *entry = new_entry(r->s, r->type), *dropped = NULL;
  if (!entry) return tn_failure(r->s);
  entry->is_shortcut = true;
  entry->traced = target->traced;
  tn_retain(entry->traced.graph);
  tn_retain(entry->traced.result);
  r->found = entry;
  /* Calls through the shortcut do not mark the target, so it is marked whenever the shortcut has to be made again. */
  tn_entry_touch(target);
  pthread_mutex_lock(&cache->lock);
  tn_status status = make_room(r->s, cache, &cache->shortcuts);
  if (!status && cache->version == r->version) insert(cache, &cache->shortcuts, entry, &dropped);
  pthread_mutex_unlock(&cache->lock);
  release_all(dropped);
  return status;
}

static tn_status find_most_specific(request *r) {
  TN_TRY(take_snapshot(r, GENERAL_TRACES));
  tn_entry *best = NULL;
  for (size_t i = 0; i < r->seen.count; i++) {
    tn_entry *entry = r->seen.items[i];
    bool is_better;
    TN_TRY(tn_type_compare(r->s, r->type, entry->type, true, &is_better));
    if (is_better && best) TN_TRY(tn_type_compare(r->s, entry->type, best->type, true, &is_better));
    if (is_better) best = entry;
  }
  return best ? add_shortcut(r, best) : TN_OK;
}

/* Replaces `*type` by its supertype with the traces that share one, if they are enough. */
static tn_status relax(request *r, const tn_trace_type **type) {
  TN_TRY(take_snapshot(r, ALL_TRACES));
  const tn_trace_type *widest = tn_retain(*type);
  size_t misses = 0;
  tn_status status = TN_OK;
  for (size_t i = 0; i < r->seen.count && !status; i++) {
    const tn_trace_type *joined;
    status = tn_type_join(r->s, widest, ((tn_entry *)r->seen.items[i])->type, &joined);
    if (!joined) continue;
    tn_release(widest);
    widest = joined;
    misses++;
  }
  bool is_relaxed = misses >= r->cache->relax_after;
  tn_release(is_relaxed ? *type : widest);
  if (is_relaxed) *type = widest;
  return status;
}

/* Waits for another thread that is making a trace which will serve, if there is one. Where that would never end, the
 * functions call each other in a circle; this thread then goes on alone, and meets the circle in its own jobs. */
static tn_status join_job(request *r, bool *has_waited) {
  TN_TRY(take_snapshot(r, JOBS));
  for (size_t i = 0; i < r->seen.count && !*has_waited; i++) {
    const tn_job *job = r->seen.items[i];
    bool is_own = pthread_equal(job->thread, pthread_self()), serves;
    TN_TRY(tn_type_compare(r->s, r->type, job->type, !r->is_exact && !is_own, &serves));
    if (serves && is_own)
      return tn_fail(r->s, TN_FAILED_PRECONDITION,
                     "endless recursion: '%s' is called with the very types that it is being traced for",
                     r->cache->name);
    if (serves) *has_waited = wait_for(r->s->context, r->cache, job);
  }
  return TN_OK;
}

static void warn_of_limit(tn_scope *s, tn_cache *cache) {
  tn_text reason = {.context = s->context};
  tn_saved_error saved;
  tn_error_save(s, &saved);
  tn_cache_write_reason(s, cache, &reason);
  tn_error_restore(s, &saved);
  tn_warn(s, "function '%s' has more traces than the %zu that it keeps; in the latest, %s", cache->name, cache->limit,
          tn_text_string(&reason));
  tn_text_free(&reason);
}

/* Ends a job, and adds its trace unless `status` is a failure. */
__attribute__((noinline)) static tn_status end_job(request *r, tn_job *job, tn_entry *entry, tn_status status) {
  tn_cache *cache = r->cache;
  tn_entry *dropped = NULL;
  const tn_trace_type *forgotten = NULL;
  bool warns = false;
  pthread_mutex_lock(&cache->lock);
  if (!status && !(status = make_room(r->s, cache, &cache->traces))) {
    drop_stale(cache, &dropped);
    warns = cache->traces.entries.count >= cache->limit && !cache->has_warned;
    cache->has_warned |= warns;
    insert(cache, &cache->traces, entry, &dropped);
    cache->general_count += entry->type->is_general;
    cache->mortal_count += entry->type->has_objects;
    cache->trace_count++;
    cache->version++;
    forgotten = cache->previous;
    cache->previous = cache->latest;
    cache->latest = tn_retain(entry->type);
  }
  tn_job **link = &cache->jobs;
  while (*link != job) link = &(*link)->next;
  *link = job->next;
  atomic_store(&job->is_done, true);
  pthread_cond_broadcast(&cache->job_done);
  pthread_mutex_unlock(&cache->lock);
  release_all(dropped);
  tn_release(forgotten);
  if (warns) warn_of_limit(r->s, cache);
  return status;
}

/* Makes the trace, unless the cache has changed since the attempt began. */
static tn_status run_job(request *r, const tn_trace_type *type) {
  tn_cache *cache = r->cache;
  tn_entry *entry = new_entry(r->s, type);
  tn_job *job = entry ? tn_object_new(r->s, &job_class, sizeof *job) : NULL;
  if (!job) {
    tn_release(entry);
    return tn_failure(r->s);
  }
  job->type = tn_retain(type);
  job->thread = pthread_self();
  pthread_mutex_lock(&cache->lock);
  bool is_current = cache->version == r->version;
  if (is_current) {
    job->next = cache->jobs;
    cache->jobs = job;
    cache->version++;
  }
  pthread_mutex_unlock(&cache->lock);
  tn_status status = TN_OK;
  if (is_current && !(status = end_job(r, job, entry, r->trace(r->s, type, &entry->traced, r->user))))
    r->found = tn_retain(entry);
  tn_release(entry);
  tn_release(job);
  return status;
}

static tn_status attempt(request *r) {
  TN_TRY(find_equal(r));
  if (!r->found && !r->is_exact) TN_TRY(find_most_specific(r));
  bool has_waited = false;
  if (!r->found) TN_TRY(join_job(r, &has_waited));
  if (r->found || has_waited) return TN_OK;
  const tn_trace_type *type = tn_retain(r->type);
  tn_status status = r->cache->relax_after && !r->is_exact ? relax(r, &type) : TN_OK;
  forget_seen(r);
  if (!status) status = run_job(r, type);
  tn_release(type);
  return status;
}

tn_entry *tn_cache_obtain(tn_scope *s, tn_cache *cache, const tn_trace_type *type, bool is_exact, tn_tracer trace,
                          void *user) {
  request r = {.s = s, .cache = cache, .type = type, .is_exact = is_exact, .trace = trace, .user = user};
  tn_status status = TN_OK;
  while (!status && !r.found) status = attempt(&r);
  forget_seen(&r);
  tn_free(s->context, r.seen.items);
  if (!status) return r.found;
  tn_release(r.found);
  return NULL;
}

tn_cache_counts tn_cache_count(tn_cache *cache) {
  pthread_mutex_lock(&cache->lock);
  tn_cache_counts counts = {cache->trace_count, cache->traces.entries.count};
  pthread_mutex_unlock(&cache->lock);
  return counts;
}

tn_status tn_cache_write_reason(tn_scope *s, tn_cache *cache, tn_text *text) {
  pthread_mutex_lock(&cache->lock);
  const tn_trace_type *previous = tn_retain(cache->previous), *latest = tn_retain(cache->latest);
  pthread_mutex_unlock(&cache->lock);
  size_t start = text->length;
  tn_status status = previous ? tn_type_write_change(s, text, previous, latest) : TN_OK;
  if (previous && text->length == start) tn_text_printf(text, "no argument had changed");
  tn_release(previous);
  tn_release(latest);
  return status;
}
