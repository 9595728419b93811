#include "ops/linalg/rotations.h"
#include <float.h>
#include <math.h>

enum { MOST_SWEEPS = 60 };

#define AT(a, row, column) ((a).at[tn_matrix_index(a, row, column)])

typedef struct rotation {
  double cosine, sine;
} rotation;

static inline void rotate(double *restrict x, double *restrict y, int count, ptrdiff_t step, rotation r) {
  for (ptrdiff_t i = 0; i < count * step; i += step) {
    double first = x[i], second = y[i];
    x[i] = r.cosine * first - r.sine * second;
    y[i] = r.sine * first + r.cosine * second;
  }
}

static inline void rotate_columns(tn_matrix a, int one, int other, rotation r) {
  if (a.columns) rotate(&AT(a, 0, one), &AT(a, 0, other), a.rows, 1, r);
}

/* Brings the largest element near 1, so that no square overflows. Returns the power of two that undoes it. */
static double normalize(tn_matrix a) {
  double largest = DBL_MIN;
  for (int i = 0; i < a.rows * a.columns; i++) largest = TN_MAX(largest, fabs(a.at[i]));
  double scale = ldexp(1, ilogb(largest)), inverse = 1 / scale;
  for (int i = 0; i < a.rows * a.columns; i++) a.at[i] *= inverse;
  return scale;
}

static void swap_columns(tn_matrix a, int one, int other) {
  for (int i = 0; a.columns && i < a.rows; i++) tn_swap_numbers(&AT(a, i, one), &AT(a, i, other));
}

/* Rising if `direction` is 1, and falling if it is -1. */
static void sort(double *values, int count, double direction, tn_matrix u, tn_matrix v) {
  for (int i = 0; i < count; i++) {
    int best = i;
    for (int j = i + 1; j < count; j++)
      if (direction * values[j] < direction * values[best]) best = j;
    if (best == i) continue;
    tn_swap_numbers(&values[i], &values[best]);
    swap_columns(u, i, best);
    swap_columns(v, i, best);
  }
}

/* Clears a[p, q] and a[q, p]: one rotation makes their 2 x 2 block symmetric, and Jacobi's makes that diagonal. */
static void clear_pair(tn_matrix a, int p, int q, tn_matrix u, tn_matrix v) {
  double trace = AT(a, p, p) + AT(a, q, q), skew = AT(a, q, p) - AT(a, p, q);
  rotation even = {1, 0}, right = {1, 0};
  if (skew * skew >= DBL_MIN) {
    double inverse = copysign(1 / sqrt(trace * trace + skew * skew), skew);
    even = (rotation){trace * inverse, skew * inverse};
  }
  double off = even.cosine * AT(a, p, q) + even.sine * AT(a, q, q);
  double gap = even.cosine * (AT(a, p, p) - AT(a, q, q)) + even.sine * (AT(a, q, p) + AT(a, p, q));
  if (off * off >= DBL_MIN) {
    double root = sqrt(gap * gap + 4 * off * off), tangent = -2 * off / (gap > 0 ? gap + root : gap - root);
    right.cosine = 1 / sqrt(1 + tangent * tangent);
    right.sine = tangent * right.cosine;
  }
  rotation left = {even.cosine * right.cosine + even.sine * right.sine,
                   even.cosine * right.sine - even.sine * right.cosine};
  rotate(&AT(a, p, 0), &AT(a, q, 0), a.columns, a.rows, left);
  rotate_columns(a, p, q, right);
  rotate_columns(u, p, q, left);
  rotate_columns(v, p, q, right);
}

/* Kogbetliantz's method. */
bool tn_rotate_to_singular_values(tn_matrix a, double *values, tn_matrix u, tn_matrix v, double precision) {
  double scale = normalize(a), largest = 0;
  for (int i = 0; i < a.rows; i++) largest = TN_MAX(largest, fabs(AT(a, i, i)));
  bool is_diagonal = false;
  for (int sweep = 0; !is_diagonal && sweep < MOST_SWEEPS; sweep++) {
    is_diagonal = true;
    for (int p = 1; p < a.rows; p++)
      for (int q = 0; q < p; q++) {
        if (TN_MAX(fabs(AT(a, p, q)), fabs(AT(a, q, p))) <= 2 * precision * largest) continue;
        clear_pair(a, p, q, u, v);
        largest = TN_MAX(largest, fabs(AT(a, p, p)));
        largest = TN_MAX(largest, fabs(AT(a, q, q)));
        is_diagonal = false;
      }
  }
  for (int j = 0; j < a.rows; j++) {
    values[j] = fabs(AT(a, j, j)) * scale;
    for (int i = 0; u.columns && AT(a, j, j) < 0 && i < u.rows; i++) AT(u, i, j) *= -1;
  }
  sort(values, a.rows, -1, u, v);
  return is_diagonal;
}

