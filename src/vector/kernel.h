/*
 * Kernels: loops that stand in for strict built-in functions.
 *
 * A kernel raises no error of its own.  It marks each row that it is not sure of (an
 * overflow, a zero divisor, an infinity) as doubtful, and the server's own
 * function then gives that row its result or its error.
 */
#ifndef STREAMING_KERNEL_H
#define STREAMING_KERNEL_H

#include "datatype/timestamp.h"

#include "vector/decimal.h"
#include "vector/expression_node.h"
#include "vector/record.h"
#include "vector/simd.h"

typedef struct KernelCall
{
	const Datum *left;
	const Datum *right; /* the second argument; the same as "left" for a function of one */
	Datum *out;
	bool *out_nulls; /* on entry, whether an argument is NULL; for KERNEL_SPARSE only */
	uint8 *doubtful; /* to be set for each row, if the kernel returns true */
	int count;
	Selection selection; /* without NULLs, and not empty; for KERNEL_SPARSE only */
	int16 left_size;	 /* typlens */
	int16 right_size;
	int16 out_size;
	int variant;		  /* the kernel's */
	const void *prepared; /* what its "prepare" gave */
	FmgrInfo *function;	  /* the server's own */
} KernelCall;

/* Returns whether any row is doubtful. */
typedef bool (*KernelFunction)(const KernelCall *call);

/* It runs over all rows, whatever they hold, and doubts none. */
#define KERNEL_TOTAL 0x01
/* It follows pointers, so it runs over the selection only. */
#define KERNEL_SPARSE 0x02
/* It takes the function's arguments in the other order. */
#define KERNEL_SWAPPED 0x04
/* It stands for "=", or for "<>", and so an IN list can stand for it. */
#define KERNEL_EQUAL 0x08
#define KERNEL_UNEQUAL 0x10

/* The variant of a comparison: the orders of its arguments for which it is true. */
#define IF_LESS 0x01
#define IF_EQUAL 0x02
#define IF_GREATER 0x04

