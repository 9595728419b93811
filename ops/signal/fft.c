/* Stockham's mixed-radix transform; for a length with a large prime factor, Bluestein's convolution with a chirp. A
 * real line of even length is taken as half as many complex numbers. */
#include "ops/signal/fft.h"
#include "ops/signal/passes.h"
#include <math.h>

enum {
  MOST_LINES = 8,           /* that are transformed together */
  GROUP_ELEMENTS = 1 << 14, /* fewer go together if they would be more than this */
  THREAD_ELEMENTS = 1 << 14,
  POLL_ELEMENTS = 1 << 22
};

struct tn_fft {
  const tn_fft_passes *passes;
  size_t length;
  bool is_real, is_inverse, is_halved;
  size_t points;         /* of the complex transform */
  size_t smooth;         /* the same, or the length of the convolution; it has only small factors */
  const tn_root *roots;  /* of unity, for `smooth` */
  const tn_root *halves; /* for `length`, if it is halved */
  tn_root *chirp, *chirp_spectrum;
};

/* Lines, and as much room again: each pass goes from one to the other. */
typedef struct workspace {
  tn_split lines, spare;
  size_t width;
} workspace;

/* exp(-2 pi i k / n), exact at the quarters. */
static tn_root root_of_unity(size_t k, size_t n) {
  double angle = M_PI_2 * (double)(4 * k % n) / (double)n, cosine = cos(angle), sine = sin(angle);
  return (const tn_root[]){{cosine, -sine}, {-sine, -cosine}, {-cosine, sine}, {sine, cosine}}[4 * k / n];
}

static const tn_root *make_roots(tn_call *call, size_t n) {
  tn_root *roots = tn_call_memory(call, n, sizeof *roots);
  for (size_t k = 0; roots && k < n; k++) {
    if (n % 4 == 0 && k >= n / 4)
      roots[k] = (tn_root){roots[k - n / 4].im, -roots[k - n / 4].re};
    else
      roots[k] = root_of_unity(k, n);
  }
  return roots;
}

/* The next factor to take from `n`, or 0 if none is small. */
static size_t radix_of(size_t n) {
  if (n % 4 == 0) return 4;
  for (size_t radix = 2; radix <= TN_FFT_LARGEST_RADIX; radix++)
    if (n % radix == 0) return radix;
  return 0;
}

static bool is_smooth(size_t n) {
  while (radix_of(n)) n /= radix_of(n);
  return n == 1;
}

/* The least of 2^k, 3 * 2^k and 5 * 2^k that is no less than `n`. */
static size_t fast_length(size_t n) {
  size_t best = SIZE_MAX;
  for (size_t odd = 1; odd <= 5; odd += 2) {
    size_t length = odd;
    while (length < n) length *= 2;
    best = TN_MIN(best, length);
  }
  return best;
}

static void flip(workspace *work) {
  tn_split lines = work->lines;
  work->lines = work->spare;
  work->spare = lines;
}

/* With the parts of its input and output swapped, a forward transform is an inverse one. */
static void swap_parts(workspace *work) { work->lines = (tn_split){work->lines.im, work->lines.re}; }

static void transform_smooth(const tn_fft *fft, workspace *work) {
  for (size_t rest = fft->smooth, done = 1; rest > 1;) {
    size_t radix = radix_of(rest);
    rest /= radix;
    fft->passes->split(work->spare, work->lines, radix, rest, done * work->width, fft->roots, done);
    flip(work);
    done *= radix;
  }
}

static void multiply(const tn_fft *fft, workspace *work, size_t length, const tn_root *factors) {
  fft->passes->multiply(work->spare, work->lines, length, work->width, factors);
  flip(work);
}

static void clear(const workspace *work, size_t begin, size_t end) {
  memset(work->lines.re + begin * work->width, 0, (end - begin) * work->width * sizeof(double));
  memset(work->lines.im + begin * work->width, 0, (end - begin) * work->width * sizeof(double));
}

static void transform(const tn_fft *fft, workspace *work) {
  if (fft->chirp) {
    multiply(fft, work, fft->points, fft->chirp);
    clear(work, fft->points, fft->smooth);
  }
  transform_smooth(fft, work);
  if (!fft->chirp) return;
  multiply(fft, work, fft->smooth, fft->chirp_spectrum);
  swap_parts(work);
  transform_smooth(fft, work);
  swap_parts(work);
  multiply(fft, work, fft->points, fft->chirp);
}

/* The numbers in each of a workspace's four arrays: whole cache lines, so that all are aligned. */
static size_t part_size(const tn_fft *fft, size_t width) {
  return ((fft->smooth + 1) * width + TN_FFT_SLACK + 7) / 8 * 8;
}

static workspace workspace_at(double *memory, size_t part, size_t width) {
  return (workspace){{memory, memory + part}, {memory + 2 * part, memory + 3 * part}, width};
}

