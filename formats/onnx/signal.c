/* Fourier transforms, windows and the mel matrix. ONNX keeps a number's one or two parts in a last axis. */
#include "formats/onnx/rows.h"
#include "ops/nn/staging.h"

static tn_tensor *padded_to(tn_onnx *b, tn_tensor *x, int64_t axis, tn_tensor *length) {
  tn_tensor *axes = tn_onnx_vector(b, TN_SHAPE(axis)),
            *missing = FORMULA(b, "Pack(Maximum(Sub($0, $1), 0))", length, tn_onnx_dim(b, x, axis));
  tn_tensor *after = tn_onnx_by_axis(b, x, axes, missing, 0),
            *sizes = tn_onnx_by_axis(b, x, axes, OP(b, "Pack", length), -1);
  return FORMULA(b, "Slice(Pad($0, Transpose(Pack(ZerosLike($1), $1), [1, 0])), ZerosLike($1), $2)", x, after, sizes);
}

/* Along the last axis but one, of `x` cut or padded to `length`. */
static tn_tensor *transform(tn_onnx *b, tn_tensor *x, tn_tensor *length, bool is_inverse, bool is_onesided) {
  if (!x) return NULL;
  tn_dtype given = x->dtype, real = tn_working_dtype(given),
           complex = real == TN_FLOAT64 ? TN_COMPLEX128 : TN_COMPLEX64;
  bool is_real = x->shape.rank > 0 && tn_shape_dim(x->shape, -1) == 1;
  tn_tensor *lengths = tn_onnx_cast(b, OP(b, "Pack", length), TN_INT32);
  tn_tensor *half = FORMULA(b, "AddV2(FloorDiv($0, 2), 1)", length);
  x = padded_to(b, tn_onnx_cast(b, x, real), -2, is_inverse && is_onesided ? half : length);
  if (is_real && is_onesided && !is_inverse) {
    x = tn_onnx_squeeze(b, x, -1);
    x = tn_onnx_op(b, "RFFT", TN_LIST(x, lengths), TN_ATTRS(tn_attr_type("Tcomplex", complex)));
  } else {
    x = tn_onnx_op(b, "Bitcast", TN_LIST(padded_to(b, x, -1, tn_onnx_integer(b, 2))),
                   TN_ATTRS(tn_attr_type("type", complex)));
    if (is_inverse && is_onesided)
      return tn_onnx_cast(b,
                          FORMULA(b, "ExpandDims($0, #-1)",
                                  tn_onnx_op(b, "IRFFT", TN_LIST(x, lengths), TN_ATTRS(tn_attr_type("Treal", real)))),
                          given);
    x = OP(b, is_inverse ? "IFFT" : "FFT", x);
    if (is_onesided) x = padded_to(b, x, -1, half);
  }
  return tn_onnx_cast(b, tn_onnx_op(b, "Bitcast", TN_LIST(x), TN_ATTRS(tn_attr_type("type", real))), given);
}

static tn_tensor *integer_input(tn_onnx *b, size_t input) {
  return tn_onnx_cast(b, tn_onnx_scalar(b, b->in[input]), TN_INT64);
}

static tn_tensor *fourier(tn_onnx *b) {
  bool is_inverse = tn_onnx_int(b, "inverse", 0), is_onesided = tn_onnx_int(b, "onesided", 0);
  tn_tensor *rank = FORMULA(b, "Rank($0)", b->in[0]);
  int64_t stated = b->opset < 20 ? tn_onnx_int(b, "axis", 1) : -2;
  tn_tensor *axis = tn_onnx_wrap(b, b->in[2] ? integer_input(b, 2) : tn_onnx_integer(b, stated), rank);
  /* The last axis is no choice: it would come twice, which Transpose refuses. */
  tn_tensor *swap = FORMULA(b,
                            "ConcatV2(TensorScatterUpdate(Range(#0, AddV2($2, 1), #1), Pack(Pack($1), Pack($2)), "
                            "Pack($2, $1)), Pack(Sub($0, 1)), #0)",
                            rank, axis, FORMULA(b, "Sub($0, 2)", rank));
  tn_tensor *x = OP(b, "Transpose", b->in[0], swap), *length = b->in[1] ? integer_input(b, 1) : tn_onnx_dim(b, x, -2);
  if (!b->in[1] && is_inverse && is_onesided) length = FORMULA(b, "Mul(Sub($0, 1), 2)", length);
  return OP(b, "Transpose", transform(b, x, length, is_inverse, is_onesided), swap);
}

