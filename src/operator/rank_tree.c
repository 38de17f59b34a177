/*
 * A counted B-tree of rows.
 *
 * Pages are read as they are needed and changed in memory.  All are written back
 * and dropped when they take too much, which only happens between two descents.
 * A page is dirty if any under it is.  Rows that compare as equal share a leaf.
 * A page that is not a leaf has at least two children.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/rank_tree.h"
#include "runtime/damage.h"
#include "vector/weights.h"

/* A change rewrites a page at each level, so they are small. */
#define PAGE_MAX_SIZE 2048
#define PAGE_MIN_SIZE (PAGE_MAX_SIZE / 4)
#define MAX_HELD_BYTES ((Size) 512 * 1024)

struct RankTree
{
	RankOrder *order;
	OperatorState *state;
	RankListener listener;
	void *listener_arg;
	RecordType *key_type;
	RecordType *page_key_type;
	Rows *page_key;
	MemoryContext memory;
	MemoryContext caller;

	/* Of the open key. */
	Bytes key;
	bool had_pages;	   /* besides the root, and so a counter */
	int64 last_number; /* -1 until it is needed */
	RankItem top;	   /* its child is the root */
};

static StateStore *
page_store(const RankTree *tree)
{
	return tree->state->stores[RANK_PAGES];
}

static const Records *
page_key(RankTree *tree, int64 number)
{
	Vector *columns = tree->page_key->columns;

	records_unpack(tree->key_type, &tree->key, 1, columns);
	columns[tree->page_key->ncolumns - 1].values[0] = Int64GetDatum(number);
	columns[tree->page_key->ncolumns - 1].nulls[0] = false;
	return records_pack(tree->page_key_type, columns, 1);
}

static Bytes
get_entry(RankTree *tree, int64 number)
{
	Bytes value;

	MemoryContextSwitchTo(tree->caller);
	page_store(tree)->methods->get(page_store(tree), page_key(tree, number), &value);
	MemoryContextSwitchTo(tree->memory);
	return value;
}

/* NULL data removes it. */
static void
set_entry(RankTree *tree, int64 number, Bytes value)
{
	MemoryContext previous = MemoryContextSwitchTo(tree->caller);
	StateStore *store = page_store(tree);
	int64 expiry = STATE_NEVER_EXPIRES;

	if (value.data != NULL)
		store->methods->put(store, &(StateEntries){.keys = *page_key(tree, number), .values = &value, .expiries = &expiry});
	else
		store->methods->remove(store, page_key(tree, number), NULL);
	MemoryContextSwitchTo(previous);
}

static int64
new_page_number(RankTree *tree)
{
	if (tree->last_number < 0)
	{
		Bytes value = get_entry(tree, PAGE_COUNTER);

		if (value.data != NULL && value.length == sizeof(int64))
			tree->last_number = (int64) record_word(value, 0);
		if (tree->last_number <= 0 || tree->last_number > PG_INT64_MAX / 2)
			report_damaged_ranking();
	}
	return ++tree->last_number;
}

static RankPage *
child_of(RankTree *tree, RankItem *item)
{
	if (item->child != NULL)
		return item->child;

	Bytes stored = get_entry(tree, item->child_number);
	RankItem sums;

	if (stored.data == NULL)
		report_damaged_ranking();
	item->child = rank_page_read(stored, tree->order->type);
	rank_page_sum(item->child, &sums);
	if (sums.count != item->count || sums.shown != item->shown)
		report_damaged_ranking();
	return item->child;
}

/* Writes the dirty pages under this one, and leaves its own stored form in the buffer. */
static Bytes
write_pages(RankTree *tree, const RankPage *page, StringInfo buffer)
{
	check_stack_depth();
	for (int i = 0; !page->is_leaf && i < page->nitems; i++)
	{
		const RankItem *item = &page->items[i];

		if (item->child != NULL && item->child->is_dirty)
			set_entry(tree, item->child_number, write_pages(tree, item->child, buffer));
	}
	resetStringInfo(buffer);
	rank_page_write(page, tree->order->type, buffer);
	return (Bytes){buffer->data, buffer->len};
}

