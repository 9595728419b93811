/* The plugin's entry point, and the back end's functions. */
#include "onednn.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <tenon/context.h>
#include <tenon/plugin.h>

/* OpenMP keeps a count for each calling thread. It is the context's while oneDNN works, and is then put back. */
static int swap_threads(const device *d, int count) {
  int before = d->get_threads && d->set_threads ? d->get_threads() : count;
  if (before != count) d->set_threads(count);
  return before;
}

static void release(void *made) {
  executable *x = made;
  free_runners(x);
  free_resources(x);
  pthread_mutex_destroy(&x->lock);
  free(x);
}

static tn_status build(tn_scope *s, const tn_network *network, void **made, size_t *workspace, void *user) {
  executable *x = calloc(1, sizeof *x);
  if (!x) return out_of_memory(s);
  x->device = user;
  pthread_mutex_init(&x->lock, NULL);
  int before = swap_threads(x->device, x->device->threads);
  tn_status status = build_steps(&(builder){s, network, x, &x->steps, NULL}, workspace);
  swap_threads(x->device, before);
  if (status == TN_OK)
    *made = x;
  else
    release(x);
  return status;
}

static tn_status run(tn_scope *s, void *made, const float *const *inputs, float *const *outputs, void *workspace) {
  executable *x = made;
  int before = swap_threads(x->device, x->device->threads);
  tn_status status = run_steps(s, x, inputs, outputs, workspace);
  if (before != x->device->threads) swap_threads(x->device, before);
  return status;
}

static bool computes_in(tn_precision precision, void *user) {
  return precision == TN_PRECISION_BF16 ? ((const device *)user)->has_bf16 : precision != TN_PRECISION_FP16;
}

/* In FP32 arithmetic, the library's own kernels are. */
static bool is_faster_in(tn_precision precision, void *user) {
  return precision != TN_PRECISION_FP32 && computes_in(precision, user);
}

static void free_device(void *user) {
  device *d = user;
  if (d->engine) dnnl_engine_destroy(d->engine);
  pthread_mutex_destroy(&d->lock);
  free(d);
}

/* The number of each instruction set has the bits of those that it includes. */
static bool has_isa(dnnl_cpu_isa_t wanted) { return (dnnl_get_effective_cpu_isa() & wanted) == wanted; }

/* In a child, GNU OpenMP would wait for threads that only the parent has. So those of the thread that forks are ended
 * first; each side starts new ones when it needs them. */
static int (*pause_openmp)(int kind);
static void before_fork(void) { pause_openmp(1 /* omp_pause_soft */); }

static void prepare_for_forks(void) {
  pause_openmp = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
  /* This fails only for want of memory, and then costs nothing unless the program forks. */
  if (pause_openmp) pthread_atfork(before_fork, NULL, NULL);
}

static tn_status start(tn_scope *s) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare_for_forks);
  device *d = calloc(1, sizeof *d);
  if (!d) return out_of_memory(s);
  pthread_mutex_init(&d->lock, NULL);
  d->threads = tn_context_get_options(tn_scope_context(s))->threads;
  d->get_threads = (int (*)(void))dlsym(RTLD_DEFAULT, "omp_get_max_threads");
  d->set_threads = (void (*)(int))dlsym(RTLD_DEFAULT, "omp_set_num_threads");
  d->has_vnni =
      has_isa(dnnl_cpu_isa_avx512_core_vnni) || (has_isa(dnnl_cpu_isa_avx2_vnni) && !has_isa(dnnl_cpu_isa_avx512_core));
  d->has_bf16 = has_isa(dnnl_cpu_isa_avx512_core_bf16);
  tn_status status = check_dnnl(s, dnnl_engine_create(&d->engine, dnnl_cpu, 0));
  if (status != TN_OK) {
    free_device(d);
    return status;
  }
  return tn_backend_register(
      s, &(tn_backend){sizeof(tn_backend), "onednn", build, run, release, computes_in, d, free_device, is_faster_in});
}

TN_PLUGIN(start)
