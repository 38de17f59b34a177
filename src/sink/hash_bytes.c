/*
 * Hashes a value's bytes, whatever its header and however it is toasted.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "catalog/table.h"
#include "runtime/compat.h"
#include "sink/hash_bytes.h"

SQL_FUNCTION(streaming_hash_bytes);

typedef struct Layout
{
	int16 length;
	bool by_value;
} Layout;

int32
sink_hash_bytes(Datum value, int16 length, bool by_value)
{
	Datum stored;

	if (by_value)
	{
		store_att_byval(&stored, value, length);
		return (int32) hash_bytes((unsigned char *) &stored, length);
	}
	if (length != -1)
		return (int32) hash_bytes((unsigned char *) DatumGetPointer(value), (int) datumGetSize(value, false, length));

	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	return (int32) hash_bytes((unsigned char *) VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain));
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
	Layout *layout = fcinfo->flinfo->fn_extra;

	if (layout == NULL)
	{
		layout = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Layout));
		get_typlenbyval(get_fn_expr_argtype(fcinfo->flinfo, 0), &layout->length, &layout->by_value);
		fcinfo->flinfo->fn_extra = layout;
	}
	PG_RETURN_INT32(sink_hash_bytes(PG_GETARG_DATUM(0), layout->length, layout->by_value));
}
