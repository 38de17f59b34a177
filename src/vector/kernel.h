/*
 * Kernels: loops that stand in for strict built-in functions.
 *
 * A kernel raises no error.  It marks each row that it is not sure of (an
 * overflow, a zero divisor, an infinity) as doubtful, and the server's own
 * function then gives that row its result or its error.
 */
#ifndef STREAMING_KERNEL_H
#define STREAMING_KERNEL_H

#include "vector/expression_node.h"
#include "vector/simd.h"

typedef struct KernelCall
{
	const Datum *left;
	const Datum *right; /* the same as "left" for a function of one argument */
	Datum *out;
	bool *out_nulls; /* on entry, whether an argument is NULL; for KERNEL_SPARSE only */
	uint8 *doubtful; /* to be set for each row, if the kernel returns true */
	int count;
	Selection selection; /* without NULLs; for KERNEL_SPARSE only */
	int16 left_size;	 /* typlens */
	int16 right_size;
	int16 out_size;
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

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): entries leave out the last members. */
typedef struct Kernel
{
	Oid function;
	KernelFunction run;
	int flags;
	bool (*accepts)(List *args, Oid collation); /* NULL if it takes any call */
	const char *accepted;						/* the same in words, unless it is about the collation */
} Kernel;

/* Each list ends with an entry of zeroes. */
extern const Kernel integer_kernels[];
extern const Kernel float_kernels[];
extern const Kernel time_kernels[];
extern const Kernel text_kernels[];
extern const Kernel jsonb_kernels[];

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