/* clang-format off */
#define ORDER_KERNELS(prefix, suffix, run, flags) \
	{prefix##EQ##suffix, run, flags, IF_EQUAL}, \
	{prefix##NE##suffix, run, flags, IF_LESS | IF_GREATER}, \
	{prefix##LT##suffix, run, flags, IF_LESS}, \
	{prefix##LE##suffix, run, flags, IF_LESS | IF_EQUAL}, \
	{prefix##GT##suffix, run, flags, IF_GREATER}, \
	{prefix##GE##suffix, run, flags, IF_GREATER | IF_EQUAL}
/* clang-format on */

/* "order" is -1, 0 or 1. */
static inline Datum
order_holds(const KernelCall *call, int order)
{
	return (call->variant >> (order + 1)) & 1;
}

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): entries leave out the last members. */
typedef struct Kernel
{
	Oid function;
	KernelFunction run;
	int flags;
	int variant; /* tells apart the functions that share "run" */

	/* Optional.  Works out what it can from constant arguments; gives NULL for a call that it does not take. */
	const void *(*prepare)(List *args, Oid collation);
	const char *accepted; /* the calls that it takes, in words, a nondeterministic collation aside */
} Kernel;

/* Each list ends with an entry of zeroes. */
extern const Kernel integer_kernels[];
extern const Kernel float_kernels[];
extern const Kernel numeric_kernels[];
extern const Kernel time_kernels[];
extern const Kernel span_kernels[];
extern const Kernel extract_kernels[];
extern const Kernel text_kernels[];
extern const Kernel like_kernels[];
extern const Kernel jsonb_kernels[];
extern const Kernel jsonb_search_kernels[];

/* For casts from text.  They are listed under input functions, but take the text itself. */
extern const Kernel parse_kernels[];

/* What "prepare" gives where it only decides. */
#define prepared_if(condition) ((condition) ? (const void *) "" : NULL)

/* Is there a collation, under which only the same bytes are equal? */
extern const void *kernel_needs_bytewise(List *args, Oid collation);

/* Is there a collation, under which the letters of ASCII change case as in English? */
extern const void *kernel_needs_ascii_case(List *args, Oid collation);

/* An argument's value, if it is a constant other than NULL. */
static inline bool
constant_argument(List *args, int index, Datum *value)
{
	Const *constant = list_nth(args, index);

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	*value = vector_flatten(constant->constvalue, constant->constlen);
	return true;
}

static inline Bytes
varlena_bytes(Datum value)
{
	Pointer pointer = DatumGetPointer(value);

	return (Bytes){VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)};
}

/* Room for one row's result, if it is small. */
typedef union KernelSlot
{
	char bytes[32];
	NumericRoom numeric;
	Interval interval;
} KernelSlot;

/* Sets a row's result; returns false to doubt it. */
typedef bool (*RowKernel)(const KernelCall *call, int row, KernelSlot *slot);

static pg_attribute_always_inline bool
run_each_row(const KernelCall *shared, RowKernel compute, bool with_slots)
{
	/* A copy stays in registers, whatever is stored through its pointers. */
	const KernelCall call = *shared;
	KernelSlot *slots = with_slots ? palloc(call.selection.count * sizeof(KernelSlot)) : NULL;
	uint8 any = 0;

	for (int i = 0; i < call.selection.count; i++)
	{
		int row = call.selection.rows[i];
		uint8 doubt = !compute(&call, row, with_slots ? &slots[i] : NULL);

		call.doubtful[row] = doubt;
		any |= doubt;
	}
	return any;
}

/* Defines a sparse kernel by the body of its RowKernel, which follows. */
#define DEFINE_ROW_KERNEL(name, with_slots)                                                               \
	static pg_attribute_always_inline bool name##_row(const KernelCall *call, int row, KernelSlot *slot); \
	static bool name(const KernelCall *call)                                                              \
	{                                                                                                     \
		return run_each_row(call, name##_row, with_slots);                                                \
	}                                                                                                     \
	static pg_attribute_always_inline bool name##_row(const KernelCall *call, int row, KernelSlot *slot)

#define ROW_KERNEL(name) DEFINE_ROW_KERNEL(name, false)
#define SLOT_KERNEL(name) DEFINE_ROW_KERNEL(name, true)

/* Makes a varlena of "length" bytes a row's result, and returns where they go. */
static inline char *
varlena_result(const KernelCall *call, int row, KernelSlot *slot, Size length)
{
	char *result = VARHDRSZ + length <= sizeof(KernelSlot) ? slot->bytes : palloc(VARHDRSZ + length);

	SET_VARSIZE(result, VARHDRSZ + length);
	call->out[row] = PointerGetDatum(result);
	return result + VARHDRSZ;
}

static inline bool
decimal_result(const KernelCall *call, int row, KernelSlot *slot, Decimal value)
{
	call->out[row] = decimal_to_numeric(value, &slot->numeric);
	return true;
}

static inline bool
decimal_as_integer(const KernelCall *call, int row, Decimal value)
{
	int64 result;

	if (!decimal_to_integer(value, call->out_size, &result))
		return false;
	call->out[row] = Int64GetDatum(result);
	return true;
}

static inline bool
decimal_as_float8(const KernelCall *call, int row, Decimal value)
{
	float8 result;

	if (!decimal_to_float8(value, &result))
		return false;
	call->out[row] = Float8GetDatum(result);
	return true;
}

/* A datum's bits above its type's are arbitrary; this form of cast vectorizes. */
typedef struct IntegerWidth
{
	uint64 mask;
	uint64 sign;
} IntegerWidth;

static pg_attribute_always_inline IntegerWidth
integer_width(int size)
{
	uint64 sign = (uint64) 1 << (8 * size - 1);

	return (IntegerWidth){sign | (sign - 1), sign};
}

static pg_attribute_always_inline int64
integer_value(uint64 bits, IntegerWidth width)
{
	return (int64) (((bits & width.mask) ^ width.sign) - width.sign);
}

/* NULL if there is none for this call. */
extern const Kernel *kernel_find(Oid function, List *args, Oid collation);

/* The same, whatever the arguments. */
extern const Kernel *kernel_of_function(Oid function);

#endif
