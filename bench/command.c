/* The whole `tenon run`: its peak resident memory, and the time from its start to its exit.
 * MODELS may name a folder that has kws_ds_cnn_s.pb (from ML-KWS-for-MCU) and dtln/ (from DTLN) under public/, and
 * an input for each under inputs/. It may also have resnet50.pb, frozen from Keras, with its input resnet50.x.npy. */
#include "support/bench.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct process {
  const char *const *arguments;
  double megabytes;
} process;

static void run_process(size_t times, void *user) {
  process *child = user;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  for (size_t i = 0; i < times; i++) {
    pid_t id;
    int status;
    struct rusage usage;
    if (posix_spawn(&id, child->arguments[0], &actions, NULL, (char *const *)child->arguments, environ) != 0 ||
        wait4(id, &status, 0, &usage) != id || status != 0) {
      fprintf(stderr, "%s %s failed\n", child->arguments[0], child->arguments[1]);
      exit(EXIT_FAILURE);
    }
    child->megabytes = (double)usage.ru_maxrss / 1024;
  }
  posix_spawn_file_actions_destroy(&actions);
}

/* A limit of 0 is none. */
static void measure(const char *model, const char *const *arguments, double most_milliseconds, double most_megabytes) {
  process run = {.arguments = arguments}, idle = {.arguments = (const char *[]){arguments[0], "--version", NULL}};
  double nanoseconds[2];
  bench_measure(2, (bench_side[]){{run_process, &run, 1}, {run_process, &idle, 1}}, nanoseconds);
  char name[64];
  snprintf(name, sizeof name, "%s: start to answer", model);
  if (most_milliseconds) bench_report(name, nanoseconds[0] / 1e6, "limit", most_milliseconds, "ms", 1);
  bench_report(name, nanoseconds[0] / 1e6, "--version", nanoseconds[1] / 1e6, "ms", 0);
  snprintf(name, sizeof name, "%s: peak memory", model);
  bench_report(name, run.megabytes, "limit", most_megabytes, "MB", 1);
}

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, NULL})
#define JOINED(...) joined((char[PATH_MAX]){0}, ARGUMENTS(__VA_ARGS__))

static const char *joined(char path[PATH_MAX], const char *const *parts) {
  for (; *parts; parts++) strncat(path, *parts, PATH_MAX - 1 - strlen(path));
  return path;
}

int main(int argc, char **argv) {
  char *build = argc > 0 ? strdup(argv[0]) : NULL, *end = build ? strrchr(build, '/') : NULL;
  if (!end) {
    free(build);
    return EXIT_FAILURE;
  }
  *end = '\0';
  const char *tenon = JOINED(build, "/../tenon"), *models = getenv("MODELS");
  const char *filter = JOINED("PyFunc=", build, "/../examples/demo/libtones.so:",
                              "stateless void tone_levels(int n, const float frame[n], float levels[8])");
  free(build);
  unsetenv("OPENBLAS_NUM_THREADS"); /* the command must see to that itself */

  bench_heading("The command");
  measure("demo",
          ARGUMENTS(tenon, "run", "examples/demo/dial.pb", "--input", "audio=examples/demo/call.npy", "--bind", filter),
          20, 16);
  if (!models || !*models) return EXIT_SUCCESS;
  struct stat weights;
  if (stat(JOINED(models, "/resnet50.pb"), &weights) == 0)
    measure("resnet50",
            ARGUMENTS(tenon, "run", JOINED(models, "/resnet50.pb"), "--input", JOINED("x=", models, "/resnet50.x.npy")),
            0, 1.5 * (double)weights.st_size / (1 << 20));
  if (access(JOINED(models, "/public"), F_OK) != 0) return EXIT_SUCCESS;
  measure("kws_ds_cnn_s",
          ARGUMENTS(tenon, "run", JOINED(models, "/public/kws_ds_cnn_s.pb"), "--output", "labels_softmax", "--input",
                    JOINED("Mfcc=", models, "/inputs/kws_ds_cnn_s_Mfcc.npy")),
          20, 16);
  const char *forward =
      "RFFT=libfftw3f.so.3:stateless void fftwf_execute_dft_r2c(void *plan = fftwf_plan_dft_r2c_1d(int n, "
      "const float x[n], float complex y[n/2+1], unsigned flags = 64 | 2) ~ fftwf_destroy_plan, "
      "const float x[n], unused const int length[1] == {n}, float complex y[n/2+1])";
  /* FFTW leaves out the inverse's factor of 1/n, which changes neither time nor memory. */
  const char *inverse = "IRFFT=libfftw3f.so.3:stateless void fftwf_execute_dft_c2r(void *plan = fftwf_plan_dft_c2r_1d("
                        "int n = 2*(m-1), const float complex x[m], float y[2*(m-1)], unsigned flags = 64 | 16 | 2) ~ "
                        "fftwf_destroy_plan, const float complex x[m], unused const int length[1] == {2*(m-1)}, "
                        "float y[2*(m-1)])";
  measure("dtln",
          ARGUMENTS(tenon, "run", JOINED(models, "/public/dtln"), "--repeat", "4", "--input",
                    JOINED("input_1=", models, "/inputs/dtln_input_1.npy"), "--bind", forward, "--bind", inverse),
          0, 80);
}
