/*
 * Lists of byte strings, with an open-addressed hash index that is built when
 * first needed and is at most half full.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "operator/aggregates/input_list.h"

#define MIN_CAPACITY 32
#define MIN_SLOTS 8

static void
reserve(InputList *list, Size more, MemoryContext memory)
{
	Size needed = list->length + more;

	if (needed <= list->capacity)
		return;
	list->capacity = pg_nextpower2_32(Max(needed, MIN_CAPACITY));
	if (list->data == NULL)
		list->data = MemoryContextAllocHuge(memory, list->capacity);
	else
		list->data = repalloc_huge(list->data, list->capacity);
}

void
input_list_append(InputList *list, Bytes item, MemoryContext memory)
{
	StringInfoData out;

	/* With this much room, put_unsigned() never grows the buffer itself. */
	reserve(list, VARINT_MAX_BYTES + 1 + (Size) item.length, memory);
	out = (StringInfoData){.data = list->data + list->length, .maxlen = VARINT_MAX_BYTES + 1};
	put_unsigned(&out, item.length);
	memcpy(out.data + out.len, item.data, item.length);
	list->length += out.len + item.length;
	list->count++;
}

/* The slot that holds the item, or else the free one where it belongs. */
static uint32 *
find_slot(const InputList *list, Bytes item)
{
	uint32 mask = list->nslots - 1;
	StringInfoData reader = reader_of(list->data, list->length);

	for (uint32 i = hash_bytes((const unsigned char *) item.data, item.length) & mask;; i = (i + 1) & mask)
	{
		Bytes held;

		if (list->slots[i] == 0)
			return &list->slots[i];
		reader.cursor = list->slots[i] - 1;
		held = input_list_next(&reader);
		if (held.length == item.length && memcmp(held.data, item.data, item.length) == 0)
			return &list->slots[i];
	}
}

static void
build_index(InputList *list, MemoryContext memory)
{
	StringInfoData reader = reader_of(list->data, list->length);

	if (list->slots != NULL)
		pfree(list->slots);
	list->nslots = pg_nextpower2_32(Max(2 * (list->count + 1), MIN_SLOTS));
	list->slots = MemoryContextAllocExtended(memory, list->nslots * sizeof(uint32),
											 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (uint32 i = 0; i < list->count; i++)
	{
		uint32 offset = reader.cursor;

		CHECK_FOR_INTERRUPTS();
		*find_slot(list, input_list_next(&reader)) = offset + 1;
	}
}

void
input_list_add_distinct(InputList *list, Bytes item, MemoryContext memory)
{
	uint32 *slot;

	if (2 * (list->count + 1) > list->nslots)
		build_index(list, memory);
	slot = find_slot(list, item);
	if (*slot == 0)
	{
		*slot = list->length + 1;
		input_list_append(list, item, memory);
	}
}

void
input_list_write(const InputList *list, StringInfo out)
{
	put_unsigned(out, list->count);
	put_unsigned(out, list->length);
	if (list->length > 0)
		appendBinaryStringInfo(out, list->data, list->length);
}

void
input_list_read(InputList *list, StringInfo in, MemoryContext memory)
{
	int64 count = get_count(in);
	int64 length = get_count(in);
	const char *data = get_bytes(in, length);

	if (count > length)
		report_damaged_state();
	if (length == 0)
		return;
	reserve(list, length, memory);
	memcpy(list->data, data, length);
	list->length = (uint32) length;
	list->count = (uint32) count;
}
