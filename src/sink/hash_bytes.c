/*
 * Hashes a value's bytes, whatever its header and however it is toasted.  Arrays and
 * composite values are taken apart, since a dump does not keep their layout.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/table.h"
#include "runtime/compat.h"
#include "sink/hash_bytes.h"

#define MULTIPLIER 31

SQL_FUNCTION(streaming_hash_bytes);

static uint32
hash_image(Datum value, const TypeCacheEntry *type)
{
	Datum stored;

	if (type->typbyval)
	{
		store_att_byval(&stored, value, type->typlen);
		return hash_bytes((unsigned char *) &stored, type->typlen);
	}
	if (type->typlen != -1)
		return hash_bytes((unsigned char *) DatumGetPointer(value), (int) datumGetSize(value, false, type->typlen));

	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	return hash_bytes((unsigned char *) VARDATA_ANY(plain), (int) VARSIZE_ANY_EXHDR(plain));
}

/* NULLs are left out, so that a field may be added to the type. */
static uint32
hash_fields(HeapTupleHeader header)
{
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));
	uint32 hash = 0;

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!nulls[i] && !TupleDescAttr(desc, i)->attisdropped)
			hash = hash * MULTIPLIER + (uint32) sink_hash_bytes(values[i], TupleDescAttr(desc, i)->atttypid);
	}
	ReleaseTupleDesc(desc);
	return hash;
}

static uint32
hash_elements(ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	uint32 hash = 0;
	Datum value;
	bool is_null;

	while (array_iterate(iterator, &value, &is_null))
		hash = hash * MULTIPLIER + (is_null ? 1 : (uint32) sink_hash_bytes(value, ARR_ELEMTYPE(array)));
	array_free_iterator(iterator);
	return hash;
}

int32
sink_hash_bytes(Datum value, Oid oid)
{
	const TypeCacheEntry *type = lookup_type_cache(oid, TYPECACHE_DOMAIN_BASE_INFO);

	check_stack_depth();
	if (type->typtype == TYPTYPE_DOMAIN)
		return sink_hash_bytes(value, type->domainBaseType);
	if (type->typtype == TYPTYPE_COMPOSITE)
		return (int32) hash_fields(DatumGetHeapTupleHeader(value));
	if (IsTrueArrayType(type))
		return (int32) hash_elements(DatumGetArrayTypeP(value));
	return (int32) hash_image(value, type);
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
