/* The model's tf.numpy_function, in C. It knows nothing of Tenon. */
#include "tones.h"

#include <math.h>

const double tone_pitches[TONE_COUNT] = {697, 770, 852, 941, 1209, 1336, 1477, 1633};

void tone_levels(int n, const float *frame, float *levels) {
  double power = 0;
  for (int i = 0; i < n; i++) power += (double)frame[i] * frame[i];
  for (int tone = 0; tone < TONE_COUNT; tone++) { /* Goertzel's filter */
    double gain = 2 * cos(2 * M_PI * tone_pitches[tone] / SAMPLE_RATE), last = 0, before = 0;
    for (int i = 0; i < n; i++) {
      double next = frame[i] + gain * last - before;
      before = last;
      last = next;
    }
    levels[tone] = (float)(2 * (last * last + before * before - gain * last * before) / (n * power + 1e-9));
  }
}