/* Zeroed, since spare lanes are slow on subnormal numbers. */
static double *make_workspaces(tn_call *call, size_t count, size_t part) {
  double *memory = tn_call_memory(call, 4 * count, part * sizeof *memory);
  return memory ? memset(memory, 0, 4 * count * part * sizeof *memory) : NULL;
}

static bool make_chirp(tn_call *call, tn_fft *fft) {
  size_t part = part_size(fft, 1);
  double *memory = make_workspaces(call, 1, part);
  if (!memory || !(fft->chirp = tn_call_memory(call, fft->points + fft->smooth, sizeof(tn_root)))) return false;
  fft->chirp_spectrum = fft->chirp + fft->points;
  workspace work = workspace_at(memory, part, 1);
  for (size_t k = 0, square = 0; k < fft->points; k++) {
    fft->chirp[k] = root_of_unity(square, 2 * fft->points);
    square = (square + 2 * k + 1) % (2 * fft->points);
    size_t mirrored = k ? fft->smooth - k : 0;
    work.lines.re[k] = work.lines.re[mirrored] = fft->chirp[k].re / (double)fft->smooth;
    work.lines.im[k] = work.lines.im[mirrored] = -fft->chirp[k].im / (double)fft->smooth;
  }
  transform_smooth(fft, &work);
  for (size_t k = 0; k < fft->smooth; k++) fft->chirp_spectrum[k] = (tn_root){work.lines.re[k], work.lines.im[k]};
  return true;
}

const tn_fft *tn_fft_new(tn_call *call, size_t length, bool is_real, bool is_inverse) {
  tn_fft *fft = tn_call_memory(call, 1, sizeof *fft);
  if (!fft) return NULL;
  *fft = (tn_fft){.passes = TN_SIMD_PICK(call->scope->context, tn_fft_passes),
                  .length = length,
                  .is_real = is_real,
                  .is_inverse = is_inverse,
                  .is_halved = is_real && length % 2 == 0};
  fft->points = fft->is_halved ? length / 2 : length;
  fft->smooth = is_smooth(fft->points) ? fft->points : fast_length(2 * fft->points - 1);
  if (!(fft->roots = make_roots(call, fft->smooth))) return NULL;
  if (fft->is_halved && !(fft->halves = make_roots(call, length))) return NULL;
  return fft->smooth == fft->points || make_chirp(call, fft) ? fft : NULL;
}

/* Where element k of a real line is worked on: the odd ones of a halved line are imaginary parts. */
static double *real_place(const tn_fft *fft, const workspace *work, size_t k) {
  if (!fft->is_halved) return work->lines.re + k * work->width;
  return (k % 2 ? work->lines.im : work->lines.re) + k / 2 * work->width;
}

#define EACH_LINE _Pragma("GCC unroll 8") for (size_t line = 0; line < width; line++)

/* `starts` has the number of each line's first element. */
#define DEFINE_MOVES(type)                                                                                             \
  static void read_##type(const tn_fft_job *job, const workspace *work, const size_t *starts, size_t count) {          \
    size_t width = work->width, step = job->from.step;                                                                 \
    if (tn_dtype_in(job->from.dtype, TN_COMPLEXES)) {                                                                  \
      for (size_t k = 0; k < count; k++) {                                                                             \
        const type *from = (const type *)job->from.data + 2 * k * step;                                                \
        double *re = work->lines.re + k * width, *im = work->lines.im + k * width;                                     \
        EACH_LINE {                                                                                                    \
          re[line] = from[2 * starts[line]];                                                                           \
          im[line] = from[2 * starts[line] + 1];                                                                       \
        }                                                                                                              \
      }                                                                                                                \
      return;                                                                                                          \
    }                                                                                                                  \
    for (size_t k = 0; k < count; k++) {                                                                               \
      const type *from = (const type *)job->from.data + k * step;                                                      \
      double *to = real_place(job->fft, work, k), weight = job->window ? job->window[k] : 1;                           \
      EACH_LINE to[line] = from[starts[line]] * weight;                                                                \
    }                                                                                                                  \
  }                                                                                                                    \
                                                                                                                       \
  static void write_##type(const tn_fft_job *job, const workspace *work, const size_t *starts) {                       \
    size_t width = work->width, step = job->to.step, length = job->to.length;                                          \
    double scale = job->fft->is_inverse ? 1 / (double)job->fft->points : 1;                                            \
    for (size_t k = 0; k < length; k++) {                                                                              \
      const double *re = work->lines.re + k * width, *im = work->lines.im + k * width;                                 \
      type *to = (type *)job->to.data + k * step;                                                                      \
      if (tn_dtype_in(job->to.dtype, TN_COMPLEXES)) {                                                                  \
        to += k * step;                                                                                                \
        EACH_LINE {                                                                                                    \
          to[2 * starts[line]] = (type)(re[line] * scale);                                                             \
          to[2 * starts[line] + 1] = (type)(im[line] * scale);                                                         \
        }                                                                                                              \
      } else if (job->fft->is_inverse) {                                                                               \
        const double *from = real_place(job->fft, work, k);                                                            \
        EACH_LINE to[starts[line]] = (type)(from[line] * scale);                                                       \
      } else {                                                                                                         \
        EACH_LINE to[starts[line]] = (type)(re[line] * re[line] + im[line] * im[line]);                                \
      }                                                                                                                \
    }                                                                                                                  \
  }

