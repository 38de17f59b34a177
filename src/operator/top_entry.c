/*
 * An entry is its format and its link; then each item's number of ties, its chunk
 * if it has any, and its row's length and stored form.  Numbers are as in
 * encoding.h.  A row starts and ends at an 8-byte boundary, so it is read in place.
 */
#include "postgres.h"

#include "operator/aggregates/encoding.h"
#include "operator/rank_page.h"
#include "operator/top_entry.h"
#include "runtime/stored_format.h"

#define ENTRY_FORMAT 1

static inline void
pad(StringInfo out)
{
	static const char zeroes[8];

	if (out->len % 8 != 0)
		appendBinaryStringInfoNT(out, zeroes, 8 - out->len % 8);
}

static inline void
skip_padding(StringInfo in)
{
	(void) get_bytes(in, -in->cursor & 7);
}

void
top_entry_begin(StringInfo out, int64 link)
{
	put_unsigned(out, ENTRY_FORMAT);
	put_unsigned(out, link);
}

void
top_entry_add(StringInfo out, const TopItem *item)
{
	put_unsigned(out, item->ties);
	if (item->ties > 0)
		put_unsigned(out, item->chunk);
	put_unsigned(out, item->stored.length);
	pad(out);
	appendBinaryStringInfoNT(out, item->stored.data, (int) item->stored.length);
	pad(out);
}

int64
top_entry_open(Bytes entry, StringInfo in)
{
	*in = reader_of(entry.data, entry.data != NULL ? entry.length : 0);
	if (entry.data == NULL)
		return -1;
	stored_format_check("the first rows of a key", get_count(in), ENTRY_FORMAT);
	return get_count(in);
}

bool
top_entry_next(StringInfo in, TopItem *item)
{
	if (in->cursor == in->len)
		return false;
	item->ties = get_count(in);
	item->chunk = item->ties > 0 ? get_count(in) : NO_CHUNK;

	int64 length = get_count(in);

	if (item->ties > PG_INT64_MAX / 4)
		report_damaged_ranking();
	skip_padding(in);
	item->stored = (Bytes){get_bytes(in, length), (uint32) length};
	skip_padding(in);
	return true;
}

Bytes
top_row_of(RecordType *type, Bytes stored, MemoryContext memory)
{
	Bytes row = stored;

	if (!record_type_is_raw(type))
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		row = record_read_stored(type, stored);
		MemoryContextSwitchTo(caller);
	}
	if (!record_is_well_formed(type, row))
		report_damaged_ranking();
	return row;
}

Bytes
top_stored_form(RecordType *type, Bytes row, MemoryContext memory)
{
	if (record_type_is_raw(type))
		return row;

	MemoryContext caller = MemoryContextSwitchTo(memory);
	StringInfoData stored;

	initStringInfo(&stored);
	record_write_stored(type, row, &stored);
	MemoryContextSwitchTo(caller);
	return (Bytes){stored.data, stored.len};
}
