/*
 * One aggregate of a set, and the table of functions that each tier fills in.
 *
 * An aggregate's state lies at "offset" in each group's live block, and zeroes
 * are a state that has seen no row.
 */
#ifndef STREAMING_AGGREGATES_AGGREGATE_H
#define STREAMING_AGGREGATES_AGGREGATE_H

#include "nodes/execnodes.h"

#include "vector/record.h"

/* The most that one group's stored state may take. */
#define AGGREGATE_MAX_GROUP_MB 256
#define AGGREGATE_MAX_GROUP_BYTES ((Size) AGGREGATE_MAX_GROUP_MB * 1024 * 1024)

/* Shared by a set's aggregates.  Support functions expect ExprContexts. */
typedef struct AggregateMemory
{
	EState *executor;
	ExprContext *batch;	 /* what live states point to */
	ExprContext *replay; /* one group, while it is computed from its inputs */
	ExprContext *call;	 /* one call of a support function */
} AggregateMemory;

typedef struct Aggregate Aggregate;

/* All but "finalize" run in the call memory, which they may reset. */
typedef struct AggregateMethods
{
	const char *tier;
	Size state_size;

	/* Optional.  Sees the direct arguments of all rows, even those filtered out. */
	void (*note_direct)(Aggregate *self, char **live, const Vector *direct, int count);

	/* Adds rows that passed the filter and, with "skips_nulls", hold no NULL. */
	void (*accumulate)(Aggregate *self, char **live, const Vector *arguments, int count);

	/* In place of "accumulate" and "merge", for a state that subtracts.  "weights" may be NULL. */
	void (*weigh)(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count);

	void (*merge)(Aggregate *self, char **into, char **from, int count);

	/* Append a state's stored form, and read it into a state of zeroes. */
	void (*write)(Aggregate *self, void *state, StringInfo out);
	void (*read)(Aggregate *self, void *state, StringInfo in);

	/* Puts the results in the current context. */
	void (*finalize)(Aggregate *self, char **live, int count, Vector *result);
} AggregateMethods;

/* A tier may embed this at the start of a larger struct. */
struct Aggregate
{
	const AggregateMethods *methods;
	bool skips_nulls;
	bool can_merge;
	bool suits_panes;
	bool replay_can_fail;

	/* Filled in by the set. */
	Oid function;
	Size offset;
	AggregateMemory *memory;
};

static inline void *
aggregate_state(const Aggregate *aggregate, char *live)
{
	return live + aggregate->offset;
}

static inline MemoryContext
aggregate_batch_memory(const Aggregate *aggregate)
{
	return aggregate->memory->batch->ecxt_per_tuple_memory;
}

/* A boolean has a width of 1. */
static pg_attribute_always_inline int64
integer_of(Datum value, int width)
{
	switch (width)
	{
		case 1:
			return DatumGetBool(value);
		case 2:
			return DatumGetInt16(value);
		case 4:
			return DatumGetInt32(value);
		default:
			return DatumGetInt64(value);
	}
}

struct SupportFunctions;

/* The tiers, best first.  Each but the last gives NULL for an aggregate that it cannot keep. */
extern Aggregate *integer_aggregate_create(Oid function);
extern Aggregate *float_aggregate_create(Oid function);
extern Aggregate *numeric_aggregate_create(Oid function);
extern Aggregate *transition_aggregate_create(struct SupportFunctions *support);
extern Aggregate *inputs_aggregate_create(struct SupportFunctions *support);

/* Methods for a state that is one count, with or without weights. */
extern void count_read(Aggregate *self, void *state, StringInfo in);
extern void count_finalize(Aggregate *self, char **live, int count, Vector *result);

#define NATIVE_TIER "native state"
#define SUBTRACTING_TIER "subtracting state"

static inline void
native_aggregate_init(Aggregate *aggregate, const AggregateMethods *methods)
{
	aggregate->methods = methods;
	aggregate->skips_nulls = true;
	aggregate->can_merge = true;
	aggregate->suits_panes = true;
}

#endif