DEFINE_MOVES(float)
DEFINE_MOVES(double)

static bool is_single(tn_dtype dtype) { return dtype == TN_FLOAT32 || dtype == TN_COMPLEX64; }

/* Frequency 0 of a real line is real, and so is the middle one. */
static void make_ends_real(const tn_fft *fft, const workspace *work) {
  memset(work->lines.im, 0, work->width * sizeof(double));
  if (fft->is_halved) memset(work->lines.im + fft->points * work->width, 0, work->width * sizeof(double));
}

/* From the lowest frequencies of real lines to what the complex transform takes. */
static void complete_spectrum(const tn_fft *fft, workspace *work) {
  size_t width = work->width;
  make_ends_real(fft, work);
  if (fft->is_halved) {
    fft->passes->untangle(work->spare, work->lines, fft->points, width, fft->halves, true);
    flip(work);
    return;
  }
  for (size_t k = 1; k <= fft->length / 2; k++)
    for (size_t line = 0; line < width; line++) {
      work->lines.re[(fft->length - k) * width + line] = work->lines.re[k * width + line];
      work->lines.im[(fft->length - k) * width + line] = -work->lines.im[k * width + line];
    }
}

static void transform_group(const tn_fft_job *job, workspace *work, size_t first) {
  const tn_fft *fft = job->fft;
  size_t sources[MOST_LINES], targets[MOST_LINES];
  for (size_t line = 0; line < work->width; line++) {
    size_t i = (first + line) / job->inner, j = (first + line) % job->inner;
    sources[line] = i * job->from.outer_step + j * job->from.inner_step;
    targets[line] = i * job->to.outer_step + j * job->to.inner_step;
  }
  size_t taken = fft->is_real && fft->is_inverse ? fft->length / 2 + 1 : fft->length;
  if (job->from.length < taken || (fft->is_real && !fft->is_halved)) clear(work, 0, fft->points + 1);
  (is_single(job->from.dtype) ? read_float : read_double)(job, work, sources, TN_MIN(taken, job->from.length));
  if (fft->is_real && fft->is_inverse) complete_spectrum(fft, work);
  if (fft->is_inverse) swap_parts(work);
  transform(fft, work);
  if (fft->is_inverse) swap_parts(work);
  if (fft->is_halved && !fft->is_inverse) {
    fft->passes->untangle(work->spare, work->lines, fft->points, work->width, fft->halves, false);
    flip(work);
  }
  if (fft->is_real && !fft->is_inverse) make_ends_real(fft, work);
  (is_single(job->to.dtype) ? write_float : write_double)(job, work, targets);
}

/* Groups of `width` lines, from line `first` on. */
typedef struct shift {
  const tn_fft_job *job;
  double *memory;
  size_t part, width, first;
} shift;

static void transform_groups(size_t begin, size_t end, size_t thread, void *user) {
  const shift *work = user;
  size_t lines = work->job->outer * work->job->inner;
  for (size_t group = begin; group < end; group++) {
    size_t first = work->first + group * work->width;
    workspace space =
        workspace_at(work->memory + 4 * thread * work->part, work->part, TN_MIN(work->width, lines - first));
    transform_group(work->job, &space, first);
  }
}

tn_status tn_fft_run(tn_call *call, const tn_fft_job *job) {
  size_t lines = job->outer * job->inner, smooth = job->fft->smooth;
  if (!lines) return TN_OK;
  shift work = {.job = job, .width = TN_MIN(lines, MOST_LINES)};
  while (work.width > 1 && work.width * smooth > GROUP_ELEMENTS) work.width /= 2;
  work.part = part_size(job->fft, work.width);
  size_t threads = (size_t)tn_call_options(call)->threads, groups = (lines - 1) / work.width + 1;
  size_t grain = THREAD_ELEMENTS / (work.width * smooth) + 1;
  if (groups <= grain) threads = 1;
  if (!(work.memory = make_workspaces(call, threads, work.part))) return tn_call_status(call);
  size_t most = threads * (POLL_ELEMENTS / (work.width * smooth) + 1);
  for (size_t done = 0; done < groups; done += most) {
    TN_TRY(tn_call_poll(call));
    work.first = done * work.width;
    if (threads == 1)
      transform_groups(0, TN_MIN(most, groups - done), 0, &work);
    else
      tn_call_parallel(call, TN_MIN(most, groups - done), grain, transform_groups, &work);
  }
  return TN_OK;
}
