/*
 * Finds rows in a table's own btree.
 *
 * Keys come in the index's order.  While they lie close together, one scan
 * walks along the leaves and is merged with them, which spares a descent for
 * each.  A walk fixes all columns but the last, and starts at a value of that
 * one.  It reads whole leaves, so after a walk that did not pay, ever more keys
 * are probed singly before the next.
 *
 * Keys past the index's last entry, as those of a new window are, need no probe.
 *
 * An old snapshot keeps an entry for each version of a row.  They are in the
 * order of the heap, so a probe of a unique index starts with the last.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/itup.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_index.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "runtime/compat.h"
#include "sink/finder.h"

/* Stepping over this many entries costs about as much as a descent. */
#define WALK_MAX_SKIPS 48

/* A walk pays if it serves this many keys. */
#define WALK_MIN_KEYS 8

/* With fewer keys, a look at the index's end could cost as much as it saves. */
#define END_CHECK_MIN_KEYS 32

/* Rows of neighbouring keys that came in different batches lie on different pages. */
#define KEPT_PAGES 8

/* A page that has given so many rows will give more, which lie all over it. */
#define PREFETCH_AFTER_ROWS 3

typedef struct KeptPage
{
	BlockNumber block;
	int nrows;
	IndexFetchTableData *fetch; /* keeps it pinned */
} KeptPage;

typedef struct IndexFinder
{
	SinkFinder base;
	const SinkTarget *target;
	const SinkKeyIndex *index;
	int nkeys;
	ScanKeyData equal[INDEX_MAX_KEYS];
	ScanKeyData at_least; /* for the last column */
	bool can_walk;
	bool has_same_order; /* as the keys, in all their columns */
	bool is_unique;		 /* on just the columns that are probed */
	bool nulls_distinct; /* so that it allows many rows with a NULL */
	SinkRow *row;

	/* During a find. */
	Relation table;
	Relation index_relation;
	Snapshot snapshot;
	TupleTableSlot *slot;
	bool wants_more; /* for the group that is being probed */
	IndexScanDesc probe_scan;
	IndexScanDesc walk_scan;
	KeptPage pages[KEPT_PAGES]; /* the last used first */
} IndexFinder;

static void
start_scan(IndexFinder *finder, IndexScanDesc *scan, const SinkRow *probe, bool walks)
{
	const SinkKeyIndex *index = finder->index;
	ScanKeyData keys[INDEX_MAX_KEYS];

	if (*scan == NULL)
	{
		*scan = index_beginscan(finder->table, finder->index_relation, finder->snapshot, NULL, finder->nkeys, 0);
		(*scan)->xs_want_itup = walks;
	}

	for (int i = 0; i < finder->nkeys; i++)
	{
		keys[i] = walks && i == finder->nkeys - 1 ? finder->at_least : finder->equal[i];
		/* What the function caches is lost with this copy of the key. */
		keys[i].sk_func.fn_mcxt = CurrentMemoryContext;
		if (index->is_hashed)
			keys[i].sk_argument = Int32GetDatum(probe->hash);
		else if (sink_row_nulls(probe, finder->target->desc)[index->columns[i]])
			keys[i].sk_flags = SK_ISNULL | SK_SEARCHNULL;
		else
			keys[i].sk_argument = probe->values[index->columns[i]];
	}
	index_rescan(*scan, keys, finder->nkeys, NULL, 0);
}

static KeptPage *
keep_page(IndexFinder *finder, BlockNumber block)
{
	KeptPage *pages = finder->pages;
	KeptPage page = pages[0];

	for (int i = 1; i < KEPT_PAGES && page.block != block; i++)
	{
		KeptPage next = pages[i];

		pages[i] = page;
		page = next;
	}
	if (page.fetch == NULL)
		page.fetch = table_index_fetch_begin(finder->table);
	pages[0] = (KeptPage){block, page.block == block ? page.nrows : 0, page.fetch};
	return pages;
}

/* GCC drops the call of a function that only prefetches. */
static pg_attribute_always_inline void
prefetch_page_of(const TupleTableSlot *slot)
{
	if (!TTS_IS_BUFFERTUPLE(slot) || !BufferIsValid(((const BufferHeapTupleTableSlot *) slot)->buffer))
		return;

	const char *page = BufferGetBlock(((const BufferHeapTupleTableSlot *) slot)->buffer);

	for (int offset = 0; offset < BLCKSZ; offset += 64)
		__builtin_prefetch(page + offset, 1);
}

