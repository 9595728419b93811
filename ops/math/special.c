/* The series and continued fractions are those of the NIST Digital Library of Mathematical Functions (DLMF). */
#include "ops/math/special.h"
#include <float.h>

enum { MOST_TERMS = 10000, BERNOULLI_COUNT = 8, ASYMPTOTIC = 12 };

/* B2, B4, ... */
static const double bernoulli[BERNOULLI_COUNT] = {1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                                                  5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};

static bool is_whole(double x) { return x == floor(x); }

/* DLMF 5.5.4, 5.5.2 and 5.11.2. */
double tn_digamma(double x) {
  if (x <= 0) return is_whole(x) ? NAN : tn_digamma(1 - x) - M_PI / tan(M_PI * (x - round(x)));
  double sum = 0, power = 1;
  while (x < ASYMPTOTIC) sum -= 1 / x++;
  for (int k = 1; k <= BERNOULLI_COUNT; k++) {
    power /= x * x;
    sum -= bernoulli[k - 1] / (2 * k) * power;
  }
  return sum + log(x) - 0.5 / x;
}

/* The terms with a negative base are the difference of two sums with positive ones. */
static double zeta_below_zero(double x, double q) {
  bool is_even = fmod(x, 2) == 0;
  if (is_whole(q)) return is_even ? INFINITY : NAN;
  if (!is_whole(x)) return NAN;
  double fraction = q - floor(q), negatives = tn_zeta(x, 1 - fraction) - tn_zeta(x, 1 - q);
  return tn_zeta(x, fraction) + (is_even ? negatives : -negatives);
}

/* The first terms, and then Euler and Maclaurin's formula for the rest: DLMF 25.11.43. */
double tn_zeta(double x, double q) {
  if (x == 1) return INFINITY;
  if (!(x > 1)) return NAN;
  if (q <= 0) return zeta_below_zero(x, q);
  double sum = 0;
  for (int k = 0; k < ASYMPTOTIC; k++) sum += pow(q++, -x);
  double term = pow(q, -x);
  sum += pow(q, 1 - x) / (x - 1) + term / 2;
  if (term == 0) return sum;
  term *= x / (2 * q);
  for (int k = 1; k <= BERNOULLI_COUNT; k++) {
    sum += bernoulli[k - 1] * term;
    term *= (x + 2 * k - 1) * (x + 2 * k) / ((2 * k + 1) * (2 * k + 2) * q * q);
  }
  return sum;
}

double tn_polygamma(double order, double x) {
  if (order < 0 || !is_whole(order)) return NAN;
  if (order == 0) return tn_digamma(x);
  return (fmod(order, 2) == 0 ? -1 : 1) * tgamma(order + 1) * tn_zeta(order + 1, x);
}

/* b0 + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. */
typedef struct fraction {
  double value, c, d;
} fraction;

static double off_zero(double x) { return x == 0 ? 1e-300 : x; }

/* Takes in one more level, and returns whether that still mattered. */
static bool deepen(fraction *f, double a, double b) {
  f->c = off_zero(b + a / f->c);
  f->d = 1 / off_zero(b + a * f->d);
  f->value *= f->c * f->d;
  return fabs(f->c * f->d - 1) > DBL_EPSILON;
}

/* DLMF 8.7.1 and 8.9.2. Where those would take too long, Wilson and Hilferty's approximation is good to 1e-8. */
double tn_incomplete_gamma(double a, double x, bool is_upper) {
  if (x == 0 && !is_upper) return 0;
  if (!(a > 0 && x >= 0)) return NAN;
  if (isinf(x)) return !is_upper;
  if (a > 1e6) return erfc((cbrt(x / a) - 1 + 1 / (9 * a)) * sqrt(4.5 * a) * (is_upper ? 1 : -1)) / 2;
  double factor = exp(a * log(x) - x - tn_log_gamma(a));
  if (x < a + 1) {
    double term = 1 / a, sum = term;
    for (int k = 1; k < MOST_TERMS && term > sum * DBL_EPSILON; k++) {
      term *= x / (a + k);
      sum += term;
    }
    return is_upper ? 1 - factor * sum : factor * sum;
  }
  fraction f = {x + 1 - a, x + 1 - a, 0};
  for (int k = 1; k < MOST_TERMS && deepen(&f, k * (a - k), x + 1 - a + 2 * k);) k++;
  return is_upper ? factor / f.value : 1 - factor / f.value;
}

/* DLMF 8.17.22, which converges quickly below the mean. */
static double lower_beta(double a, double b, double x) {
  fraction f = {1, 1, 0};
  for (int m = 0; m < MOST_TERMS; m++) {
    double next = m + 1, base = a + 2 * m;
    bool matters = deepen(&f, -(a + m) * (a + b + m) * x / (base * (base + 1)), 1);
    if (!deepen(&f, next * (b - next) * x / ((base + 1) * (base + 2)), 1) && !matters) break;
  }
  return exp(a * log(x) + b * log1p(-x) + tn_log_gamma(a + b) - tn_log_gamma(a) - tn_log_gamma(b)) / (a * f.value);
}

double tn_incomplete_beta(double a, double b, double x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1)) return NAN;
  return x < (a + 1) / (a + b + 2) ? lower_beta(a, b, x) : 1 - lower_beta(b, a, 1 - x);
}

/* The z at which erf is `inside` and erfc is `outside`. The two add up to 1, and the smaller one has all its digits.
 * Halley's method refines a guess: in the tail, Abramowitz and Stegun's 26.2.23. */
static double solve_erf(double inside, double outside) {
  if (!(outside > 0)) return outside == 0 ? INFINITY : NAN;
  double t = sqrt(2 * (M_LN2 - log(outside)));
  double tail = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  double z = inside < 0.1 ? inside / M_2_SQRTPI : tail * M_SQRT1_2;
  for (int i = 0; i < 2; i++) {
    double step = (inside < outside ? erf(z) - inside : outside - erfc(z)) / (M_2_SQRTPI * exp(-z * z));
    z -= step / (1 + z * step);
  }
  return z;
}

double tn_inverse_erf(double x) { return copysign(solve_erf(fabs(x), 1 - fabs(x)), x); }

double tn_normal_quantile(double p) {
  return copysign(M_SQRT2 * solve_erf(fabs(2 * p - 1), 2 * (p < 0.5 ? p : 1 - p)), p - 0.5);
}

/* DLMF 10.25.2 and 10.40.1. */
double tn_scaled_bessel_i(int order, double x) {
  double size = fabs(x);
  bool is_small = size < 25;
  double term = 1, sum = 1;
  for (int k = 1; fabs(term) > sum * DBL_EPSILON; k++) {
    term *= is_small ? x * x / (4 * k * (k + order)) : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  if (is_small) return (order ? x / 2 : 1) * sum * exp(-size);
  return copysign(sum / sqrt(2 * M_PI * size), order ? x : 1);
}

/* DLMF 10.32.9 by the trapezoid rule, which is exact to rounding for an integrand that is so smooth. */
double tn_scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? INFINITY : NAN;
  if (isinf(x)) return 0;
  double step = 0.2 / sqrt(1 + x / 4), sum = 0.5, term = 1;
  for (int k = 1; term > sum * DBL_EPSILON; k++) {
    double half = sinh(k * step / 2);
    term = exp(-2 * x * half * half) * cosh(order * k * step);
    sum += term;
  }
  return sum * step;
}
