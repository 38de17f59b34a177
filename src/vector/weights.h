/*
 * Weights: how many copies of a row a batch adds, or if negative, removes.
 */
#ifndef STREAMING_WEIGHTS_H
#define STREAMING_WEIGHTS_H

#include "common/int.h"

#include "runtime/compat.h"
#include "vector/vector.h"

pg_noreturn extern void report_weight_overflow(void);

/* For a row that is removed more often than it was added. */
pg_noreturn extern void report_negative_count(void);

static inline int64
row_weight(const Rows *rows, int row)
{
	return rows->weights != NULL ? rows->weights[row] : 1;
}

static inline int64
weight_sum(int64 a, int64 b)
{
	int64 sum;

	if (unlikely(pg_add_s64_overflow(a, b, &sum)))
		report_weight_overflow();
	return sum;
}

static inline int64
weight_product(int64 a, int64 b)
{
	int64 product;

	if (unlikely(pg_mul_s64_overflow(a, b, &product)))
		report_weight_overflow();
	return product;
}

extern bool rows_have_removal(const Rows *rows);

/* Takes rows whose last column is a bigint, and passes them on with that as their weights. */
extern RowConsumer *weights_from_last_column(RowConsumer *output);

#endif