void
rank_tree_open(RankTree *tree, Bytes key, Bytes root)
{
	tree->key = key;
	MemoryContextReset(tree->memory);
	MemoryContextSwitchTo(tree->memory);
	tree->top.child = root.data != NULL ? rank_page_read(root, tree->order->type) : rank_page_create(true);
	rank_page_sum(tree->top.child, &tree->top);
	tree->had_pages = !tree->top.child->is_leaf;
	tree->last_number = tree->had_pages ? -1 : 0;
	MemoryContextSwitchTo(tree->caller);
}

static void
write_counter(RankTree *tree)
{
	bool has_pages = !tree->top.child->is_leaf;

	if (has_pages && tree->last_number > 0)
		set_entry(tree, PAGE_COUNTER, (Bytes){(const char *) &tree->last_number, sizeof(int64)});
	else if (!has_pages && tree->had_pages)
		set_entry(tree, PAGE_COUNTER, (Bytes){0});
}

Bytes
rank_tree_close(RankTree *tree)
{
	StringInfoData buffer;

	write_counter(tree);
	if (tree->top.child->nitems == 0)
		return (Bytes){0};
	MemoryContextSwitchTo(tree->memory);
	initStringInfo(&buffer);

	Bytes root = write_pages(tree, tree->top.child, &buffer);

	MemoryContextSwitchTo(tree->caller);
	return root;
}

static void
begin_descent(RankTree *tree)
{
	CHECK_FOR_INTERRUPTS();
	if (tree->memory->mem_allocated > MAX_HELD_BYTES)
	{
		Bytes root = rank_tree_close(tree);
		char *copy = root.data != NULL ? memcpy(palloc(root.length), root.data, root.length) : NULL;

		rank_tree_open(tree, tree->key, (Bytes){copy, root.length});
		if (copy != NULL)
			pfree(copy);
	}
	MemoryContextSwitchTo(tree->memory);
}

static void
change_shown(RankTree *tree, RankItem *item, int64 change)
{
	item->shown += change;
	MemoryContextSwitchTo(tree->caller);
	tree->listener(tree->listener_arg, item->row, change);
	MemoryContextSwitchTo(tree->memory);
}

typedef int (*Comparison)(RankOrder *order, RankItem *a, RankItem *b);

/*
 * How many items precede the probe, or with "or_equal" do not follow it.  The first
 * child always counts, since its row is no bound.  Sorted input mostly comes last.
 */