/* Adds the row of the scan's current entry; returns false if no version of it is visible. */
static bool
fetch_row(IndexFinder *finder, IndexScanDesc scan, SinkRun *run, SinkGroup *group)
{
	const SinkTarget *target = finder->target;
	TupleTableSlot *slot = finder->slot;
	KeptPage *page = keep_page(finder, ItemPointerGetBlockNumber(&scan->xs_heaptid));
	bool call_again = false;

	CHECK_FOR_INTERRUPTS();
	if (!table_index_fetch_tuple(page->fetch, &scan->xs_heaptid, finder->snapshot, slot, &call_again, &scan->kill_prior_tuple))
		return false;
	if (++page->nrows == PREFETCH_AFTER_ROWS)
		prefetch_page_of(slot);

	sink_target_read_row(target, slot, finder->row);
	if (run->visit != NULL)
		finder->wants_more = run->visit(run, group, finder->row);
	else
		sink_run_add_found(run, group, finder->row, target->desc);
	return true;
}

static bool
has_at_most_one_row(const IndexFinder *finder, const SinkRow *probe)
{
	const bool *nulls = sink_row_nulls(probe, finder->target->desc);

	for (int i = 0; i < finder->nkeys && finder->nulls_distinct; i++)
		if (nulls[finder->index->columns[i]])
			return false;
	return finder->is_unique;
}

static void
probe_group(IndexFinder *finder, SinkRun *run, SinkGroup *group)
{
	bool single = has_at_most_one_row(finder, group->probe);

	start_scan(finder, &finder->probe_scan, group->probe, false);
	finder->wants_more = true;
	while (finder->wants_more && index_getnext_tid(finder->probe_scan, single ? BackwardScanDirection : ForwardScanDirection) != NULL)
	{
		if (fetch_row(finder, finder->probe_scan, run, group) && single)
			break;
	}
}

/* Can a walk that started at "first" come to this key? */
static inline bool
walk_reaches(const SinkOrder *order, const SinkRow *first, const SinkRow *probe)
{
	int last = order->ncolumns - 1;

	return !sink_row_nulls(probe, order->desc)[order->columns[last]] &&
		   sink_order_compare(order, first, probe, 0, last) == 0;
}

/* Moves to the next entry and gives its last column, which the scan key keeps from being NULL. */
static inline bool
walk_step(IndexFinder *finder, Datum *value)
{
	IndexScanDesc scan = finder->walk_scan;
	bool is_null;

	if (index_getnext_tid(scan, ForwardScanDirection) == NULL)
		return false;
	*value = index_getattr(scan->xs_itup, finder->nkeys, scan->xs_itupdesc, &is_null);
	return true;
}

/* Serves groups from number "first" on while that is cheap; returns how many. */
static int
walk_groups(IndexFinder *finder, SinkRun *run, int first)
{
	const SinkOrder *order = finder->index->order;
	SortSupport support = &order->support[order->ncolumns - 1];
	int column = order->columns[order->ncolumns - 1];
	const SinkRow *start = run->groups[first].probe;
	int next = first;
	Datum entry = 0;
	bool has_entry;

	start_scan(finder, &finder->walk_scan, start, true);
	has_entry = walk_step(finder, &entry);

	for (; next < run->ngroups && walk_reaches(order, start, run->groups[next].probe); next++)
	{
		SinkGroup *group = &run->groups[next];

		for (int skips = 0; has_entry; has_entry = walk_step(finder, &entry))
		{
			int comparison = ApplySortComparator(entry, false, group->probe->values[column], false, support);

			if (comparison > 0)
				break;
			if (comparison == 0 && fetch_row(finder, finder->walk_scan, run, group))
				continue;
			if (++skips > WALK_MAX_SKIPS && (comparison < 0 || has_at_most_one_row(finder, group->probe)))
				return next - first + (group->nfound > 0);
		}
	}
	return next - first;
}

static bool
walk_may_pay(IndexFinder *finder, const SinkRun *run, int first)
{
	return finder->can_walk && first + WALK_MIN_KEYS <= run->ngroups &&
		   walk_reaches(finder->index->order, run->groups[first].probe, run->groups[first + WALK_MIN_KEYS - 1].probe);
}

static bool
follows_entry(const IndexFinder *finder, const SinkRow *probe, IndexScanDesc scan)
{
	const SinkOrder *order = finder->index->order;
	int comparison = 0;

	for (int i = 0; i < order->ncolumns && comparison == 0; i++)
	{
		int column = order->columns[i];
		bool is_null;
		Datum entry = index_getattr(scan->xs_itup, i + 1, scan->xs_itupdesc, &is_null);

		comparison = ApplySortComparator(probe->values[column], sink_row_nulls(probe, order->desc)[column], entry, is_null, &order->support[i]);
	}
	return comparison > 0;
}

