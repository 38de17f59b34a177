/*
 * Kernels for real and double precision.
 *
 * NaN equals itself and is above all else.  Results that could be an overflow
 * or an underflow are left to the server.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgroids.h"

#include "vector/kernel.h"

static pg_attribute_always_inline float4
load_float4(Datum datum)
{
	uint32 bits = (uint32) datum;
	float4 value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

static pg_attribute_always_inline float8
load_float8(Datum datum)
{
	float8 value;

	memcpy(&value, &datum, sizeof(value));
	return value;
}

static pg_attribute_always_inline Datum
store_float4(float4 value)
{
	int32 bits;

	memcpy(&bits, &value, sizeof(bits));
	return (Datum) bits;
}

static pg_attribute_always_inline Datum
store_float8(float8 value)
{
	Datum datum;

	memcpy(&datum, &value, sizeof(datum));
	return datum;
}

#define load_int16(datum) ((int16) (datum))
#define load_int32(datum) ((int32) (datum))
#define load_int64(datum) ((int64) (datum))
#define store_int64(value) ((Datum) (value))

/* "value" is computed from "a" and "b"; "is_doubtful" also sees it as "result". */
#define LOOP(name, left_type, right_type, out_type, value, is_doubtful)       \
	SIMD_FUNCTION(bool, name, (const KernelCall *call), (call))               \
	{                                                                         \
		const Datum *restrict left = call->left;                              \
		const Datum *restrict right = call->right;                            \
		Datum *restrict out = call->out;                                      \
		uint8 *restrict doubtful = call->doubtful;                            \
		int count = call->count;                                              \
		uint8 any = 0;                                                        \
                                                                              \
		for (int i = 0; i < count; i++)                                       \
		{                                                                     \
			left_type a = load_##left_type(left[i]);                          \
			right_type b pg_attribute_unused() = load_##right_type(right[i]); \
			out_type result = (out_type) (value);                             \
			uint8 doubt = (is_doubtful);                                      \
                                                                              \
			out[i] = store_##out_type(result);                                \
			doubtful[i] = doubt;                                              \
			any |= doubt;                                                     \
		}                                                                     \
		return any;                                                           \
	}

#define IS_NAN(x) ((x) != (x))
#define NOT_FINITE(x) IS_NAN((x) - (x))
#define SAME(a, b) (((a) == (b)) | (IS_NAN(a) & IS_NAN(b)))
#define AT_MOST(a, b) (((a) <= (b)) | IS_NAN(b))

/* Is it sure to round to a number within the limit?  Not if it is NaN. */
#define WITHIN(x, limit) (fabs((float8) (x)) < (limit))