static int
count_preceding(RankTree *tree, RankPage *page, RankItem *probe, Comparison compare, bool or_equal)
{
	int low = page->is_leaf ? 0 : 1;
	int high = page->nitems;

	for (int middle = high - 1; low < high; middle = (low + high) / 2)
	{
		if (compare(tree->order, &page->items[middle], probe) < (or_equal ? 1 : 0))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Where a page that is too large can be cut, or 0. */
static int
split_point(RankTree *tree, RankPage *page)
{
	int middle = page->nitems / 2;

	if (page->size <= PAGE_MAX_SIZE)
		return 0;
	if (!page->is_leaf)
		return middle >= 2 ? middle : 0;
	if (middle == 0)
		return 0;

	int after = count_preceding(tree, page, &page->items[middle], rank_order_compare, true);
	int before = count_preceding(tree, page, &page->items[middle], rank_order_compare, false);

	return before > 0 || after == page->nitems ? before : after;
}

static void
split_child(RankTree *tree, RankPage *parent, int at)
{
	RankPage *left = parent->items[at].child;
	int first = split_point(tree, left);

	if (first == 0)
		return;

	RankItem right = rank_order_separator(tree->order, &left->items[first]);

	right.child = rank_page_create(left->is_leaf);
	right.child_number = new_page_number(tree);
	rank_page_move(left, first, right.child);
	rank_page_sum(left, &parent->items[at]);
	rank_page_sum(right.child, &right);
	rank_page_insert(parent, at + 1, &right);
}

/* Joins a child and the next.  The first item of a page that is not a leaf has the row that its parent has for it. */
static void
merge_children(RankTree *tree, RankPage *parent, int at)
{
	RankPage *left = child_of(tree, &parent->items[at]);
	RankPage *right = child_of(tree, &parent->items[at + 1]);

	if (left->is_leaf != right->is_leaf)
		report_damaged_ranking();
	rank_page_move(right, 0, left);
	rank_page_sum(left, &parent->items[at]);
	set_entry(tree, parent->items[at + 1].child_number, (Bytes){0});
	rank_page_delete(parent, at + 1);
}

static void
balance_child(RankTree *tree, RankPage *parent, int at, bool has_shrunk)
{
	const RankPage *child = parent->items[at].child;

	if ((has_shrunk && child->size < PAGE_MIN_SIZE) || (!child->is_leaf && child->nitems < 2))
	{
		at = Min(at, parent->nitems - 2);
		merge_children(tree, parent, at);
	}
	split_child(tree, parent, at);
}

static void
balance_root(RankTree *tree)
{
	RankPage *root = tree->top.child;

	if (!root->is_leaf && root->nitems == 1)
	{
		tree->top.child = child_of(tree, &root->items[0]);
		set_entry(tree, root->items[0].child_number, (Bytes){0});
	}
	else if (split_point(tree, root) != 0)
	{
		RankItem only = rank_order_separator(tree->order, &root->items[0]);

		only.child = root;
		only.child_number = new_page_number(tree);
		root->is_dirty = true;
		tree->top.child = rank_page_create(false);
		rank_page_insert(tree->top.child, 0, &only);
		split_child(tree, tree->top.child, 0);
	}
}

/* The position of the row in its leaf, where it is put, with no copies, if it is new. */
static int
find_or_insert(RankTree *tree, RankPage *leaf, RankItem *row)
{
	int at = count_preceding(tree, leaf, row, rank_order_compare, false);

	for (; at < leaf->nitems && rank_order_compare(tree->order, &leaf->items[at], row) == 0; at++)
	{
		if (record_identical(leaf->items[at].row, row->row))
			return at;
	}
	rank_page_insert(leaf, at, row);
	return at;
}

/* Returns the change of the rows shown. */
static int64
add_to_leaf(RankTree *tree, RankPage *leaf, RankItem *row, int64 weight)
{
	int at = find_or_insert(tree, leaf, row);
	RankItem *item = &leaf->items[at];

	item->count += weight;
	if (item->count < 0)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("a row that was removed is not among the stored rows of a LIMIT or DISTINCT ON"),
				 errdetail("The order of its values may have changed, as with a new version of a collation."),
				 errhint_damage()));

	int64 change = Min(item->count - item->shown, 0);

	if (change != 0)
		change_shown(tree, item, change);
	if (item->count == 0)
		rank_page_delete(leaf, at);
	return change;
}

static void
add_under(RankTree *tree, RankItem *item, RankItem *row, int64 weight)
{
	RankPage *page = child_of(tree, item);

	check_stack_depth();
	page->is_dirty = true;
	item->count += weight;
	if (page->is_leaf)
	{
		item->shown += add_to_leaf(tree, page, row, weight);
		return;
	}

	int at = count_preceding(tree, page, row, rank_order_compare, true) - 1;

	item->shown -= page->items[at].shown;
	add_under(tree, &page->items[at], row, weight);
	item->shown += page->items[at].shown;
	balance_child(tree, page, at, weight < 0);
}

void
rank_tree_add(RankTree *tree, Bytes row, uint32 hash, int64 weight)
{
	/* No other sum exceeds this one. */
	(void) weight_sum(tree->top.count, weight);
	begin_descent(tree);
	add_under(tree, &tree->top, &(RankItem){.row = bytes_copy_into(tree->memory, row), .hash = hash}, weight);
	balance_root(tree);
	MemoryContextSwitchTo(tree->caller);
}

