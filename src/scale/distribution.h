/*
 * Choosing the columns by which the sources' rows are dealt to nodes.
 */
#ifndef STREAMING_DISTRIBUTION_H
#define STREAMING_DISTRIBUTION_H

#include "scale/split_select.h"

/* The column that a user names, exactly or as in SQL.  Raises an error if rows cannot be dealt by it. */
extern AttrNumber distribution_column_named(Oid relid, const char *name);

/*
 * Fills in the columns, and returns true, if some split the query at least as well as "worst".
 * The other arguments are those of split_select().
 */
extern bool distribution_choose(Distribution *distribution, const Query *prepared, OutputMode mode, SplitKind worst);

#endif
