/*
 * Choosing the columns by which the sources' rows are dealt to nodes.
 */
#ifndef STREAMING_DISTRIBUTION_H
#define STREAMING_DISTRIBUTION_H

#include "scale/split_select.h"

/* The column that a user names, exactly or as in SQL.  Raises an error if rows cannot be dealt by it. */
extern AttrNumber distribution_column_named(Oid relid, const char *name);

/*
 * Fills in the columns, and returns true, if some split the planned query at least as well as "worst".
 * Otherwise it leaves all columns possible.
 */
extern bool distribution_choose(Distribution *distribution, const QueryPlan *plan, const Query *prepared, SplitKind worst);

#endif
