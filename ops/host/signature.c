#include "ops/host/signature.h"
#include <alloca.h>
#include <string.h>

/* These ABIs give integers and floats registers of their own, each in order, put further integers on the stack a word
 * each, and treat variadic arguments alike. So one call with every register filled suits any function of such
 * arguments, at a tenth of libffi's cost. */
#if defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAS_UNIFORM_CALLS true
#else
#define HAS_UNIFORM_CALLS false
#endif

#if defined(__x86_64__)
#define IS_X86_64 true
#else
#define IS_X86_64 false
#endif

#if defined(__aarch64__)
#define IS_AARCH64 true
#else
#define IS_AARCH64 false
#endif

enum { REAL_REGISTERS = 8, FEW_WORDS = 6, MOST_WORDS = 22 };

typedef struct tn_cmove {
  tn_ctype ctype;
  enum { AS_IS, PROMOTED, SPLIT, BY_ADDRESS } change;
  size_t size; /* of what is passed by the address of a copy */
  size_t slot; /* without libffi: among the reals, then the words */
} tn_cmove;

typedef union slot {
  uint64_t word;
  double real;
} slot;

static inline slot load_slot(const tn_cmove *move, const void *value) {
  slot loaded;
  switch (move->ctype) {
  case TN_C_CHAR: return (slot){(uint64_t) * (const char *)value};
  case TN_C_INT8: return (slot){(uint64_t) * (const int8_t *)value};
  case TN_C_BOOL:
  case TN_C_UINT8: return (slot){*(const uint8_t *)value};
  case TN_C_INT16: return (slot){(uint64_t) * (const int16_t *)value};
  case TN_C_UINT16: return (slot){*(const uint16_t *)value};
  case TN_C_INT32: return (slot){(uint64_t) * (const int32_t *)value};
  case TN_C_UINT32: return (slot){*(const uint32_t *)value};
  case TN_C_FLOAT: {
    if (move->change == PROMOTED) return (slot){.real = *(const float *)value};
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    return (slot){bits};
  }
  default: memcpy(&loaded, value, sizeof loaded); return loaded;
  }
}

#define FOUR(slots, at, as) slots[at].as, slots[(at) + 1].as, slots[(at) + 2].as, slots[(at) + 3].as
#define FEW(slots) slots[8].word, slots[9].word, FOUR(slots, 10, word), FOUR(slots, 0, real), FOUR(slots, 4, real)
#define ALL(slots)                                                                                                     \
  FEW(slots), FOUR(slots, 14, word), FOUR(slots, 18, word), FOUR(slots, 22, word), FOUR(slots, 26, word)

TN_CALLS_BY_ABI void tn_csignature_call_uniformly(const tn_csignature *signature, tn_code code, void *const *values,
                                                  void *result) {
  uint64_t (*gives_word)(uint64_t, ...) = (uint64_t(*)(uint64_t, ...))code;
  double (*gives_real)(uint64_t, ...) = (double (*)(uint64_t, ...))code;
  slot slots[REAL_REGISTERS + MOST_WORDS], returned;
  bool has_few = signature->word_count <= FEW_WORDS;
  memset(slots, 0, REAL_REGISTERS * sizeof(slot));
  memset(slots + REAL_REGISTERS, 0, FEW_WORDS * sizeof(slot));
  if (!has_few) memset(slots + REAL_REGISTERS + FEW_WORDS, 0, (MOST_WORDS - FEW_WORDS) * sizeof(slot));
  for (size_t i = 0; i < signature->count; i++)
    slots[signature->moves[i].slot] = load_slot(&signature->moves[i], values[i]);
  if (signature->returns_real)
    returned.real = has_few ? gives_real(FEW(slots)) : gives_real(ALL(slots));
  else
    returned.word = has_few ? gives_word(FEW(slots)) : gives_word(ALL(slots));
  memcpy(result, &returned, sizeof returned);
}

void tn_csignature_call_on_copies(const tn_csignature *signature, tn_code code, void *const *values, void *result) {
  void *passed[signature->cif.nargs + 1], **next = passed;
  slot promoted[signature->count + 1];
  for (size_t i = 0; i < signature->count; i++) {
    const tn_cmove *move = &signature->moves[i];
    if (move->change == PROMOTED) promoted[i] = load_slot(move, values[i]);
    bool is_copied = IS_AARCH64 && move->change == BY_ADDRESS;
    if (is_copied) promoted[i].word = (uintptr_t)memcpy(alloca(move->size), values[i], move->size);
    *next++ = move->change == PROMOTED || is_copied ? &promoted[i] : values[i];
    if (move->change == SPLIT) *next++ = (char *)values[i] + 8;
  }
  ffi_call((ffi_cif *)&signature->cif, code, result, passed);
}