static double dot(const double *x, const double *y, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += x[i] * y[i];
  return sum;
}

/* Clears column k below its subdiagonal, which it returns, by the reflection I - weight w w'. Leaves w in its place. */
static double reflect(tn_matrix a, int k, double *weight) {
  int count = a.rows - k - 1;
  double *w = &AT(a, k + 1, k), head = w[0], tail = dot(w + 1, w + 1, count - 1), change[TN_MOST_ROTATED];
  *weight = 0;
  if (tail < DBL_MIN) return head;
  double result = -copysign(sqrt(head * head + tail), head);
  w[0] -= result;
  *weight = -1 / (result * w[0]);
  for (int j = 0; j < count; j++) change[j] = *weight * dot(&AT(a, k + 1, k + 1 + j), w, count);
  double along = *weight / 2 * dot(change, w, count);
  for (int j = 0; j < count; j++) change[j] -= along * w[j];
  for (int j = 0; j < count; j++)
    for (int i = 0; i < count; i++) AT(a, k + 1 + i, k + 1 + j) -= w[i] * change[j] + change[i] * w[j];
  return result;
}

static void tridiagonalize(tn_matrix a, double *diagonal, double *beside, tn_matrix basis) {
  int n = a.rows;
  double weights[TN_MOST_ROTATED];
  for (int j = 0; j < n; j++)
    for (int i = 0; i < j; i++) AT(a, i, j) = AT(a, j, i);
  for (int k = 0; k + 1 < n; k++) beside[k] = reflect(a, k, &weights[k]);
  for (int k = 0; k < n; k++) diagonal[k] = AT(a, k, k);
  tn_matrix_fill(basis, 0, 1);
  for (int k = n - 2; k >= 0; k--)
    for (int j = k + 1; j < basis.columns; j++) {
      double along = weights[k] * dot(&AT(a, k + 1, k), &AT(basis, k + 1, j), n - k - 1);
      for (int i = k + 1; i < n; i++) AT(basis, i, j) -= along * AT(a, i, k);
    }
}

/* One implicit QR step with Wilkinson's shift, on rows `first` to `last` of a tridiagonal matrix. */
static void chase_bulge(double *diagonal, double *beside, int first, int last, tn_matrix vectors) {
  double half = (diagonal[last - 1] - diagonal[last]) / 2, square = beside[last - 1] * beside[last - 1];
  double shift = diagonal[last] - square / (half + copysign(sqrt(half * half + square), half));
  double x = diagonal[first] - shift, bulge = beside[first];
  for (int k = first; k < last && x * x + bulge * bulge >= DBL_MIN; k++) {
    double length = sqrt(x * x + bulge * bulge), c = x / length, s = -bulge / length;
    double moved = s * (s * (diagonal[k + 1] - diagonal[k]) - 2 * c * beside[k]);
    x = c * s * (diagonal[k] - diagonal[k + 1]) + (c * c - s * s) * beside[k];
    beside[k] = x;
    diagonal[k] += moved;
    diagonal[k + 1] -= moved;
    if (k > first) beside[k - 1] = length;
    if (k + 1 < last) {
      bulge = -s * beside[k + 1];
      beside[k + 1] *= c;
    }
    rotate_columns(vectors, k, k + 1, (rotation){c, s});
  }
}

static bool is_negligible(const double *diagonal, const double *beside, int k, double precision) {
  /* The largest element of the whole matrix is near 1, which rounding has blurred all others by. */
  return fabs(beside[k]) <= precision * (fabs(diagonal[k]) + fabs(diagonal[k + 1]) + DBL_EPSILON);
}

bool tn_rotate_to_eigenvalues(tn_matrix a, double *values, tn_matrix vectors, double precision) {
  double scale = normalize(a), beside[TN_MOST_ROTATED] = {0};
  tridiagonalize(a, values, beside, vectors);
  for (int last = a.rows - 1, steps = 0; last > 0;) {
    int first = last;
    while (first > 0 && !is_negligible(values, beside, first - 1, precision)) first--;
    if (first > 0) beside[first - 1] = 0;
    if (first == last)
      last--;
    else if (++steps <= MOST_SWEEPS * a.rows)
      chase_bulge(values, beside, first, last, vectors);
    else
      return false;
  }
  for (int i = 0; i < a.rows; i++) values[i] *= scale;
  sort(values, a.rows, 1, vectors, (tn_matrix){0});
  return true;
}
