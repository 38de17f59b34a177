/*
 * The function that a sink's index calls for a type with no hash function of its own.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/lsyscache.h"

#include "catalog/table.h"
#include "runtime/compat.h"
#include "sink/hash_bytes.h"
#include "vector/lasting_hash.h"

SQL_FUNCTION(streaming_hash_bytes);

/* A restore builds the index anew, so OIDs may count. */
int32
sink_hash_bytes(Datum value, Oid oid)
{
	return (int32) hash_with_oids(oid, value);
}

Node *
sink_hash_bytes_argument(Node *expression)
{
	const FuncExpr *call = (FuncExpr *) expression;

	if (!IsA(call, FuncExpr) || get_func_namespace(call->funcid) != catalog_schema() ||
		strcmp(get_func_name(call->funcid), HASH_BYTES_NAME) != 0)
		return NULL;
	return linitial(call->args);
}

Datum
streaming_hash_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32(sink_hash_bytes(PG_GETARG_DATUM(0), get_fn_expr_argtype(fcinfo->flinfo, 0)));
}