static ffi_type *scalar_type(tn_ctype ctype) {
  static ffi_type *const types[] = {
      [TN_C_VOID] = &ffi_type_void,
      [TN_C_CHAR] = (char)-1 < 0 ? &ffi_type_sint8 : &ffi_type_uint8,
      [TN_C_BOOL] = &ffi_type_uint8,
      [TN_C_INT8] = &ffi_type_sint8,
      [TN_C_UINT8] = &ffi_type_uint8,
      [TN_C_INT16] = &ffi_type_sint16,
      [TN_C_UINT16] = &ffi_type_uint16,
      [TN_C_INT32] = &ffi_type_sint32,
      [TN_C_UINT32] = &ffi_type_uint32,
      [TN_C_INT64] = &ffi_type_sint64,
      [TN_C_UINT64] = &ffi_type_uint64,
      [TN_C_FLOAT] = &ffi_type_float,
      [TN_C_DOUBLE] = &ffi_type_double,
      [TN_C_LONG_DOUBLE] = &ffi_type_longdouble,
      [TN_C_FLOAT_COMPLEX] = &ffi_type_complex_float,
      [TN_C_DOUBLE_COMPLEX] = &ffi_type_complex_double,
      [TN_C_LONG_DOUBLE_COMPLEX] = &ffi_type_complex_longdouble,
      [TN_C_POINTER] = &ffi_type_pointer,
  };
  return types[ctype];
}

/* Lists the real numbers of a struct one by one, with bytes for the padding that a nested struct brought. */
static ffi_type *struct_type(tn_scope *s, tn_arena *arena, const tn_clayout *layout) {
  ffi_type *type = tn_arena_zeroed(s, arena, 1, sizeof *type);
  ffi_type **next = type ? tn_arena_zeroed(s, arena, layout->size + 1, sizeof(ffi_type *)) : NULL;
  if (!next) return NULL;
  *type = (ffi_type){.type = FFI_TYPE_STRUCT, .elements = next};
  size_t end = 0;
  for (const tn_cfield *field = layout->fields; field < layout->fields + layout->field_count; field++) {
    ffi_type *element = scalar_type(tn_ctype_part(field->ctype));
    for (; tn_round_up(end, element->alignment) < field->offset; end++) *next++ = &ffi_type_uint8;
    for (end = field->offset; end < field->offset + field->bytes; end += element->size) *next++ = element;
  }
  for (; tn_round_up(end, layout->alignment) < layout->size; end++) *next++ = &ffi_type_uint8;
  return type;
}

static tn_ctype passed_ctype(const tn_param *param) {
  return param->form == TN_FORM_VALUE ? param->type.ctype : TN_C_POINTER;
}

static ffi_type *passed_type(tn_scope *s, tn_arena *arena, const tn_param *param) {
  tn_ctype ctype = passed_ctype(param);
  return ctype == TN_C_STRUCT ? struct_type(s, arena, &param->type) : scalar_type(ctype);
}

/* How x86-64 passes a value: in as many registers as it has 8-byte pieces, or with none, in memory. */
typedef struct pieces {
  int count;
  bool is_integer[2];
} pieces;

static pieces x86_64_pieces(const tn_param *param) {
  const tn_clayout *type = &param->type;
  if (param->form != TN_FORM_VALUE) return (pieces){1, {true}};
  if (type->size > 16 || type->alignment > 8) return (pieces){0};
  pieces result = {.count = (int)(type->size + 7) / 8};
  for (const tn_cfield *field = type->fields; field < type->fields + type->field_count; field++)
    if (field->bytes && !tn_ctype_is_floating(field->ctype))
      result.is_integer[field->offset / 8] = result.is_integer[(field->offset + field->bytes - 1) / 8] = true;
  return result;
}

typedef struct free_registers {
  int words, reals;
} free_registers;

/* libffi 3.4.4 copies the whole of an integer-then-float struct to the first one's register. From the last integer
 * register, that runs on into the first float argument. The two pieces as arguments of their own land rightly. */
static bool must_split(const tn_param *param, free_registers *free) {
  pieces value = x86_64_pieces(param);
  int words = value.is_integer[0] + value.is_integer[1], reals = value.count - words;
  if (words > free->words || reals > free->reals) return false;
  free->words -= words;
  free->reals -= reals;
  return value.is_integer[0] && reals == 1;
}

/* aarch64 passes a large struct as the address of a copy, unless it is up to four floats of one type. On the stack,
 * libffi 3.4.4 aligns that address as if it were the struct. Given only the address, it places it rightly. */
static bool must_pass_address(const tn_param *param) {
  const tn_clayout *type = &param->type;
  if (passed_ctype(param) != TN_C_STRUCT || type->size <= 16 || type->alignment <= 8) return false;
  for (const tn_cfield *field = type->fields; field < type->fields + type->field_count; field++)
    if (field->bytes && tn_ctype_part(field->ctype) != TN_C_LONG_DOUBLE) return true;
  return type->size > 4 * sizeof(long double);
}

