/*
 * A few records, each with a count.
 */
#include "postgres.h"

#include "operator/aggregates/subtracting.h"
#include "operator/aggregates/tally.h"

/* Returns the new last entry. */
static Tally *
append(Tally *last, Bytes record, int64 count, MemoryContext memory)
{
	if (last->record.data != NULL)
		last = last->next = MemoryContextAlloc(memory, sizeof(Tally));
	*last = (Tally){{memcpy(MemoryContextAlloc(memory, record.length), record.data, record.length), record.length}, count};
	return last;
}

void
tally_add_slowly(Tally *tally, Bytes record, int64 weight, MemoryContext memory)
{
	while (tally->next != NULL)
	{
		tally = tally->next;
		if (record_identical(tally->record, record))
		{
			tally->count += weight;
			return;
		}
	}
	(void) append(tally, record, weight, memory);
}

Bytes
tally_first(const Tally *tally)
{
	while (tally != NULL && tally->count == 0)
		tally = tally->next;
	return tally != NULL ? tally->record : (Bytes){0};
}

/* For each record that is present: its count, and its stored form after its length.  Then a 0. */
void
tally_write(const Tally *tally, RecordType *type, StringInfo out)
{
	for (; tally != NULL; tally = tally->next)
	{
		if (tally->count == 0)
			continue;

		Bytes form = tally->record;

		if (!record_type_is_raw(type))
		{
			StringInfoData converted;

			initStringInfo(&converted);
			record_write_stored(type, form, &converted);
			form = (Bytes){converted.data, converted.len};
		}
		put_remaining(out, tally->count);
		put_unsigned(out, form.length);
		appendBinaryStringInfo(out, form.data, (int) form.length);
	}
	put_unsigned(out, 0);
}

void
tally_read(Tally *tally, RecordType *type, StringInfo in, MemoryContext memory)
{
	int64 count;

	while ((count = get_count(in)) > 0)
	{
		int64 length = get_count(in);
		Bytes record = {get_bytes(in, length), (uint32) length};

		tally = append(tally, record_type_is_raw(type) ? record : record_read_stored(type, record), count, memory);
		if (!record_is_well_formed(type, tally->record))
			report_damaged_state();
	}
}

int64
tally_stored_total(StringInfo in)
{
	int64 total = 0;
	int64 count;

	while ((count = get_count(in)) > 0)
	{
		total = weight_sum(total, count);
		(void) get_bytes(in, get_count(in));
	}
	return total;
}
