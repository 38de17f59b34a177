/*
 * The slow paths of the stored form of aggregate states, and its errors.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/regproc.h"

#include "operator/aggregates/aggregate.h"
#include "operator/aggregates/encoding.h"
#include "runtime/damage.h"

#define RESET_HINT "Start the query over with streaming.alter_query(name, reset => true)."

void
report_damaged_state(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("stored aggregate state is damaged"),
			 errhint_damage()));
}

void
report_unexpected_tag(Oid function, uint64 tag)
{
	if (tag > STATE_TAG_INPUTS)
		report_damaged_state();
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot read the stored state of aggregate %s", format_procedure(function)),
			 errdetail("The aggregate's definition has changed since the state was written."),
			 errhint(RESET_HINT)));
}

void
report_other_major(Oid function, uint64 major)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot read the stored state of aggregate %s", format_procedure(function)),
			 errdetail("It was serialized by PostgreSQL %llu, and this server is PostgreSQL %d.",
					   (unsigned long long) major, PG_MAJORVERSION_NUM),
			 errhint(RESET_HINT)));
}

void
report_oversized_state(Oid function)
{
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("aggregate state of one group exceeds the limit of %d MB", AGGREGATE_MAX_GROUP_MB),
			 errdetail("The limit was reached in aggregate %s.", format_procedure(function)),
			 errhint("Group by a shorter window or by more keys, or use an aggregate whose state does not grow with its input.")));
}

uint128
get_long_unsigned(StringInfo in)
{
	uint128 value = 0;

	for (int i = 0; i < VARINT_MAX_BYTES; i++)
	{
		uint8 byte = *get_bytes(in, 1);

		value |= (uint128) (byte & 0x7F) << (7 * i);
		if (byte < 0x80)
			return value;
	}
	report_damaged_state();
}

void
put_varlena(StringInfo out, const struct varlena *value)
{
	put_unsigned(out, VARSIZE_ANY_EXHDR(value));
	appendBinaryStringInfo(out, VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

struct varlena *
get_varlena(StringInfo in)
{
	int64 length = get_count(in);
	const char *bytes = get_bytes(in, length);
	struct varlena *value = palloc(VARHDRSZ + length);

	SET_VARSIZE(value, VARHDRSZ + length);
	memcpy(VARDATA(value), bytes, length);
	return value;
}
