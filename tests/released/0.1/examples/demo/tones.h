#ifndef DEMO_TONES_H
#define DEMO_TONES_H

enum { SAMPLE_RATE = 8000, TONE_COUNT = 8 };

/* In hertz: the four rows of a telephone's keypad, then its four columns. */
extern const double tone_pitches[TONE_COUNT];

/* The share of a frame's power that lies at each tone. */
void tone_levels(int n, const float *frame, float *levels);

#endif
