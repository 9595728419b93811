/* A program that embeds Tenon, and tells what became of its process. Each argument is a step:
 *
 *   threads=N        makes the context, which all but `own_blas` need
 *   own_blas         loads OpenBLAS itself, and gives it three threads
 *   small, singles, doubles, portable      multiplies; the last remakes the context without wide vectors first
 *   engine           runs a graph through oneDNN, converting it the first time
 *   fork             goes on in a child, and waits for it
 *   tell             prints the number of threads, and OpenBLAS's if it is mapped */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tenon/tenon.h>
#include <unistd.h>

enum { SIDE = 256 };

static tn_context *context;
static tn_scope *s;

static void close_context(void) {
  tn_scope_free(s);
  tn_context_free(context);
}

static bool open_context(int threads, tn_vectors vectors) {
  close_context();
  context = tn_context_new(&(tn_context_options){sizeof(tn_context_options), .threads = threads, .vectors = vectors});
  s = tn_scope_new(context);
  return s;
}

static tn_tensor *ones(tn_scope *t, tn_dtype dtype, int64_t side) {
  return tn_add(t, tn_tensor_copy(t, dtype, TN_SHAPE(side, side), NULL), tn_tensor_scalar(t, dtype, 1));
}

static bool is_all(const tn_tensor *tensor, double value) {
  for (size_t i = 0; i < tn_tensor_count(tensor); i++)
    if (tn_tensor_number(tensor, i) != value) return false;
  return tensor;
}

static bool multiply(tn_dtype dtype, int64_t side) {
  return is_all(tn_matmul(s, ones(s, dtype, side), ones(s, dtype, side)), (double)side);
}

static tn_status dense(tn_scope *t, tn_list inputs, tn_tensor **outputs, void *weights) {
  outputs[0] = tn_relu(t, tn_matmul(t, inputs.items[0], weights));
  return TN_OK;
}

static bool run_engine(void) {
  static tn_graph *converted;
  tn_tensor *x = ones(s, TN_FLOAT32, SIDE);
  if (!converted && tn_onednn_load(s) == TN_OK && tn_engines_require(s, true) == TN_OK)
    converted = tn_graph_convert(s, tn_graph_trace(s, "dense", dense, x, TN_LIST(x), 1), NULL, NULL);
  return tn_graph_engine_count(converted) == 1 && is_all(tn_graph_apply(s, converted, TN_LIST(x)), SIDE);
}

static bool load_blas(void) {
  void *blas = dlopen("libopenblas.so.0", RTLD_NOW);
  if (blas) ((void (*)(int))dlsym(blas, "openblas_set_num_threads"))(3);
  return blas;
}

static bool go_on_in_child(void) {
  fflush(stdout);
  pid_t child = fork();
  int status = 0;
  if (child == 0) alarm(60);
  if (child <= 0) return child == 0;
  if (waitpid(child, &status, 0) != child || status) return false;
  close_context();
  exit(0);
}

static bool tell(void) {
  DIR *tasks = opendir("/proc/self/task");
  if (!tasks) return false;
  int count = 0;
  for (const struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
  closedir(tasks);
  void *blas = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_NOLOAD);
  const char *variable = getenv("OPENBLAS_NUM_THREADS");
  printf("threads %d, blas %d, variable %s\n", count,
         blas ? ((int (*)(void))dlsym(blas, "openblas_get_num_threads"))() : 0, variable ? variable : "unset");
  return true;
}

static bool take_step(const char *step) {
  if (strncmp(step, "threads=", 8) == 0) return open_context((int)strtol(step + 8, NULL, 10), TN_VECTORS_BEST);
  if (strcmp(step, "own_blas") == 0) return load_blas();
  if (strcmp(step, "small") == 0) return multiply(TN_FLOAT32, 16) && multiply(TN_INT32, SIDE);
  if (strcmp(step, "singles") == 0) return multiply(TN_FLOAT32, SIDE);
  if (strcmp(step, "doubles") == 0) return multiply(TN_FLOAT64, SIDE);
  if (strcmp(step, "portable") == 0) return open_context(1, TN_VECTORS_PORTABLE) && multiply(TN_FLOAT32, SIDE);
  if (strcmp(step, "engine") == 0) return run_engine();
  if (strcmp(step, "fork") == 0) return go_on_in_child();
  return strcmp(step, "tell") == 0 && tell();
}

int main(int count, char **steps) {
  int failures = 0;
  for (int i = 1; i < count; i++) {
    if (take_step(steps[i])) continue;
    printf("%s failed: %s\n", steps[i], tn_error_message(s));
    failures++;
  }
  close_context();
  return failures;
}