/* How many groups do not come after the index's last entry. */
static int
groups_within_index(IndexFinder *finder, const SinkRun *run)
{
	IndexScanDesc scan;
	int low = 0;
	int high = run->ngroups;

	if (!finder->has_same_order || run->ngroups < END_CHECK_MIN_KEYS)
		return run->ngroups;
	scan = index_beginscan(finder->table, finder->index_relation, finder->snapshot, NULL, 0, 0);
	scan->xs_want_itup = true;
	index_rescan(scan, NULL, 0, NULL, 0);
	if (index_getnext_tid(scan, BackwardScanDirection) == NULL)
		high = 0;
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (follows_entry(finder, run->groups[middle].probe, scan))
			high = middle;
		else
			low = middle + 1;
	}
	index_endscan(scan);
	return low;
}

static void
index_find(SinkFinder *self, SinkRun *run)
{
	IndexFinder *finder = (IndexFinder *) self;
	int pause = 0;
	int next_walk = 0;
	int ngroups;

	finder->table = table_open(finder->target->relid, NoLock);
	finder->index_relation = index_open(finder->index->oid, AccessShareLock);
	finder->snapshot = RegisterSnapshot(GetLatestSnapshot());
	finder->slot = table_slot_create(finder->table, NULL);
	finder->probe_scan = finder->walk_scan = NULL;
	for (int i = 0; i < KEPT_PAGES; i++)
		finder->pages[i] = (KeptPage){.block = InvalidBlockNumber};

	ngroups = groups_within_index(finder, run);
	for (int i = 0; i < ngroups;)
	{
		if (i >= next_walk && walk_may_pay(finder, run, i))
		{
			int served = walk_groups(finder, run, i);

			i += served;
			pause = served >= WALK_MIN_KEYS ? 0 : Max(WALK_MIN_KEYS, pause * 2);
			next_walk = i + pause;
		}
		else
			probe_group(finder, run, &run->groups[i++]);
	}

	ExecDropSingleTupleTableSlot(finder->slot);
	for (int i = 0; i < KEPT_PAGES && finder->pages[i].fetch != NULL; i++)
		table_index_fetch_end(finder->pages[i].fetch);
	if (finder->probe_scan != NULL)
		index_endscan(finder->probe_scan);
	if (finder->walk_scan != NULL)
		index_endscan(finder->walk_scan);
	UnregisterSnapshot(finder->snapshot);
	index_close(finder->index_relation, NoLock);
	table_close(finder->table, NoLock);
}

static void
init_scan_key(ScanKey key, Relation relation, int position, StrategyNumber strategy)
{
	Oid type = relation->rd_opcintype[position];
	Oid operator_oid = get_opfamily_member(relation->rd_opfamily[position], type, type, strategy);

	ScanKeyEntryInitialize(key, 0, position + 1, strategy, InvalidOid, relation->rd_indcollation[position],
						   get_opcode(operator_oid), (Datum) 0);
}

static bool
sorts_like_keys(Relation relation, const SinkOrder *order)
{
	for (int i = 0; i < order->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(order->desc, order->columns[i]);

		if (relation->rd_indoption[i] != 0 || relation->rd_indcollation[i] != column->attcollation ||
			TupleDescAttr(RelationGetDescr(relation), i)->attlen != column->attlen ||
			get_op_opfamily_strategy(order->operators[i], relation->rd_opfamily[i]) != BTLessStrategyNumber)
			return false;
	}
	return true;
}

SinkFinder *
sink_index_finder_create(const SinkTarget *target, const SinkKeyIndex *index)
{
	IndexFinder *finder = palloc0(sizeof(IndexFinder));
	Relation relation = index_open(index->oid, AccessShareLock);
	int last = index->is_hashed ? 0 : index->ncolumns - 1;

	finder->base.find = index_find;
	finder->target = target;
	finder->index = index;
	finder->nkeys = last + 1;
	finder->row = sink_row_create(target->desc);
	finder->is_unique = !index->is_hashed && relation->rd_index->indisunique && relation->rd_index->indimmediate &&
						finder->nkeys == IndexRelationGetNumberOfKeyAttributes(relation);
	finder->nulls_distinct = !relation->rd_index->indnullsnotdistinct;

	for (int i = 0; i <= last; i++)
		init_scan_key(&finder->equal[i], relation, i, BTEqualStrategyNumber);
	init_scan_key(&finder->at_least, relation, last, BTGreaterEqualStrategyNumber);

	/* An index may store a column in another form, as it does for type name. */
	finder->can_walk = !index->is_hashed && !(relation->rd_indoption[last] & INDOPTION_DESC) &&
					   TupleDescAttr(RelationGetDescr(relation), last)->attlen ==
						   TupleDescAttr(target->desc, index->columns[last])->attlen;
	finder->has_same_order = !index->is_hashed && sorts_like_keys(relation, index->order);
	index_close(relation, NoLock);
	return &finder->base;
}
