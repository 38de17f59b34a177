/*
 * What the writer and the reader of chunks must agree on.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "runtime/checksum.h"
#include "vector/chunk_format.h"

ChunkType
chunk_type_describe(const ChunkColumn *column)
{
	ChunkType type;
	bool byval;
	char align;

	get_typlenbyvalalign(column->type, &type.typlen, &byval, &align);
	type.alignment = att_align_nominal(1, align);
	type.stored = stored_type_create(column->type, column->typmod);
	type.tag = stored_type_tag(type.stored);

	if (!stored_type_is_raw(type.stored) || type.typlen < -1)
		type.form = CHUNK_FORM_WRAPPED;
	else if (byval)
		type.form = CHUNK_FORM_NUMBER;
	else
		type.form = type.typlen > 0 ? CHUNK_FORM_FIXED : CHUNK_FORM_VARLENA;

	type.packable = type.form == CHUNK_FORM_WRAPPED ||
					(type.form == CHUNK_FORM_VARLENA && get_typstorage(column->type) != TYPSTORAGE_PLAIN);
	return type;
}

pg_crc32c
chunk_checksum(const char *chunk, Size size)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	checksum = checksum_add(checksum, chunk + offsetof(ChunkHeader, version), size - offsetof(ChunkHeader, version));
	FIN_CRC32C(checksum);
	return checksum;
}
