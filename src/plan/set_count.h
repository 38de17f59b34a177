/*
 * INTERSECT and EXCEPT in a maintained query, by counting each row on each side.
 */
#ifndef STREAMING_SET_COUNT_H
#define STREAMING_SET_COUNT_H

#include "plan/planner.h"

/* Ends a branch's select list with a column for each side, which is NULL for the other. */
extern void add_side_marks(Query *branch, bool is_left);

/* "select" has the operation's columns, and reads the union of its marked branches.  It becomes the operation's result. */
extern void cut_set_counts(Planner *planner, Query *select, const SetOperationStmt *operation);

#endif
