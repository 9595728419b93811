/* Runs the demo's model on a live signal, block by block, behind a filter that keeps state, and times each block. */
#include "demo/tones.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>
#include <time.h>

enum { BLOCK = 200, BLOCKS = 20000 };

typedef struct filter_state {
  float last_input, last_output;
} filter_state;

/* A high-pass filter, which takes out the microphone's offset. */
static void remove_offset(filter_state *state, int n, const float *x, float *y) {
  for (int i = 0; i < n; i++) {
    y[i] = state->last_output = x[i] - state->last_input + 0.99f * state->last_output;
    state->last_input = x[i];
  }
}

typedef struct parts {
  tn_host *filter;
  tn_graph *model;
} parts;

static tn_status filter_and_listen(tn_scope *s, tn_list inputs, tn_tensor **outputs, void *user) {
  const parts *p = user;
  outputs[0] = tn_graph_apply(s, p->model, TN_LIST(tn_host_apply(s, p->filter, inputs)));
  return TN_OK;
}

static tn_graph *prepare(tn_scope *s, filter_state *state) {
  tn_model *model = tn_model_load(s, "examples/demo/dial.pb");
  tn_host *levels = tn_host_new(s, "stateless void tone_levels(int n, const float frame[n], float levels[8])",
                                TN_CODE(tone_levels), NULL, NULL);
  if (tn_model_bind(s, model, "tone_levels", levels) != TN_OK) return NULL;
  tn_model_query query = TN_MODEL_QUERY_INIT;
  query.outputs = TN_NAMES("best");
  parts p = {tn_host_new(s, "void remove_offset(void *state, int n, const float x[n], float y[n])",
                         TN_CODE(remove_offset), state, NULL),
             tn_model_graph(s, model, &query)};
  return tn_graph_trace(s, "block", filter_and_listen, &p,
                        TN_LIST(tn_tensor_spec(s, TN_FLOAT32, TN_SHAPE(BLOCK), "audio")), 1);
}

/* After the first block, this allocates nothing. */
static tn_status process(tn_scope *s, const tn_graph *graph, const float *audio, int64_t *key) {
  tn_scope_reset(s);
  tn_tensor *block = tn_tensor_wrap(s, TN_FLOAT32, TN_SHAPE(BLOCK), audio, NULL, NULL);
  return tn_graph_call_into(s, graph, TN_LIST(block), 1, &(tn_buffer){sizeof *key, key});
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static tn_status listen_for_a_while(tn_scope *s, const tn_graph *graph) {
  static double times[BLOCKS];
  static float audio[BLOCK];
  int heard = 0;
  /* Block 0 makes the plan, so a program runs it before the signal starts. */
  for (int block = 0; block <= BLOCKS; block++) {
    int64_t pressed = block % 16, key;
    for (int i = 0; i < BLOCK; i++) {
      double turn = 2 * M_PI * i / SAMPLE_RATE;
      audio[i] = (float)(5 + 0.3 * (sin(turn * tone_pitches[pressed / 4]) + sin(turn * tone_pitches[4 + pressed % 4])));
    }
    double start = microseconds();
    tn_status status = process(s, graph, audio, &key);
    if (status != TN_OK) return status;
    if (block > 0) times[block - 1] = microseconds() - start;
    heard += block > 2 && key == pressed;
  }
  qsort(times, BLOCKS, sizeof *times, by_value);
  printf("%d of %d keys heard, in blocks of %d us\n", heard, BLOCKS - 2, 1000000 / SAMPLE_RATE * BLOCK);
  printf("per block: median %.1f us, p99 %.1f us, worst %.1f us\n", times[BLOCKS / 2], times[BLOCKS / 100 * 99],
         times[BLOCKS - 1]);
  return TN_OK;
}

int main(void) {
  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  filter_state state = {0};
  tn_graph *graph = prepare(s, &state);
  bool worked = graph && listen_for_a_while(s, graph) == TN_OK;
  if (!worked) fprintf(stderr, "%s\n", tn_error_message(s));
  tn_scope_free(s);
  tn_context_free(context);
  return !worked;
}
