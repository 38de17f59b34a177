/*
 * A stored page is its format, whether it is a leaf, and its number of items;
 * then each item's hash in 4 bytes, its two counts, its child unless it is in a
 * leaf, and its row's length and stored form.  Numbers are as in encoding.h.
 */
#include "postgres.h"

#include "common/int.h"

#include "operator/aggregates/encoding.h"
#include "operator/rank_page.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"

#define PAGE_FORMAT 1
#define ITEM_OVERHEAD 8
#define SPARE_ITEMS 4

void
report_damaged_ranking(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("the stored rows of a LIMIT or DISTINCT ON are damaged"), errhint_damage());
}

static RankPage *
page_with_room(bool is_leaf, int capacity)
{
	RankPage *page = palloc(sizeof(RankPage));

	*page = (RankPage){.is_leaf = is_leaf, .capacity = capacity, .items = palloc(capacity * sizeof(RankItem))};
	return page;
}

RankPage *
rank_page_create(bool is_leaf)
{
	RankPage *page = page_with_room(is_leaf, SPARE_ITEMS);

	page->is_dirty = true;
	return page;
}

void
rank_page_insert(RankPage *page, int at, const RankItem *item)
{
	if (page->nitems == page->capacity)
	{
		page->capacity *= 2;
		page->items = repalloc(page->items, page->capacity * sizeof(RankItem));
	}
	memmove(&page->items[at + 1], &page->items[at], (page->nitems - at) * sizeof(RankItem));
	page->items[at] = *item;
	page->nitems++;
	page->size += item->row.length + ITEM_OVERHEAD;
}

void
rank_page_delete(RankPage *page, int at)
{
	page->size -= page->items[at].row.length + ITEM_OVERHEAD;
	page->nitems--;
	memmove(&page->items[at], &page->items[at + 1], (page->nitems - at) * sizeof(RankItem));
}

void
rank_page_move(RankPage *from, int first, RankPage *to)
{
	for (int i = first; i < from->nitems; i++)
	{
		rank_page_insert(to, to->nitems, &from->items[i]);
		from->size -= from->items[i].row.length + ITEM_OVERHEAD;
	}
	from->nitems = first;
	from->is_dirty = to->is_dirty = true;
}

void
rank_page_sum(const RankPage *page, RankItem *sums)
{
	sums->count = sums->shown = 0;
	for (int i = 0; i < page->nitems; i++)
	{
		sums->count += page->items[i].count;
		sums->shown += page->items[i].shown;
	}
}

static void
write_row(RecordType *type, Bytes row, StringInfo out)
{
	if (!record_type_is_raw(type))
	{
		StringInfoData stored;

		initStringInfo(&stored);
		record_write_stored(type, row, &stored);
		put_unsigned(out, stored.len);
		appendBinaryStringInfo(out, stored.data, stored.len);
		pfree(stored.data);
		return;
	}
	put_unsigned(out, row.length);
	appendBinaryStringInfo(out, row.data, (int) row.length);
}

void
rank_page_write(const RankPage *page, RecordType *type, StringInfo out)
{
	put_unsigned(out, PAGE_FORMAT);
	put_unsigned(out, page->is_leaf);
	put_unsigned(out, page->nitems);
	for (int i = 0; i < page->nitems; i++)
	{
		const RankItem *item = &page->items[i];

		appendBinaryStringInfo(out, (const char *) &item->hash, sizeof(item->hash));
		put_unsigned(out, item->count);
		put_unsigned(out, item->shown);
		if (!page->is_leaf)
			put_unsigned(out, item->child_number);
		write_row(type, item->row, out);
	}
}

static RankItem
read_item(StringInfo in, bool is_leaf, RecordType *type)
{
	RankItem item = {0};

	memcpy(&item.hash, get_bytes(in, sizeof(item.hash)), sizeof(item.hash));
	item.count = get_count(in);
	item.shown = get_count(in);
	if (!is_leaf)
		item.child_number = get_count(in);

	int64 length = get_count(in);

	item.row = record_read_stored(type, (Bytes){get_bytes(in, length), (uint32) length});
	if (item.shown > item.count || (!is_leaf && item.child_number == PAGE_COUNTER) || !record_is_well_formed(type, item.row))
		report_damaged_ranking();
	return item;
}

RankPage *
rank_page_read(Bytes stored, RecordType *type)
{
	StringInfoData in = reader_of(stored.data, stored.length);

	stored_format_check("a page of ranked rows", get_count(&in), PAGE_FORMAT);

	bool is_leaf = get_count(&in) != 0;
	int64 nitems = get_count(&in);
	int64 total = 0;

	if (nitems > stored.length / sizeof(uint32) || (!is_leaf && nitems < 2))
		report_damaged_ranking();

	RankPage *page = page_with_room(is_leaf, (int) nitems + SPARE_ITEMS);

	for (int i = 0; i < nitems; i++)
	{
		RankItem item = read_item(&in, is_leaf, type);

		if (pg_add_s64_overflow(total, item.count, &total))
			report_damaged_ranking();
		rank_page_insert(page, i, &item);
	}
	if (in.cursor != in.len)
		report_damaged_ranking();
	return page;
}
