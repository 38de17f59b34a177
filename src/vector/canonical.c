/*
 * Each function here returns the very datum that it was given, unless a restore would change it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "vector/canonical.h"

typedef Datum (*MakeCanonical)(Datum value, const TypeCacheEntry *type);

static Datum
canonical_float4(Datum value, const TypeCacheEntry *type)
{
	return isnan(DatumGetFloat4(value)) ? Float4GetDatum(get_float4_nan()) : value;
}

static Datum
canonical_float8(Datum value, const TypeCacheEntry *type)
{
	return isnan(DatumGetFloat8(value)) ? Float8GetDatum(get_float8_nan()) : value;
}

/* For a type that is a fixed number of float8s. */
static Datum
canonical_shape(Datum value, const TypeCacheEntry *type)
{
	Datum result = value;

	for (int i = 0; i < type->typlen / (int) sizeof(float8); i++)
	{
		if (!isnan(((const float8 *) DatumGetPointer(value))[i]))
			continue;
		if (result == value)
			result = datumCopy(value, false, type->typlen);
		((float8 *) DatumGetPointer(result))[i] = get_float8_nan();
	}
	return result;
}

static Datum
canonical_composite(Datum value, const TypeCacheEntry *type)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *fields = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));
	bool changed = false;

	heap_deform_tuple(&tuple, desc, fields, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		Datum before = fields[i];

		if (!nulls[i] && !TupleDescAttr(desc, i)->attisdropped)
			vector_make_canonical((Vector){&fields[i], NULL}, 1, TupleDescAttr(desc, i)->atttypid);
		changed |= fields[i] != before;
	}
	if (changed)
		value = heap_copy_tuple_as_datum(heap_form_tuple(desc, fields, nulls), desc);
	ReleaseTupleDesc(desc);
	pfree(fields);
	pfree(nulls);
	return value;
}

static const TypeCacheEntry *
base_type(Oid oid)
{
	const TypeCacheEntry *type = lookup_type_cache(oid, TYPECACHE_DOMAIN_BASE_INFO);

	return type->typtype == TYPTYPE_DOMAIN ? lookup_type_cache(type->domainBaseType, 0) : type;
}

static MakeCanonical method_for(const TypeCacheEntry *type);

static Datum
canonical_array(Datum value, const TypeCacheEntry *type)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	const TypeCacheEntry *element = base_type(ARR_ELEMTYPE(array));
	MakeCanonical method = method_for(element);
	bool changed = ARR_HASNULL(array) && !array_contains_nulls(array);
	Datum *items;
	bool *nulls;
	int count;

	if (method == NULL && !changed)
		return value;
	deconstruct_array(array, ARR_ELEMTYPE(array), element->typlen, element->typbyval, element->typalign, &items, &nulls, &count);
	for (int i = 0; method != NULL && i < count; i++)
	{
		Datum before = items[i];

		if (!nulls[i])
			items[i] = method(before, element);
		changed |= items[i] != before;
	}
	if (changed)
		value = PointerGetDatum(construct_md_array(items, nulls, ARR_NDIM(array), ARR_DIMS(array), ARR_LBOUND(array),
												   ARR_ELEMTYPE(array), element->typlen, element->typbyval, element->typalign));
	pfree(items);
	pfree(nulls);
	return value;
}

/* NULL if there is nothing to do. */
static MakeCanonical
method_for(const TypeCacheEntry *type)
{
	check_stack_depth();
	switch (type->type_id)
	{
		case FLOAT4OID:
			return canonical_float4;
		case FLOAT8OID:
			return canonical_float8;
		case POINTOID:
		case LSEGOID:
		case LINEOID:
		case BOXOID:
		case CIRCLEOID:
			return canonical_shape;
		default:
			if (type->typtype == TYPTYPE_COMPOSITE)
				return canonical_composite;
			return IsTrueArrayType(type) ? canonical_array : NULL;
	}
}

void
vector_make_canonical(Vector vector, int count, Oid type)
{
	const TypeCacheEntry *base = base_type(type);
	MakeCanonical method = method_for(base);

	for (int i = 0; method != NULL && i < count; i++)
	{
		if (!vector_is_null(&vector, i))
			vector.values[i] = method(vector.values[i], base);
	}
}
