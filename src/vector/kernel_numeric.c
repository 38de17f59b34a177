/*
 * Kernels for numeric, and for casts from text to numbers.  They work on decimals,
 * and leave NaN, the infinities and long values to the server.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "vector/kernel.h"

static pg_attribute_always_inline bool
read_both(const KernelCall *call, int row, Decimal *a, Decimal *b)
{
	return decimal_from_numeric(call->left[row], a) && decimal_from_numeric(call->right[row], b);
}

ROW_KERNEL(compare)
{
	Decimal a;
	Decimal b;
	int order;

	if (!read_both(call, row, &a, &b) || !decimal_compare(a, b, &order))
		return false;
	call->out[row] = order_holds(call, order);
	return true;
}

/* The variant is the sign of the second operand. */
SLOT_KERNEL(add)
{
	Decimal a;
	Decimal b;

	return read_both(call, row, &a, &b) && (a.scale == b.scale || decimal_align(&a, &b)) &&
		   decimal_result(call, row, slot, (Decimal){call->variant > 0 ? a.units + b.units : a.units - b.units, a.scale});
}

SLOT_KERNEL(multiply)
{
	Decimal a;
	Decimal b;

	return read_both(call, row, &a, &b) && decimal_multiply(a, b, &a) && decimal_result(call, row, slot, a);
}

SLOT_KERNEL(divide)
{
	Decimal a;
	Decimal b;

	return read_both(call, row, &a, &b) && decimal_divide(a, b, &a) && decimal_result(call, row, slot, a);
}

SLOT_KERNEL(negate)
{
	Decimal a;

	return decimal_from_numeric(call->left[row], &a) && decimal_result(call, row, slot, (Decimal){-a.units, a.scale});
}

SLOT_KERNEL(absolute)
{
	Decimal a;

	return decimal_from_numeric(call->left[row], &a) &&
		   decimal_result(call, row, slot, (Decimal){(int128) decimal_magnitude(a.units), a.scale});
}

/* The variant is a DecimalRounding. */
static pg_attribute_always_inline bool
round_to(const KernelCall *call, int row, KernelSlot *slot, int scale)
{
	Decimal a;

	return decimal_from_numeric(call->left[row], &a) && decimal_round(a, scale, call->variant, &a) && decimal_result(call, row, slot, a);
}

SLOT_KERNEL(round_to_scale)
{
	return round_to(call, row, slot, DatumGetInt32(call->right[row]));
}

SLOT_KERNEL(round_to_whole)
{
	return round_to(call, row, slot, 0);
}

static inline uint128
power_of_ten(int places)
{
	static const int small_powers[DECIMAL_BASE_DIGITS] = {1, 10, 100, 1000};

	return (uint128) decimal_base_powers[places / DECIMAL_BASE_DIGITS] * small_powers[places % DECIMAL_BASE_DIGITS];
}

/* A type modifier has the precision in its upper half.  A negative scale looks like one above 1,000. */
SLOT_KERNEL(fit_modifier)
{
	int64 modifier = (int64) DatumGetInt32(call->right[row]) - VARHDRSZ;
	int scale = (int) (modifier & 0x7FF);
	int whole_places = (int) (modifier >> 16) - scale;
	int places = whole_places + DECIMAL_BASE_DIGITS * decimal_fraction_digits(scale);
	Decimal a;

	if (whole_places < 0 || !decimal_from_numeric(call->left[row], &a) || !decimal_round(a, scale, DECIMAL_NEAREST, &a))
		return false;

	return decimal_magnitude(a.units) < power_of_ten(Min(places, DECIMAL_MAX_DIGITS * DECIMAL_BASE_DIGITS)) && decimal_result(call, row, slot, a);
}

SLOT_KERNEL(from_integer)
{
	return decimal_result(call, row, slot, (Decimal){integer_value(call->left[row], integer_width(call->left_size)), 0});
}

ROW_KERNEL(to_integer)
{
	Decimal a;

	return decimal_from_numeric(call->left[row], &a) && decimal_as_integer(call, row, a);
}

ROW_KERNEL(to_float8)
{
	Decimal a;

	return decimal_from_numeric(call->left[row], &a) && decimal_as_float8(call, row, a);
}

const Kernel numeric_kernels[] = {
	ORDER_KERNELS(F_NUMERIC_, , compare, KERNEL_SPARSE),
	{F_NUMERIC_ADD, add, KERNEL_SPARSE, 1},
	{F_NUMERIC_SUB, add, KERNEL_SPARSE, -1},
	{F_NUMERIC_MUL, multiply, KERNEL_SPARSE},
	{F_NUMERIC_DIV, divide, KERNEL_SPARSE},
	{F_NUMERIC_UMINUS, negate, KERNEL_SPARSE},
	{F_ABS_NUMERIC, absolute, KERNEL_SPARSE},
	{F_ROUND_NUMERIC_INT4, round_to_scale, KERNEL_SPARSE, DECIMAL_NEAREST},
	{F_TRUNC_NUMERIC_INT4, round_to_scale, KERNEL_SPARSE, DECIMAL_TRUNCATE},
	{F_FLOOR_NUMERIC, round_to_whole, KERNEL_SPARSE, DECIMAL_FLOOR},
	{F_CEIL_NUMERIC, round_to_whole, KERNEL_SPARSE, DECIMAL_CEILING},
	{F_CEILING_NUMERIC, round_to_whole, KERNEL_SPARSE, DECIMAL_CEILING},

	{F_NUMERIC_NUMERIC_INT4, fit_modifier, KERNEL_SPARSE},
	{F_NUMERIC_INT2, from_integer, KERNEL_SPARSE},
	{F_NUMERIC_INT4, from_integer, KERNEL_SPARSE},
	{F_NUMERIC_INT8, from_integer, KERNEL_SPARSE},
	{F_INT2_NUMERIC, to_integer, KERNEL_SPARSE},
	{F_INT4_NUMERIC, to_integer, KERNEL_SPARSE},
	{F_INT8_NUMERIC, to_integer, KERNEL_SPARSE},
	{F_FLOAT8_NUMERIC, to_float8, KERNEL_SPARSE},
	{0}};

static inline bool
parse_text(const KernelCall *call, int row, Decimal *result)
{
	Bytes text = varlena_bytes(call->left[row]);

	return decimal_parse(text.data, text.length, result);
}

SLOT_KERNEL(parse_numeric)
{
	Decimal a;

	return parse_text(call, row, &a) && decimal_result(call, row, slot, a);
}

ROW_KERNEL(parse_integer)
{
	Decimal a;

	return parse_text(call, row, &a) && a.scale == 0 && decimal_as_integer(call, row, a);
}

/* A decimal has no -0. */
ROW_KERNEL(parse_float8)
{
	Decimal a;

	return parse_text(call, row, &a) && (a.units != 0 || varlena_bytes(call->left[row]).data[0] != '-') && decimal_as_float8(call, row, a);
}

const Kernel parse_kernels[] = {
	{F_NUMERIC_IN, parse_numeric, KERNEL_SPARSE},
	{F_INT2IN, parse_integer, KERNEL_SPARSE},
	{F_INT4IN, parse_integer, KERNEL_SPARSE},
	{F_INT8IN, parse_integer, KERNEL_SPARSE},
	{F_FLOAT8IN, parse_float8, KERNEL_SPARSE},
	{0}};