/* clang-format off */
#define DEFINE_OPERATORS(suffix, left, right, out) \
	LOOP(equal_##suffix, left, right, int64, SAME(a, b), 0) \
	LOOP(unequal_##suffix, left, right, int64, !SAME(a, b), 0) \
	LOOP(less_##suffix, left, right, int64, !AT_MOST(b, a), 0) \
	LOOP(at_most_##suffix, left, right, int64, AT_MOST(a, b), 0) \
	LOOP(add_##suffix, left, right, out, a + b, NOT_FINITE(result)) \
	LOOP(subtract_##suffix, left, right, out, a - b, NOT_FINITE(result)) \
	LOOP(multiply_##suffix, left, right, out, a * b, NOT_FINITE(result) | ((result == 0) & (a != 0) & (b != 0))) \
	LOOP(divide_##suffix, left, right, out, a / b, NOT_FINITE(result) | ((result == 0) & (a != 0)))

#define DEFINE_UNARY(name, from, to, value, is_doubtful) LOOP(name, from, from, to, value, is_doubtful)

#define DEFINE_ROUNDING(name, from, limit) \
	DEFINE_UNARY(name, from, int64, WITHIN(a, limit) ? rint(a) : 0, !WITHIN(a, limit))

DEFINE_OPERATORS(4, float4, float4, float4)
DEFINE_OPERATORS(48, float4, float8, float8)
DEFINE_OPERATORS(84, float8, float4, float8)
DEFINE_OPERATORS(8, float8, float8, float8)

DEFINE_UNARY(negate_4, float4, float4, -a, 0)
DEFINE_UNARY(negate_8, float8, float8, -a, 0)
DEFINE_UNARY(absolute_4, float4, float4, fabsf(a), 0)
DEFINE_UNARY(absolute_8, float8, float8, fabs(a), 0)

DEFINE_UNARY(round_nearest, float8, float8, rint(a), 0)
DEFINE_UNARY(round_down, float8, float8, floor(a), 0)
DEFINE_UNARY(round_up, float8, float8, ceil(a), 0)
DEFINE_UNARY(round_to_zero, float8, float8, trunc(a), 0)
DEFINE_UNARY(square_root, float8, float8, sqrt(a < 0 ? 0 : a), a < 0)

DEFINE_UNARY(widen, float4, float8, a, 0)
DEFINE_UNARY(narrow, float8, float4, a, NOT_FINITE(result) | ((result == 0) & (a != 0)))
DEFINE_UNARY(int2_to_4, int16, float4, a, 0)
DEFINE_UNARY(int4_to_4, int32, float4, a, 0)
DEFINE_UNARY(int8_to_4, int64, float4, a, 0)
DEFINE_UNARY(int2_to_8, int16, float8, a, 0)
DEFINE_UNARY(int4_to_8, int32, float8, a, 0)
DEFINE_UNARY(int8_to_8, int64, float8, a, 0)
DEFINE_ROUNDING(int2_from_4, float4, PG_INT16_MAX)
DEFINE_ROUNDING(int4_from_4, float4, PG_INT32_MAX)
DEFINE_ROUNDING(int8_from_4, float4, 0x1p63)
DEFINE_ROUNDING(int2_from_8, float8, PG_INT16_MAX)
DEFINE_ROUNDING(int4_from_8, float8, PG_INT32_MAX)
DEFINE_ROUNDING(int8_from_8, float8, 0x1p63)

/* "a > b" is "b < a", whose kernel takes the types in the other order. */
#define OPERATORS(prefix, suffix, swapped) \
	{prefix##EQ, equal_##suffix, KERNEL_TOTAL | KERNEL_EQUAL}, \
	{prefix##NE, unequal_##suffix, KERNEL_TOTAL | KERNEL_UNEQUAL}, \
	{prefix##LT, less_##suffix, KERNEL_TOTAL}, \
	{prefix##LE, at_most_##suffix, KERNEL_TOTAL}, \
	{prefix##GT, less_##swapped, KERNEL_TOTAL | KERNEL_SWAPPED}, \
	{prefix##GE, at_most_##swapped, KERNEL_TOTAL | KERNEL_SWAPPED}, \
	{prefix##PL, add_##suffix}, \
	{prefix##MI, subtract_##suffix}, \
	{prefix##MUL, multiply_##suffix}, \
	{prefix##DIV, divide_##suffix}

const Kernel float_kernels[] = {
	OPERATORS(F_FLOAT4, 4, 4),
	OPERATORS(F_FLOAT48, 48, 84),
	OPERATORS(F_FLOAT84, 84, 48),
	OPERATORS(F_FLOAT8, 8, 8),
	{F_FLOAT4UM, negate_4, KERNEL_TOTAL},
	{F_FLOAT8UM, negate_8, KERNEL_TOTAL},
	{F_ABS_FLOAT4, absolute_4, KERNEL_TOTAL},
	{F_ABS_FLOAT8, absolute_8, KERNEL_TOTAL},
	{F_ROUND_FLOAT8, round_nearest, KERNEL_TOTAL},
	{F_FLOOR_FLOAT8, round_down, KERNEL_TOTAL},
	{F_CEIL_FLOAT8, round_up, KERNEL_TOTAL},
	{F_CEILING_FLOAT8, round_up, KERNEL_TOTAL},
	{F_TRUNC_FLOAT8, round_to_zero, KERNEL_TOTAL},
	{F_SQRT_FLOAT8, square_root},

	{F_FLOAT8_FLOAT4, widen, KERNEL_TOTAL},
	{F_FLOAT4_FLOAT8, narrow},
	{F_FLOAT4_INT2, int2_to_4, KERNEL_TOTAL},
	{F_FLOAT4_INT4, int4_to_4, KERNEL_TOTAL},
	{F_FLOAT4_INT8, int8_to_4, KERNEL_TOTAL},
	{F_FLOAT8_INT2, int2_to_8, KERNEL_TOTAL},
	{F_FLOAT8_INT4, int4_to_8, KERNEL_TOTAL},
	{F_FLOAT8_INT8, int8_to_8, KERNEL_TOTAL},
	{F_INT2_FLOAT4, int2_from_4},
	{F_INT4_FLOAT4, int4_from_4},
	{F_INT8_FLOAT4, int8_from_4},
	{F_INT2_FLOAT8, int2_from_8},
	{F_INT4_FLOAT8, int4_from_8},
	{F_INT8_FLOAT8, int8_from_8},
	{0}};
/* clang-format on */
