/*
 * Kernels for integers, and for the dates, times and booleans that compare like
 * them.  All work in 64 bits, so one kernel serves every mix of widths.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/date.h"
#include "utils/fmgroids.h"

#include "vector/kernel.h"

/*
 * "body" computes "result" from "a" and "b", and may set "doubt".  A result that
 * does not fit its type is doubtful too.
 */
#define ARITHMETIC(name, body)                                                    \
	SIMD_FUNCTION(bool, name, (const KernelCall *call), (call))                   \
	{                                                                             \
		const Datum *restrict left = call->left;                                  \
		const Datum *restrict right = call->right;                                \
		Datum *restrict out = call->out;                                          \
		uint8 *restrict doubtful = call->doubtful;                                \
		IntegerWidth left_width = integer_width(call->left_size);                 \
		IntegerWidth right_width = integer_width(call->right_size);               \
		IntegerWidth out_width = integer_width(call->out_size);                   \
		int count = call->count;                                                  \
		uint8 any = 0;                                                            \
                                                                                  \
		for (int i = 0; i < count; i++)                                           \
		{                                                                         \
			int64 a = integer_value(left[i], left_width);                         \
			int64 b pg_attribute_unused() = integer_value(right[i], right_width); \
			int64 result;                                                         \
			uint8 doubt = 0;                                                      \
                                                                                  \
			body;                                                                 \
			doubt |= result != integer_value(result, out_width);                  \
			out[i] = (Datum) result;                                              \
			doubtful[i] = doubt;                                                  \
			any |= doubt;                                                         \
		}                                                                         \
		return any;                                                               \
	}

#define COMPARISON(name, test)                                                    \
	SIMD_FUNCTION(bool, name, (const KernelCall *call), (call))                   \
	{                                                                             \
		const Datum *restrict left = call->left;                                  \
		const Datum *restrict right = call->right;                                \
		Datum *restrict out = call->out;                                          \
		IntegerWidth left_width = integer_width(call->left_size);                 \
		IntegerWidth right_width = integer_width(call->right_size);               \
		int count = call->count;                                                  \
                                                                                  \
		for (int i = 0; i < count; i++)                                           \
		{                                                                         \
			int64 a = integer_value(left[i], left_width);                         \
			int64 b pg_attribute_unused() = integer_value(right[i], right_width); \
                                                                                  \
			out[i] = (test);                                                      \
		}                                                                         \
		return false;                                                             \
	}

/* Dividing 32 bits is several times faster on many processors.  "b" is not 0 or -1. */
#define DIVIDE(a, operator, b) \
	((((uint64) (a) | (uint64) (b)) >> 32) == 0 ? (int64) ((uint32) (a) operator(uint32)(b)) : (a) operator(b))

#define NO_DATE(days) (!IS_VALID_DATE(days))

/* clang-format off */
COMPARISON(equal_integers, a == b)
COMPARISON(unequal_integers, a != b)
COMPARISON(less, a < b)
COMPARISON(at_most, a <= b)
COMPARISON(not_zero, a != 0)

ARITHMETIC(add, result = (int64) ((uint64) a + (uint64) b); doubt = ((a ^ result) & (b ^ result)) < 0)
ARITHMETIC(subtract, result = (int64) ((uint64) a - (uint64) b); doubt = ((a ^ b) & (a ^ result)) < 0)
ARITHMETIC(multiply, doubt = pg_mul_s64_overflow(a, b, &result))
ARITHMETIC(divide, doubt = (b == 0) | (b == -1); b = doubt ? 1 : b; result = DIVIDE(a, /, b))
ARITHMETIC(modulo, doubt = (b == 0) | (b == -1); b = doubt ? 1 : b; result = DIVIDE(a, %, b))
ARITHMETIC(negate, result = (int64) -(uint64) a; doubt = a == PG_INT64_MIN)
ARITHMETIC(absolute, result = a < 0 ? (int64) -(uint64) a : a; doubt = a == PG_INT64_MIN)
ARITHMETIC(convert, result = a)
ARITHMETIC(bits_in_both, result = a & b)
ARITHMETIC(bits_in_either, result = a | b)

ARITHMETIC(add_days, result = a + b; doubt = NO_DATE(a) | NO_DATE(result))
ARITHMETIC(subtract_days, result = a - b; doubt = NO_DATE(a) | NO_DATE(result))
ARITHMETIC(days_between, result = a - b; doubt = NO_DATE(a) | NO_DATE(b))
/* clang-format on */

/* clang-format off */
#define COMPARISONS(prefix) \
	{prefix##EQ, equal_integers, KERNEL_TOTAL | KERNEL_EQUAL}, \
	{prefix##NE, unequal_integers, KERNEL_TOTAL | KERNEL_UNEQUAL}, \
	{prefix##LT, less, KERNEL_TOTAL}, \
	{prefix##LE, at_most, KERNEL_TOTAL}, \
	{prefix##GT, less, KERNEL_TOTAL | KERNEL_SWAPPED}, \
	{prefix##GE, at_most, KERNEL_TOTAL | KERNEL_SWAPPED}

#define OPERATORS(prefix) \
	COMPARISONS(prefix), \
	{prefix##PL, add}, \
	{prefix##MI, subtract}, \
	{prefix##MUL, multiply}, \
	{prefix##DIV, divide}
/* clang-format on */

const Kernel integer_kernels[] = {
	OPERATORS(F_INT2),
	OPERATORS(F_INT24),
	OPERATORS(F_INT28),
	OPERATORS(F_INT42),
	OPERATORS(F_INT4),
	OPERATORS(F_INT48),
	OPERATORS(F_INT82),
	OPERATORS(F_INT84),
	OPERATORS(F_INT8),
	{F_INT2MOD, modulo},
	{F_INT4MOD, modulo},
	{F_INT8MOD, modulo},
	{F_MOD_INT2_INT2, modulo},
	{F_MOD_INT4_INT4, modulo},
	{F_MOD_INT8_INT8, modulo},
	{F_INT2UM, negate},
	{F_INT4UM, negate},
	{F_INT8UM, negate},
	{F_ABS_INT2, absolute},
	{F_ABS_INT4, absolute},
	{F_ABS_INT8, absolute},
	{F_INT2AND, bits_in_both, KERNEL_TOTAL},
	{F_INT2OR, bits_in_either, KERNEL_TOTAL},
	{F_INT4AND, bits_in_both, KERNEL_TOTAL},
	{F_INT4OR, bits_in_either, KERNEL_TOTAL},
	{F_INT8AND, bits_in_both, KERNEL_TOTAL},
	{F_INT8OR, bits_in_either, KERNEL_TOTAL},

	{F_INT2_INT4, convert},
	{F_INT2_INT8, convert},
	{F_INT4_INT8, convert},
	{F_INT4_INT2, convert, KERNEL_TOTAL},
	{F_INT8_INT2, convert, KERNEL_TOTAL},
	{F_INT8_INT4, convert, KERNEL_TOTAL},
	{F_INT4_BOOL, not_zero, KERNEL_TOTAL},
	{F_BOOL_INT4, not_zero, KERNEL_TOTAL},

	COMPARISONS(F_BOOL),
	COMPARISONS(F_DATE_),
	COMPARISONS(F_TIME_),
	COMPARISONS(F_TIMESTAMP_),
	COMPARISONS(F_TIMESTAMPTZ_),
	{F_DATE_PLI, add_days},
	{F_DATE_MII, subtract_days},
	{F_DATE_MI, days_between},
	{0}};
