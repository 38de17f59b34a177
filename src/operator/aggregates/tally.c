/*
 * Records, each with a count.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "operator/aggregates/subtracting.h"
#include "operator/aggregates/tally.h"

#define LONGEST_UNINDEXED 8

typedef struct TallyIndex
{
	Size mask;
	Size count;
	Tally *last;
	Tally *slots[FLEXIBLE_ARRAY_MEMBER];
} TallyIndex;

/* Returns the new last entry. */
static Tally *
append(Tally *last, Bytes record, int64 count, MemoryContext memory)
{
	if (last->record.data != NULL)
		last = last->next = MemoryContextAlloc(memory, sizeof(Tally));
	*last = (Tally){{memcpy(MemoryContextAlloc(memory, record.length), record.data, record.length), record.length}, count};
	return last;
}

/* The slot of the record's entry, or else the free one that it would take. */
static Tally **
slot_of(TallyIndex *index, Bytes record)
{
	Size at = hash_bytes((const unsigned char *) record.data, (int) record.length) & index->mask;

	while (index->slots[at] != NULL && !record_identical(index->slots[at]->record, record))
		at = (at + 1) & index->mask;
	return &index->slots[at];
}

static void
build_index(Tally *tally, Size count, MemoryContext memory)
{
	Size nslots = pg_nextpower2_size_t(3 * count);
	TallyIndex *index = MemoryContextAllocExtended(memory, offsetof(TallyIndex, slots) + nslots * sizeof(Tally *), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	index->mask = nslots - 1;
	index->count = count;
	for (Tally *entry = tally; entry != NULL; entry = entry->next)
		index->last = *slot_of(index, entry->record) = entry;
	if (tally->index != NULL)
		pfree(tally->index);
	tally->index = index;
}

static void
add_by_index(Tally *tally, Bytes record, int64 weight, MemoryContext memory)
{
	TallyIndex *index = tally->index;
	Tally **slot = slot_of(index, record);

	if (*slot != NULL)
	{
		(*slot)->count += weight;
		return;
	}
	index->last = *slot = append(index->last, record, weight, memory);
	if (++index->count > index->mask / 2)
		build_index(tally, index->count, memory);
}

void
tally_add_slowly(Tally *tally, Bytes record, int64 weight, MemoryContext memory)
{
	Tally *last = tally;
	Size count = 1;

	if (tally->index == NULL)
	{
		Tally *found = NULL;

		for (; last->next != NULL; count++)
		{
			last = last->next;
			if (record_identical(last->record, record))
				found = last;
		}
		if (count <= LONGEST_UNINDEXED)
		{
			if (found != NULL)
				found->count += weight;
			else
				(void) append(last, record, weight, memory);
			return;
		}
		build_index(tally, count, memory);
	}
	add_by_index(tally, record, weight, memory);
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
