/*
 * The error of a scalar subquery that has several rows, once the subquery has become a join.
 */
#include "postgres.h"

#include "runtime/compat.h"

SQL_FUNCTION(streaming_require_single_row);

Datum
streaming_require_single_row(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_BOOL(0))
		ereport(ERROR,
				(errcode(ERRCODE_CARDINALITY_VIOLATION),
				 errmsg("more than one row returned by a subquery used as an expression"),
				 errhint("Remove the surplus rows, or have the subquery choose one with an aggregate or LIMIT 1.")));
	PG_RETURN_BOOL(true);
}