static tn_status prepare_libffi(tn_scope *s, tn_arena *arena, const tn_param *params, size_t param_count,
                                const tn_param *result, bool is_variadic, tn_csignature *signature) {
  ffi_type **types = tn_arena_allocate(s, arena, 2 * param_count, sizeof(ffi_type *));
  ffi_type *returned = types ? passed_type(s, arena, result) : NULL;
  if (!returned) return tn_failure(s);
  bool returns_struct = passed_ctype(result) == TN_C_STRUCT;
  /* x86-64 returns a struct of one long double on the x87 stack, which libffi does only for the bare type. */
  if (IS_X86_64 && returns_struct && result->type.size == 16 && result->type.alignment == 16)
    returned = &ffi_type_longdouble;
  free_registers free = {6 - (returns_struct && result->type.size > 16), 8};
  unsigned count = 0, fixed_count = 0;
  for (const tn_param *param = params; param < params + param_count; param++) {
    if (!tn_param_is_argument(param)) continue;
    tn_cmove *move = &signature->moves[param->argument];
    if (IS_X86_64 && must_split(param, &free)) {
      move->change = SPLIT;
      types[count++] = &ffi_type_uint64;
      types[count++] = &ffi_type_double; /* a staged buffer has room for it, even if the piece is one float */
    } else if (IS_AARCH64 && must_pass_address(param)) {
      move->change = BY_ADDRESS;
      move->size = param->type.size;
      types[count++] = &ffi_type_pointer;
    } else if (move->change == PROMOTED) {
      types[count++] = move->ctype == TN_C_FLOAT ? &ffi_type_double : &ffi_type_sint;
    } else {
      ffi_type *type = passed_type(s, arena, param);
      if (!type) return tn_failure(s);
      types[count++] = type;
    }
    if (!param->is_variadic) fixed_count = count;
    /* libffi points the entry of a large value at a copy on its own stack. */
    signature->needs_copies |= move->change != AS_IS || (param->form == TN_FORM_VALUE && param->type.size > 16);
  }
  ffi_status status = is_variadic
                          ? ffi_prep_cif_var(&signature->cif, FFI_DEFAULT_ABI, fixed_count, count, returned, types)
                          : ffi_prep_cif(&signature->cif, FFI_DEFAULT_ABI, count, returned, types);
  return status == FFI_OK ? TN_OK : tn_fail(s, TN_UNSUPPORTED, "libffi refuses this signature with code %d", status);
}

tn_status tn_csignature_describe(tn_scope *s, tn_arena *arena, const tn_prototype *callback, ffi_cif *cif) {
  ffi_type **types = tn_arena_allocate(s, arena, callback->argument_count, sizeof(ffi_type *));
  ffi_type *returned = types ? passed_type(s, arena, callback->result) : NULL;
  if (!returned) return tn_failure(s);
  for (const tn_param *param = callback->params; param < callback->result; param++)
    if (tn_param_is_argument(param) && !(types[param->argument] = passed_type(s, arena, param))) return tn_failure(s);
  ffi_status status = ffi_prep_cif(cif, FFI_DEFAULT_ABI, callback->argument_count, returned, types);
  return status == FFI_OK ? TN_OK : tn_fail(s, TN_UNSUPPORTED, "libffi refuses this callback with code %d", status);
}

static bool is_real(tn_ctype ctype) { return ctype == TN_C_FLOAT || ctype == TN_C_DOUBLE; }
static bool fits_register(tn_ctype ctype) { return ctype <= TN_C_DOUBLE || ctype == TN_C_POINTER; }

tn_status tn_csignature_prepare(tn_scope *s, tn_arena *arena, const tn_param *params, size_t param_count,
                                const tn_param *result, bool is_variadic, tn_csignature *signature) {
  *signature = (tn_csignature){.moves = tn_arena_allocate(s, arena, param_count, sizeof(tn_cmove)),
                               .returns_real = is_real(passed_ctype(result))};
  if (!signature->moves) return tn_failure(s);
  bool all_fit = fits_register(passed_ctype(result));
  size_t real_count = 0;
  for (const tn_param *param = params; param < params + param_count; param++) {
    if (!tn_param_is_argument(param)) continue;
    tn_ctype ctype = passed_ctype(param);
    all_fit &= fits_register(ctype);
    signature->moves[signature->count++] =
        (tn_cmove){.ctype = ctype,
                   .change = param->is_variadic && (ctype < TN_C_INT32 || ctype == TN_C_FLOAT) ? PROMOTED : AS_IS,
                   .slot = is_real(ctype) ? real_count++ : REAL_REGISTERS + signature->word_count++};
  }
  signature->skips_libffi =
      HAS_UNIFORM_CALLS && all_fit && real_count <= REAL_REGISTERS && signature->word_count <= MOST_WORDS;
  return signature->skips_libffi ? TN_OK
                                 : prepare_libffi(s, arena, params, param_count, result, is_variadic, signature);
}
