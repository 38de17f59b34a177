/*
 * Carrying a placeholder's columns up through a row-wise query.
 */
#ifndef STREAMING_ROW_WISE_H
#define STREAMING_ROW_WISE_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

/* The stream's FROM item at one level. */
extern RangeTblEntry *stream_entry(Query *query, int *index);

/* The entry that selects a column of the placeholder unchanged, added if there is none. */
extern TargetEntry *select_input_column(Query *query, TupleDesc columns, int column);

/*
 * Gives the placeholder a last column for its rows' numbers, and sorts the
 * output by it.  Returns the placeholder's new columns.
 */
extern TupleDesc sort_by_arrival(Query *query, TupleDesc columns);

/* Gives the placeholder a further bigint column, which the query selects last.  Returns the placeholder's new columns. */
extern TupleDesc select_added_column(Query *query, TupleDesc columns, const char *name);

#endif
