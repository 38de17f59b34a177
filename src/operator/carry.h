/*
 * Carrying columns through a step that drops or repeats rows.  Only those that
 * a later step reads are copied.
 */
#ifndef STREAMING_CARRY_H
#define STREAMING_CARRY_H

#include "nodes/bitmapset.h"

#include "vector/vector.h"

typedef struct Carry
{
	Rows rows; /* the step's output; it fills in the columns that it adds */
	int ncarried;
	int *carried;
	Vector *rooms;
	MemoryContext memory;

	/* Made when first needed. */
	int64 *weights;
	struct CarriedDictionary **dictionaries;
} Carry;

/* "columns" holds input positions, from 0; NULL for none. */
extern void carry_init(Carry *carry, const Bitmapset *columns, int output_width);

/* For all of a row's columns. */
extern void carry_init_all(Carry *carry, int width);

extern Rows *carry_all(Carry *carry, const Rows *input);
extern Rows *carry_rows(Carry *carry, const Rows *input, const uint16 *rows, int count);

/* For rows that are listed in order, each at most once. */
static inline Rows *
carry_selected(Carry *carry, const Rows *input, const uint16 *rows, int count)
{
	return count == input->count ? carry_all(carry, input) : carry_rows(carry, input, rows, count);
}

#endif
