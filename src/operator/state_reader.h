/*
 * Turning a store's entries back into columns, for people to read.
 */
#ifndef STREAMING_STATE_READER_H
#define STREAMING_STATE_READER_H

#include "operator/aggregate.h"

#define ALL_COLUMNS (-1)

typedef struct StateReader StateReader;

struct StateReader
{
	const char *store_name;
	StateSchema schema;
	TupleDesc key;	 /* the columns that it shows, which the caller may rename */
	TupleDesc value; /* likewise */
	Rows *rows;		 /* the key's columns, then the value's */

	/*
	 * Fills in the rows: all columns, or at least the one asked for.  This can run
	 * users' functions.  What the rows point to lasts until release().
	 */
	void (*read)(StateReader *self, const StateEntries *entries, int column);
	void (*release)(StateReader *self); /* may be NULL */
};

/* "columns" are the operator's output: keys, then results. */
extern StateReader *group_reader_create(const OperatorState *state, const AggregateSpec *spec, TupleDesc columns);

/* For a store of the keys seen.  The value names the aggregate that it serves, unless that is NULL. */
extern StateReader *key_reader_create(const OperatorState *state, int store, const char *aggregate);

extern StateReader *join_reader_create(const OperatorState *state, int side, JoinType type);
extern StateReader *weighted_join_reader_create(const OperatorState *state, int side);
extern StateReader *limit_reader_create(const OperatorState *state);

#endif