RankPoint
rank_tree_total(const RankTree *tree)
{
	return (RankPoint){tree->top.count, tree->top.shown};
}

static RankItem *
row_at(RankTree *tree, int64 place)
{
	RankPage *page = tree->top.child;

	for (;;)
	{
		RankItem *item = page->items;

		CHECK_FOR_INTERRUPTS();
		for (; place >= item->count; item++)
			place -= item->count;
		if (page->is_leaf)
			return item;
		page = child_of(tree, item);
	}
}

static RankPoint
edge_of_ties(RankTree *tree, RankItem *row, bool is_after)
{
	RankPoint point = {0};
	RankPage *page = tree->top.child;

	for (;;)
	{
		int passed = count_preceding(tree, page, row, rank_order_compare_sorts, is_after) - !page->is_leaf;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < passed; i++)
		{
			point.count += page->items[i].count;
			point.shown += page->items[i].shown;
		}
		if (page->is_leaf)
			return point;
		page = child_of(tree, &page->items[passed]);
	}
}

void
rank_tree_find_ties(RankTree *tree, int64 place, RankPoint *before, RankPoint *after)
{
	Assert(place >= 0 && place < tree->top.count);
	begin_descent(tree);

	RankItem *row = row_at(tree, place);

	*before = edge_of_ties(tree, row, false);
	*after = edge_of_ties(tree, row, true);
	if (before->count > place || after->count <= place)
		report_damaged_ranking();
	MemoryContextSwitchTo(tree->caller);
}

/*
 * Shows up to "change" hidden copies, or if it is negative hides shown ones, after
 * passing over "skip" of them.  It stops at the end of a leaf, and returns what it did.
 */
static int64
flip_under(RankTree *tree, RankItem *parent, int64 skip, int64 change)
{
	RankPage *page = child_of(tree, parent);
	int64 done = 0;

	check_stack_depth();
	for (int i = 0; i < page->nitems && done != change; i++)
	{
		RankItem *item = &page->items[i];
		int64 available = (change > 0 ? item->count - item->shown : item->shown) - skip;

		if (available <= 0)
		{
			skip = -available;
			continue;
		}
		if (!page->is_leaf)
		{
			done = flip_under(tree, item, skip, change);
			break;
		}

		int64 step = change > 0 ? Min(available, change - done) : Max(-available, change - done);

		change_shown(tree, item, step);
		done += step;
		skip = 0;
	}
	page->is_dirty = true;
	parent->shown += done;
	return done;
}

void
rank_tree_show(RankTree *tree, RankPoint from, RankPoint to, int64 wanted)
{
	int64 change = wanted - (to.shown - from.shown);
	int64 skip = change > 0 ? from.count - from.shown : from.shown + wanted;

	while (change != 0)
	{
		begin_descent(tree);

		int64 done = flip_under(tree, &tree->top, skip, change);

		if (done == 0)
			report_damaged_ranking();
		change -= done;
		MemoryContextSwitchTo(tree->caller);
	}
}

void
rank_tree_begin(RankTree *tree)
{
	tree->caller = CurrentMemoryContext;
}

void
rank_tree_end(RankTree *tree)
{
	MemoryContextReset(tree->memory);
}

RankTree *
rank_tree_create(RankOrder *order, OperatorState *state, MemoryContext memory, RankListener listener, void *arg)
{
	RankTree *tree = palloc(sizeof(RankTree));

	*tree = (RankTree){
		.order = order,
		.state = state,
		.listener = listener,
		.listener_arg = arg,
		.key_type = record_type_create(state->schemas[RANK_ROOTS].key, false),
		.page_key_type = record_type_create(state->schemas[RANK_PAGES].key, true),
		.page_key = rows_create(state->schemas[RANK_PAGES].key->natts),
		.memory = memory,
	};
	return tree;
}
