/* The context's threads. They serve one job at a time; whoever finds them busy works alone, so nothing ever waits for
 * the pool, and a task may itself start a job. */
#include "executor/base/context.h"
#include <sched.h>
#include <signal.h>
#include <time.h>

/* Workers stay awake across the gaps between the ops of a model, which are far shorter than a wake-up. */
enum { SPIN_NANOSECONDS = 200000, PIECES_PER_THREAD = 4, JOB_OPEN = 1 << 30 };

typedef struct worker {
  struct tn_pool *pool;
  pthread_t thread;
  size_t number;
  atomic_size_t next_piece;     /* of its own share */
  char apart[2 * TN_ALIGNMENT]; /* keeps the counters on cache lines of their own */
} worker;

typedef struct tn_pool {
  atomic_bool is_taken, is_stopping;
  atomic_uint generation, sleepers;
  atomic_uint attendance; /* JOB_OPEN, plus the workers inside the job */
  size_t count, pieces, pieces_each;
  tn_task task;
  void *user;

  pthread_mutex_t lock;
  pthread_cond_t wake;
  unsigned forks; /* of the process that has the workers */
  size_t worker_count;
  worker workers[]; /* the first stands for the thread whose job it is */
} tn_pool;

/* The forks between the program's start and this process. A child has its parent's pools, without their threads. */
static unsigned forks;
static bool counts_forks;

static void count_fork(void) { forks++; }
static void start_counting_forks(void) { counts_forks = pthread_atfork(NULL, NULL, count_fork) == 0; }

static void relax(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static int64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A thread starts on its own share, so that from op to op it meets the rows that are in its cache, and then helps. */
static void run_pieces(tn_pool *pool, size_t thread) {
  size_t length = pool->count / pool->pieces, longer = pool->count % pool->pieces, threads = pool->worker_count + 1;
  for (size_t turn = 0; turn < threads; turn++) {
    size_t owner = (thread + turn) % threads, end = TN_MIN((owner + 1) * pool->pieces_each, pool->pieces);
    atomic_size_t *next = &pool->workers[owner].next_piece;
    for (size_t i; (i = atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < end;) {
      size_t begin = i * length + TN_MIN(i, longer);
      pool->task(begin, begin + length + (i < longer), thread, pool->user);
    }
  }
}

static unsigned await_generation(tn_pool *pool, unsigned seen) {
  for (int64_t end = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < end;)
    for (int i = 0; i < 32; i++) {
      unsigned generation = atomic_load(&pool->generation);
      if (generation != seen) return generation;
      relax();
    }
  pthread_mutex_lock(&pool->lock);
  atomic_fetch_add(&pool->sleepers, 1);
  while (atomic_load(&pool->generation) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
  atomic_fetch_sub(&pool->sleepers, 1);
  pthread_mutex_unlock(&pool->lock);
  return atomic_load(&pool->generation);
}

static void *serve(void *argument) {
  const worker *self = argument;
  tn_pool *pool = self->pool;
  for (unsigned seen = 0;;) {
    seen = await_generation(pool, seen);
    if (atomic_load(&pool->is_stopping)) return NULL;
    unsigned attendance = atomic_load(&pool->attendance);
    while (attendance & JOB_OPEN && !atomic_compare_exchange_weak(&pool->attendance, &attendance, attendance + 1)) {
    }
    if (!(attendance & JOB_OPEN)) continue;
    run_pieces(pool, self->number);
    atomic_fetch_sub(&pool->attendance, 1);
  }
}

static void announce(tn_pool *pool) {
  atomic_fetch_add(&pool->generation, 1);
  if (!atomic_load(&pool->sleepers)) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}

/* Starts afresh, since after a fork the lock and the counts tell of threads that are gone. */
static bool start_workers(tn_pool *pool, size_t wanted) {
  pool->forks = forks;
  pool->generation = 0;
  pool->sleepers = 0;
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);

  /* The program's signals go to the program's threads; only a worker's own faults reach it. */
  static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
  sigset_t blocked, before;
  sigfillset(&blocked);
  for (size_t i = 0; i < TN_COUNT_OF(faults); i++) sigdelset(&blocked, faults[i]);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  for (pool->worker_count = 0; pool->worker_count < wanted; pool->worker_count++) {
    worker *next = &pool->workers[pool->worker_count + 1];
    *next = (worker){.pool = pool, .number = pool->worker_count + 1};
    if (pthread_create(&next->thread, NULL, serve, next)) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return pool->worker_count == wanted;
}

void tn_parallel(const tn_context *context, size_t count, size_t grain, tn_task task, void *user) {
  tn_pool *pool = context->pool;
  size_t pieces = pool ? count / TN_MAX(grain, (size_t)1) : 0;
  if (pieces < 2 || atomic_exchange(&pool->is_taken, true)) {
    if (count) task(0, count, 0, user);
    return;
  }
  if (pool->forks != forks) start_workers(pool, pool->worker_count); /* if some do not start, the rest do the work */
  size_t threads = pool->worker_count + 1;
  pool->pieces_each = TN_MAX(TN_MIN(pieces / threads, (size_t)PIECES_PER_THREAD), (size_t)1);
  pool->pieces = TN_MIN(pieces, pool->pieces_each * threads);
  pool->count = count;
  pool->task = task;
  pool->user = user;
  for (size_t i = 0; i < threads; i++)
    atomic_store_explicit(&pool->workers[i].next_piece, i * pool->pieces_each, memory_order_relaxed);
  atomic_store(&pool->attendance, JOB_OPEN);
  announce(pool);
  run_pieces(pool, 0);
  atomic_fetch_and(&pool->attendance, ~(unsigned)JOB_OPEN);
  for (unsigned spins = 0; atomic_load(&pool->attendance); spins++) {
    if (spins < 2000)
      relax();
    else
      sched_yield();
  }
  atomic_store(&pool->is_taken, false);
}

bool tn_pool_start(tn_context *context) {
  size_t wanted = (size_t)context->options.threads - 1;
  if (!wanted) return true;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_counting_forks);
  if (!counts_forks) return false;
  tn_pool *pool = context->pool = tn_reallocate(context, NULL, sizeof *pool + (wanted + 1) * sizeof(worker));
  if (!pool) return false;
  *pool = (tn_pool){.worker_count = 0};
  return start_workers(pool, wanted);
}

void tn_pool_stop(tn_context *context) {
  tn_pool *pool = context->pool;
  if (pool && pool->forks == forks) {
    atomic_store(&pool->is_stopping, true);
    announce(pool);
    for (size_t i = 1; i <= pool->worker_count; i++) pthread_join(pool->workers[i].thread, NULL);
    pthread_cond_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->lock);
  }
  tn_free(context, pool);
}
