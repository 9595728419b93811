/* Dials a number as noisy audio, and has a TensorFlow model read it back. train.py made the model. */
#include "tones.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

enum { FRAME = 200, TONE_SAMPLES = 750, KEY_SAMPLES = 6 * FRAME };

static const char keypad[] = "123A456B789C*0#D";

/* Each key sounds the tones of its row and its column, and a pause follows. */
static void dial(const char *number, float *audio, size_t samples) {
  unsigned short seed[3] = {1, 2, 3};
  for (size_t i = 0; i < samples; i++) {
    size_t key = (size_t)(strchr(keypad, number[i / KEY_SAMPLES]) - keypad);
    double turn = 2 * M_PI * (double)i / SAMPLE_RATE;
    double tones = sin(turn * tone_pitches[key / 4]) + sin(turn * tone_pitches[4 + key % 4]);
    audio[i] = (float)((i % KEY_SAMPLES < TONE_SAMPLES ? 0.3 * tones : 0) + 0.6 * (erand48(seed) - 0.5));
  }
}

static tn_status print_op(const tn_event *event, void *user) {
  (void)user;
  char shape[64];
  const tn_tensor *output = tn_event_outputs(event).items[0];
  printf("  %-16s %-15s %s %s\n", tn_event_op_type(event), tn_event_name(event), tn_dtype_name(tn_tensor_dtype(output)),
         tn_shape_format(tn_tensor_shape(output), shape, sizeof shape));
  return TN_OK;
}

static bool is_not_constant(const char *op_type, const char *name, void *user) {
  (void)name;
  (void)user;
  return strcmp(op_type, "Const") != 0;
}

/* Returns the key that the model hears in each frame, or NULL. */
static tn_tensor *listen_to(tn_scope *s, const char *path, const float *audio, int64_t samples) {
  tn_model *model = tn_model_load(s, path);
  tn_host *filter = tn_host_new(s, "stateless void tone_levels(int n, const float frame[n], float levels[8])",
                                TN_CODE(tone_levels), NULL, NULL);
  if (tn_model_bind(s, model, "tone_levels", filter) != TN_OK) return NULL;
  tn_graph *graph = tn_model_signature(s, model, NULL);
  return tn_graph_apply(s, graph, TN_LIST(tn_tensor_copy(s, TN_FLOAT32, TN_SHAPE(samples), audio)));
}

/* A key counts once it has lasted two frames. */
static void print_keys(const tn_string *frames, size_t count) {
  printf("\nFrames:  ");
  for (size_t i = 0; i < count; i++) putchar(frames[i].bytes[0] == ' ' ? '.' : frames[i].bytes[0]);
  printf("\nHeard:   ");
  char held = ' ';
  for (size_t i = 1; i < count; i++) {
    char key = frames[i].bytes[0];
    if (key == held || key != frames[i - 1].bytes[0]) continue;
    held = key;
    if (key != ' ') putchar(key);
  }
  putchar('\n');
}

int main(int argc, char **argv) {
  if (argc != 3 || !*argv[2] || argv[2][strspn(argv[2], keypad)]) {
    fprintf(stderr, "usage: demo MODEL KEYS, with keys from %s\n", keypad);
    return 2;
  }
  size_t samples = strlen(argv[2]) * KEY_SAMPLES;
  float *audio = malloc(samples * sizeof *audio);
  if (!audio) return 1;
  dial(argv[2], audio, samples);
  printf("Dialled: %s, as %.2f s of noisy audio\n\nOps that the callback saw:\n", argv[2],
         (double)samples / SAMPLE_RATE);

  tn_context *context = tn_context_new(NULL);
  tn_scope *s = tn_scope_new(context);
  tn_callback watcher = TN_CALLBACK_INIT;
  watcher.wants = is_not_constant;
  watcher.after = print_op;
  tn_callback_add(s, &watcher);

  tn_tensor *keys = listen_to(s, argv[1], audio, (int64_t)samples);
  if (keys)
    print_keys(tn_tensor_data(keys), tn_tensor_count(keys));
  else
    fprintf(stderr, "%s\n", tn_error_message(s));

  tn_scope_free(s);
  tn_context_free(context);
  free(audio);
  return keys ? 0 : 1;
}
