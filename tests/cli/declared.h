/* A library's header, for test_header.c. Nothing here is defined but what the C library has. */
#include <stddef.h>

typedef double real;
typedef float pair_complex[2];
typedef enum { SLOW = -2, FAST = 3 } speed;
#define API
#define READS const
#define index_t long
#define WIDTH (1 + 2)
#define HALF 0.5f
#define GREETING "hi\"\n"

typedef struct {
  real value;
  struct {
    int low;
    char flag;
  } inner;
  char tag[3];
} sample;

typedef struct vector {
  size_t size, stride;
  double *data;
  struct vector *parent;
} vector;

typedef struct state state;
typedef struct {
  double (*function)(double x, void *user);
  void *user;
} integrand;

double ldexp(double x, int exponent);
size_t strlen(const char *text);
real scale(index_t n, READS real *x, real *y, speed mode);
void spin(pair_complex *z, const float axis[WIDTH]);
int measure(sample *result);
double norm(const vector *v);
state *state_new(unsigned seed);
void state_free(state *);
int state_free_with(state *, int how);
int step(state *of, const char **words, char **made);
double integrate(const integrand *f, int (*stop)(int turn));
int say(const char *format, ...);
