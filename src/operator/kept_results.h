/*
 * The results of kept aggregates for a vector of groups, while they are updated.
 */
#ifndef STREAMING_KEPT_RESULTS_H
#define STREAMING_KEPT_RESULTS_H

#include "nodes/pg_list.h"
#include "utils/datum.h"

#include "operator/operator.h"

typedef struct KeptResults
{
	const Vector *key_columns;
	Records keys;
	const bool *is_gone; /* no result may be computed for these, since that could fail */
	TupleDesc columns;
	Vector *vectors; /* they start as the results before the batch */
	MemoryContext memory;
} KeptResults;

/* Copies a row of "from", whose vector i is the result at places[i], to a group's results. */
static inline void
kept_results_set(KeptResults *results, int group, const List *places, const Vector *from, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(results->memory);

	for (int i = 0; i < list_length(places); i++)
	{
		int place = list_nth_int(places, i);
		Form_pg_attribute column = TupleDescAttr(results->columns, place);
		bool isnull = vector_is_null(&from[i], row);

		results->vectors[place].nulls[group] = isnull;
		results->vectors[place].values[group] = isnull ? (Datum) 0 : datumCopy(from[i].values[row], column->attbyval, column->attlen);
	}
	MemoryContextSwitchTo(caller);
}

#endif
