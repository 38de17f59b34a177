/*
 * The stored state of a set of aggregates: a byte that names its format, and
 * then each aggregate's own stored form, in order.  A group that lacks some has
 * its bits before them, and no form for those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/aggregates/encoding.h"
#include "operator/aggregates/set.h"
#include "runtime/stored_format.h"

/* Stored states share a buffer until it is this long, so none nears the limit of an allocation. */
#define STORE_BUFFER_BYTES (1024 * 1024)

static void
check_format(const AggregateSet *set, uint8 format)
{
	if (likely(format == set->format))
		return;

	int without_bits = format & ~FORMAT_PARTIAL;

	if (without_bits == FORMAT_NATIVE || without_bits == FORMAT_GENERAL)
		report_damaged_state();
	report_unknown_format("the state of a group", format, set->format);
}

/* Reads any group.  If "forms" is not NULL, it gets each aggregate's bytes, with NULL data for one that is absent. */
static pg_noinline void
read_any_group(AggregateSet *set, char *live, Bytes stored, Bytes *forms)
{
	StringInfoData in = reader_of(stored.data, stored.length);
	uint8 format = *get_bytes(&in, 1);
	bool is_partial = set->absence_bytes > 0 && format == (set->format | FORMAT_PARTIAL);

	if (is_partial)
		memcpy(live, get_bytes(&in, set->absence_bytes), set->absence_bytes);
	else
		check_format(set, format);
	for (int i = 0; i < set->nmembers; i++)
	{
		Aggregate *aggregate = set->members[i].aggregate;
		bool absent = is_partial && is_absent(live, i);
		int start = in.cursor;

		if (!absent)
			aggregate->methods->read(aggregate, aggregate_state(aggregate, live), &in);
		if (forms != NULL)
			forms[i] = (Bytes){absent ? NULL : in.data + start, in.cursor - start};
	}
	if (in.cursor != in.len)
		report_damaged_state();
}

void
aggregate_set_load(AggregateSet *set, char **live, const Bytes *stored, int count)
{
	MemoryContext caller = aggregate_set_enter(set);
	StringInfoData in = {0};

	for (int i = 0; i < count; i++)
	{
		if (stored[i].data == NULL)
			continue;
		if (unlikely(set->absence_bytes > 0))
		{
			read_any_group(set, live[i], stored[i], NULL);
			continue;
		}

		/* A copy of a whole new reader would stall on the stores that made it. */
		in.data = unconstify(char *, stored[i].data);
		in.len = (int) stored[i].length;
		in.cursor = 0;
		check_format(set, *get_bytes(&in, 1));
		for (int j = 0; j < set->nmembers; j++)
		{
			Aggregate *aggregate = set->members[j].aggregate;

			aggregate->methods->read(aggregate, aggregate_state(aggregate, live[i]), &in);
		}
		if (in.cursor != in.len)
			report_damaged_state();
	}
	MemoryContextSwitchTo(caller);
}

/* Returns whether the bits show an absent aggregate. */
static bool
write_head(uint8 format, const char *bits, Size length, StringInfo out)
{
	bool is_partial = false;

	for (Size i = 0; i < length; i++)
		is_partial |= bits[i] != 0;
	put_unsigned(out, is_partial ? format | FORMAT_PARTIAL : format);
	if (is_partial)
		appendBinaryStringInfo(out, bits, (int) length);
	return is_partial;
}

/* Returns the length of what it appended. */
static inline uint32
write_group(AggregateSet *set, char *live, StringInfo out)
{
	int start = out->len;
	bool is_partial = false;

	if (unlikely(set->absence_bytes > 0))
		is_partial = write_head(set->format, live, set->absence_bytes, out);
	else
		put_unsigned(out, set->format);
	for (int i = 0; i < set->nmembers; i++)
	{
		Aggregate *aggregate = set->members[i].aggregate;

		if (unlikely(is_partial) && is_absent(live, i))
			continue;
		aggregate->methods->write(aggregate, aggregate_state(aggregate, live), out);
		if (unlikely((Size) (out->len - start) > AGGREGATE_MAX_GROUP_BYTES))
			report_oversized_state(aggregate->function);
	}
	return out->len - start;
}

void
aggregate_set_store(AggregateSet *set, char **live, int count, Bytes *stored)
{
	MemoryContext caller = aggregate_set_enter(set);

	MemoryContextReset(set->stored_memory);
	for (int first = 0, end = 0; first < count; first = end)
	{
		StringInfoData buffer;
		const char *next;

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(set->stored_memory);
		initStringInfo(&buffer);
		MemoryContextSwitchTo(set->memory.call->ecxt_per_tuple_memory);
		for (; end < count && buffer.len < STORE_BUFFER_BYTES; end++)
			stored[end].length = write_group(set, live[end], &buffer);

		/* Only now has the buffer stopped moving. */
		next = buffer.data;
		for (int i = first; i < end; i++)
		{
			stored[i].data = next;
			next += stored[i].length;
		}
	}
	MemoryContextSwitchTo(caller);
}

static Bytes
assemble_group(uint8 format, const Bytes *forms, const int *places, int nplaces)
{
	uint8 *bits = palloc0(BITMAPLEN(nplaces));
	StringInfoData out;

	for (int i = 0; i < nplaces; i++)
		bits[i / BITS_PER_BYTE] |= (places[i] < 0 || forms[places[i]].data == NULL) << (i % BITS_PER_BYTE);
	initStringInfo(&out);
	(void) write_head(format, (const char *) bits, BITMAPLEN(nplaces), &out);
	for (int i = 0; i < nplaces; i++)
	{
		if (!is_absent((const char *) bits, i))
			appendBinaryStringInfo(&out, forms[places[i]].data, (int) forms[places[i]].length);
	}
	return (Bytes){out.data, out.len};
}

/* Only reading an aggregate's form tells where it ends. */
Bytes *
aggregate_set_rearrange(AggregateSet *set, const Bytes *stored, int count, const int *places, int nplaces)
{
	Bytes *result = palloc(count * sizeof(Bytes));
	Bytes *forms = palloc(set->nmembers * sizeof(Bytes));
	char *live = palloc(set->live_size);

	for (int i = 0; i < count; i++)
	{
		MemoryContext caller = aggregate_set_enter(set);

		memset(live, 0, set->live_size);
		read_any_group(set, live, stored[i], forms);
		MemoryContextSwitchTo(caller);
		result[i] = assemble_group(set->format, forms, places, nplaces);
	}
	aggregate_set_reset(set);
	return result;
}
