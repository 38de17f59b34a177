/*
 * An equality join to a static table, through a hash table made for one batch.
 */
#ifndef STREAMING_LOOKUP_H
#define STREAMING_LOOKUP_H

#include "nodes/parsenodes.h"

#include "operator/steps.h"
#include "vector/meter.h"

typedef struct LookupSpec
{
	Query *table;	   /* selects the keys, then the columns that the step adds */
	TupleDesc columns; /* what it selects */
	TupleDesc key;
	List *probes; /* a VectorExpr over the stream for each key */
	bool outer;	  /* does a row with no match go on, with NULLs? */
	Meter *meter;
} LookupSpec;

typedef struct Lookup Lookup;

extern Lookup *lookup_create(const LookupSpec *spec, const StepLayout *layout);
extern RowConsumer *lookup_input(Lookup *lookup);

/*
 * Reads the table, before the batch's first row.  Returns false if it is too
 * large for memory, or for a batch of so few rows.
 */
extern bool lookup_load(Lookup *lookup, int64 batch_rows);
extern void lookup_unload(Lookup *lookup);

#endif
