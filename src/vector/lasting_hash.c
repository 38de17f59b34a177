/*
 * Composites and arrays are hashed by their parts, since a dump does not keep their
 * layout.  An enum's label and a regclass's name can change, so without their OIDs
 * those add nothing, and nor does a range that is not built in.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "vector/lasting_hash.h"
#include "vector/stored.h"

static uint64 hash_value(Oid type, Datum value, bool with_oids);

/* A NULL field adds nothing, so an attribute can be added to the type. */
static uint64
hash_composite(HeapTupleHeader header, bool with_oids)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));
	uint64 hash = 0;

	heap_deform_tuple(&tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
	{
		if (!nulls[i] && !TupleDescAttr(desc, i)->attisdropped)
			hash = hash_combine64(hash, hash_value(TupleDescAttr(desc, i)->atttypid, values[i], with_oids));
	}
	return hash;
}

static uint64
hash_elements(ArrayType *array, bool with_oids)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	uint64 hash = 0;
	Datum element;
	bool is_null;

	while (array_iterate(iterator, &element, &is_null))
		hash = hash_combine64(hash, is_null ? 0 : hash_value(ARR_ELEMTYPE(array), element, with_oids));
	return hash;
}

static uint64
hash_image(const TypeCacheEntry *type, Datum value)
{
	if (type->typbyval)
	{
		uint64 bits = (uint64) value & (PG_UINT64_MAX >> (64 - 8 * type->typlen));

		return hash_bytes_extended((const unsigned char *) &bits, sizeof(bits), 0);
	}
	if (type->typlen != -1)
		return hash_bytes_extended((const unsigned char *) DatumGetPointer(value), (int) datumGetSize(value, false, type->typlen), 0);

	const struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);

	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(flat), (int) VARSIZE_ANY_EXHDR(flat), 0);
}

static uint64
hash_value(Oid type, Datum value, bool with_oids)
{
	const TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), 0);

	check_stack_depth();
	if (entry->typtype == TYPTYPE_COMPOSITE || entry->type_id == RECORDOID)
		return hash_composite(DatumGetHeapTupleHeader(value), with_oids);
	if (OidIsValid(get_element_type(entry->type_id)))
		return hash_elements(DatumGetArrayTypeP(value), with_oids);
	return with_oids || stored_type_is_raw(stored_type_create(entry->type_id, -1)) ? hash_image(entry, value) : 0;
}

uint64
lasting_hash(Oid type, Datum value)
{
	return hash_value(type, value, false);
}

uint64
hash_with_oids(Oid type, Datum value)
{
	return hash_value(type, value, true);
}