/* PyTorch leaves out the last axis of a real signal. */
static tn_tensor *short_time_fourier(tn_onnx *b) {
  tn_tensor *x = b->in[0], *window = b->in[2], *samples = tn_onnx_dim(b, x, 1);
  tn_tensor *length = window ? tn_onnx_dim(b, window, 0) : samples;
  if (b->in[3]) length = integer_input(b, 3);
  if (x->shape.rank == 2) x = FORMULA(b, "ExpandDims($0, #2)", x);
  if (x && x->shape.rank < 0) x = FORMULA(b, "Reshape($0, Pack($1, $2, #-1))", x, tn_onnx_dim(b, x, 0), samples);
  x = FORMULA(b, "GatherV2($0, AddV2(ExpandDims(Range(#0, AddV2(Sub($1, $2), 1), $3), #1), Range(#0, $2, #1)), #1)", x,
              samples, length, integer_input(b, 1));
  if (window) x = FORMULA(b, "Mul($0, ExpandDims($1, #1))", x, window);
  return transform(b, x, length, false, tn_onnx_int(b, "onesided", 1));
}

static tn_tensor *real_input(tn_onnx *b, size_t input) {
  return tn_onnx_cast(b, tn_onnx_scalar(b, b->in[input]), TN_FLOAT64);
}

/* The row's formula takes the angles. */
static tn_tensor *window(tn_onnx *b) {
  tn_tensor *size = real_input(b, 0), *period = tn_onnx_int(b, "periodic", 1) ? size : FORMULA(b, "Sub($0, 1)", size);
  tn_tensor *angles = FORMULA(b, "RealDiv(Mul(Range(0, $0, 1), 6.283185307179586), $1)", size, period);
  return tn_onnx_cast(b, FORMULA(b, b->row->text, angles), tn_onnx_type(b, "output_datatype", TN_FLOAT32));
}

/* Triangles whose corners are evenly spaced in mels, and rounded down to bins. */
static tn_tensor *mel_matrix(tn_onnx *b) {
  tn_tensor *count = real_input(b, 0), *length = real_input(b, 1), *corners[3];
  tn_tensor *low = FORMULA(b, "Log1p(RealDiv($0, 700))", real_input(b, 3)),
            *high = FORMULA(b, "Log1p(RealDiv($0, 700))", real_input(b, 4));
  tn_tensor *step = FORMULA(b, "RealDiv(Sub($1, $0), AddV2($2, 2))", low, high, count);
  for (int i = 0; i < 3; i++) {
    tn_tensor *hertz = FORMULA(b, "Mul(Expm1(AddV2(Mul(AddV2(Range(0, $0, 1), $1), $2), $3)), 700)", count,
                               tn_onnx_number(b, count, i), step, low);
    corners[i] = FORMULA(b, "Floor(RealDiv(Mul(AddV2($1, 1), $0), $2))", hertz, length, real_input(b, 2));
  }
  tn_tensor *away = FORMULA(b, "Sub(ExpandDims(Range(0, AddV2(FloorDiv($0, 2), 1), 1), #1), $1)", length, corners[1]);
  tn_tensor *weights =
      FORMULA(b, "SelectV2(Equal($0, 0), 1, Relu(Sub(1, Abs(RealDiv($0, Sub(SelectV2(Less($0, 0), $1, $3), $2))))))",
              away, corners[0], corners[1], corners[2]);
  return tn_onnx_cast(b, weights, tn_onnx_type(b, "output_datatype", TN_FLOAT32));
}

static const tn_onnx_row rows[] = {
    {"BlackmanWindow", 17, 1, "AddV2(Sub(0.42, Mul(Cos($0), 0.5)), Mul(Cos(Mul($0, 2)), 0.08))", window},
    {"DFT", 17, 1, NULL, fourier},
    {"HammingWindow", 17, 1, "RealDiv(Sub(25, Mul(Cos($0), 21)), 46)", window},
    {"HannWindow", 17, 1, "Sub(0.5, Mul(Cos($0), 0.5))", window},
    {"MelWeightMatrix", 17, 5, NULL, mel_matrix},
    {"STFT", 17, 2, NULL, short_time_fourier},
};

TN_ONNX_ROWS(tn_onnx_signal_rows, rows);
