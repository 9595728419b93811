/* The special functions that the C library lacks. Outside its domain each gives NaN. */
#ifndef TENON_OPS_MATH_SPECIAL_H
#define TENON_OPS_MATH_SPECIAL_H

#include <math.h>
#include <stdbool.h>

/* log(exp(a) + exp(b)) */
static inline double tn_log_add(double a, double b) {
  if (a == b) return a + M_LN2; /* also for infinities */
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

/* Of |gamma(x)|. Unlike lgamma, it writes no global. */
static inline double tn_log_gamma(double x) {
  int sign;
  return lgamma_r(x, &sign);
}

double tn_digamma(double x);
double tn_polygamma(double order, double x);

/* Hurwitz's: the sum of (q + k)^-x over k = 0, 1, ... */
double tn_zeta(double x, double q);

/* The regularised incomplete functions. */
double tn_incomplete_gamma(double a, double x, bool is_upper);
double tn_incomplete_beta(double a, double b, double x);

/* The inverses of erf, and of the standard normal distribution function. */
double tn_inverse_erf(double x);
double tn_normal_quantile(double p);

/* The modified Bessel functions of order 0 or 1, scaled: exp(-|x|) I(x), and exp(x) K(x). */
double tn_scaled_bessel_i(int order, double x);
double tn_scaled_bessel_k(int order, double x);

#endif
