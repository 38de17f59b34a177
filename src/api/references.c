/*
 * Input of the types by which our tables refer to relations and types.
 *
 * A subscription's rows of those tables are discarded, so their names need not
 * mean anything here.
 */
#include "postgres.h"

#include "replication/logicalworker.h"
#include "utils/fmgrprotos.h"

#include "runtime/compat.h"

SQL_FUNCTION(streaming_relation_in);
SQL_FUNCTION(streaming_data_type_in);

Datum
streaming_relation_in(PG_FUNCTION_ARGS)
{
	return IsLogicalWorker() ? ObjectIdGetDatum(InvalidOid) : regclassin(fcinfo);
}

Datum
streaming_data_type_in(PG_FUNCTION_ARGS)
{
	return IsLogicalWorker() ? ObjectIdGetDatum(InvalidOid) : regtypein(fcinfo);
}
