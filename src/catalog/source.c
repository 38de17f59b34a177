/*
 * Access to streaming.query_sources, the views it names, and
 * streaming.source_positions.
 *
 * Rows of query_sources are never updated, so a scan without an MVCC snapshot
 * sees each at most once.  After registration only the query's worker writes
 * its positions.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "nodes/parsenodes.h"
#include "rewrite/rewriteManip.h"
#include "rewrite/rewriteSupport.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/give_up.h"
#include "catalog/source.h"
#include "catalog/table.h"
#include "runtime/damage.h"

#define QUERY_SOURCES "query_sources"
#define SOURCE_POSITIONS "source_positions"

enum
{
	ENTRY_QUERY,
	ENTRY_SOURCE,
	ENTRY_CAPTURE,
	ENTRY_VIEW,
	ENTRY_COLUMN_IDS,
	ENTRY_DELAY,
	ENTRY_MAX_FUTURE,
	ENTRY_IDLE_TIMEOUT,
	ENTRY_WITH_HISTORY,
	ENTRY_MAX_ROWS,
	ENTRY_REGISTERED_AT,
	ENTRY_RECENT_IDS,
	ENTRY_RECENT_FROM,
	ENTRY_RETRACTS,
	ENTRY_COLUMNS
};

enum
{
	POSITIONS_QUERY,
	POSITIONS_SOURCE,
	POSITIONS_HISTORY_ROWS,
	POSITIONS_INITIAL,
	POSITIONS_RELEASED,
	POSITIONS_COLUMNS
};

static Interval *
copy_interval(Datum value, bool isnull)
{
	return isnull ? NULL : DatumGetIntervalP(datumCopy(value, false, sizeof(Interval)));
}

static Bitmapset *
ids_of_array(Datum array)
{
	Bitmapset *set = NULL;
	Datum *ids;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), INT2OID, sizeof(int16), true, TYPALIGN_SHORT, &ids, NULL, &count);
	for (int i = 0; i < count; i++)
		set = bms_add_member(set, (uint16) DatumGetInt16(ids[i]));
	return set;
}

static Datum
array_of_ids(const Bitmapset *set)
{
	Datum *ids = palloc(bms_num_members(set) * sizeof(Datum));
	int count = 0;

	for (int id = bms_next_member(set, -1); id >= 0; id = bms_next_member(set, id))
		ids[count++] = Int16GetDatum((int16) id);
	return PointerGetDatum(construct_array(ids, count, INT2OID, sizeof(int16), true, TYPALIGN_SHORT));
}

static SourceEntry *
entry_from_tuple(HeapTuple tuple, TupleDesc desc)
{
	SourceEntry *entry = palloc(sizeof(SourceEntry));
	Datum values[ENTRY_COLUMNS];
	bool nulls[ENTRY_COLUMNS];
	Datum *ids;

	heap_deform_tuple(tuple, desc, values, nulls);
	damage_check_nulls(QUERY_SOURCES, nulls, ENTRY_COLUMNS, 1 << ENTRY_DELAY | 1 << ENTRY_MAX_FUTURE | 1 << ENTRY_IDLE_TIMEOUT);
	entry->query = DatumGetInt32(values[ENTRY_QUERY]);
	entry->source = DatumGetInt32(values[ENTRY_SOURCE]);
	entry->capture = DatumGetInt32(values[ENTRY_CAPTURE]);
	entry->view = DatumGetObjectId(values[ENTRY_VIEW]);
	entry->delay = copy_interval(values[ENTRY_DELAY], nulls[ENTRY_DELAY]);
	entry->max_future = copy_interval(values[ENTRY_MAX_FUTURE], nulls[ENTRY_MAX_FUTURE]);
	entry->idle_timeout = copy_interval(values[ENTRY_IDLE_TIMEOUT], nulls[ENTRY_IDLE_TIMEOUT]);
	entry->with_history = DatumGetBool(values[ENTRY_WITH_HISTORY]);
	entry->max_rows_per_batch = DatumGetInt64(values[ENTRY_MAX_ROWS]);
	entry->registered_at = DatumGetTimestampTz(values[ENTRY_REGISTERED_AT]);
	entry->recent_ids = ids_of_array(values[ENTRY_RECENT_IDS]);
	entry->recent_from = DatumGetInt64(values[ENTRY_RECENT_FROM]);
	entry->retracts = DatumGetBool(values[ENTRY_RETRACTS]);

	deconstruct_array(DatumGetArrayTypeP(values[ENTRY_COLUMN_IDS]), INT2OID, sizeof(int16), true, TYPALIGN_SHORT,
					  &ids, NULL, &entry->ncolumns);
	entry->column_ids = palloc(entry->ncolumns * sizeof(int16));
	for (int i = 0; i < entry->ncolumns; i++)
		entry->column_ids[i] = DatumGetInt16(ids[i]);
	return entry;
}

static int
compare_entries(const ListCell *a, const ListCell *b)
{
	const SourceEntry *left = lfirst(a);
	const SourceEntry *right = lfirst(b);

	if (left->query != right->query)
		return left->query < right->query ? -1 : 1;
	return left->source - right->source;
}

static bool
is_sound(HeapTuple tuple, TupleDesc desc)
{
	Datum values[ENTRY_COLUMNS];
	bool nulls[ENTRY_COLUMNS];

	heap_deform_tuple(tuple, desc, values, nulls);
	for (int i = 0; i < ENTRY_COLUMNS; i++)
	{
		if (nulls[i] && i != ENTRY_DELAY && i != ENTRY_MAX_FUTURE && i != ENTRY_IDLE_TIMEOUT)
			return false;
	}
	return !array_contains_nulls(DatumGetArrayTypeP(values[ENTRY_COLUMN_IDS])) && !array_contains_nulls(DatumGetArrayTypeP(values[ENTRY_RECENT_IDS]));
}

/* Without keys, all that are sound: anybody's DDL lists them, and must not fail for a damaged one. */
static List *
find_entries(ScanKey keys, int nkeys)
{
	Relation relation = catalog_open(QUERY_SOURCES, AccessShareLock);
	SysScanDesc scan = systable_beginscan(relation, InvalidOid, false, SnapshotSelf, nkeys, keys);
	List *entries = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (nkeys > 0 || is_sound(tuple, RelationGetDescr(relation)))
			entries = lappend(entries, entry_from_tuple(tuple, RelationGetDescr(relation)));
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	list_sort(entries, compare_entries);
	return entries;
}

static List *
find_entries_with(int column, int32 value)
{
	ScanKeyData key;

	ScanKeyInit(&key, column + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(value));
	return find_entries(&key, 1);
}

List *
source_entries_of_query(int32 query)
{
	return find_entries_with(ENTRY_QUERY, query);
}

List *
source_entries_of_capture(int32 capture)
{
	return find_entries_with(ENTRY_CAPTURE, capture);
}

List *
source_entries_served(int32 capture)
{
	List *entries = source_entries_of_capture(capture);
	List *given_up = give_up_list();
	ListCell *cell;

	foreach(cell, entries)
	{
		if (list_member_int(given_up, ((SourceEntry *) lfirst(cell))->query))
			entries = foreach_delete_current(entries, cell);
	}
	return entries;
}

List *
source_entries(void)
{
	return find_entries(NULL, 0);
}

void
source_entry_insert(const SourceEntry *entry)
{
	Relation relation = catalog_open(QUERY_SOURCES, RowExclusiveLock);
	Datum *ids = palloc(entry->ncolumns * sizeof(Datum));
	Datum values[ENTRY_COLUMNS];
	bool nulls[ENTRY_COLUMNS] = {0};

	for (int i = 0; i < entry->ncolumns; i++)
		ids[i] = Int16GetDatum(entry->column_ids[i]);

	values[ENTRY_QUERY] = Int32GetDatum(entry->query);
	values[ENTRY_SOURCE] = Int32GetDatum(entry->source);
	values[ENTRY_CAPTURE] = Int32GetDatum(entry->capture);
	values[ENTRY_VIEW] = ObjectIdGetDatum(entry->view);
	values[ENTRY_COLUMN_IDS] =
		PointerGetDatum(construct_array(ids, entry->ncolumns, INT2OID, sizeof(int16), true, TYPALIGN_SHORT));
	values[ENTRY_DELAY] = PointerGetDatum(entry->delay);
	nulls[ENTRY_DELAY] = entry->delay == NULL;
	values[ENTRY_MAX_FUTURE] = PointerGetDatum(entry->max_future);
	nulls[ENTRY_MAX_FUTURE] = entry->max_future == NULL;
	values[ENTRY_IDLE_TIMEOUT] = PointerGetDatum(entry->idle_timeout);
	nulls[ENTRY_IDLE_TIMEOUT] = entry->idle_timeout == NULL;
	values[ENTRY_WITH_HISTORY] = BoolGetDatum(entry->with_history);
	values[ENTRY_MAX_ROWS] = Int64GetDatum(entry->max_rows_per_batch);
	values[ENTRY_REGISTERED_AT] = TimestampTzGetDatum(entry->registered_at);
	values[ENTRY_RECENT_IDS] = array_of_ids(entry->recent_ids);
	values[ENTRY_RECENT_FROM] = Int64GetDatum(entry->recent_from);
	values[ENTRY_RETRACTS] = BoolGetDatum(entry->retracts);
	catalog_insert(relation, values, nulls);
	table_close(relation, NoLock);
}

void
source_entry_delete(const SourceEntry *entry)
{
	Relation relation = catalog_open(QUERY_SOURCES, RowExclusiveLock);
	CatalogKeys keys = {0};

	catalog_key(&keys, relation, ENTRY_QUERY + 1, BTEqualStrategyNumber, Int32GetDatum(entry->query));
	catalog_key(&keys, relation, ENTRY_SOURCE + 1, BTEqualStrategyNumber, Int32GetDatum(entry->source));
	catalog_delete_matching(relation, &keys);
	table_close(relation, NoLock);
}

static void
delete_of_query(const char *table, int column, int32 query)
{
	Relation relation = catalog_open(table, RowExclusiveLock);
	CatalogKeys keys = {0};

	catalog_key(&keys, relation, column + 1, BTEqualStrategyNumber, Int32GetDatum(query));
	catalog_delete_matching(relation, &keys);
	table_close(relation, NoLock);
}

void
source_entries_delete(int32 query)
{
	delete_of_query(QUERY_SOURCES, ENTRY_QUERY, query);
	delete_of_query(SOURCE_POSITIONS, POSITIONS_QUERY, query);
}

static Query *
read_view_unlocked(Oid view)
{
	HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(view), CStringGetDatum(ViewSelectRuleName));
	bool isnull;
	char *actions;

	if (rule == NULL)
		return NULL;
	actions = TextDatumGetCString(SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull));
	ReleaseSysCache(rule);
	return linitial_node(Query, (List *) stringToNode(actions));
}

bool
source_definition_read(const SourceEntry *entry, SourceDefinition *definition)
{
	Query *query = read_view_unlocked(entry->view);
	Node *table;

	/* A view that was replaced by something else counts as gone. */
	if (query == NULL || list_length(query->targetList) < entry->ncolumns ||
		list_length(query->jointree->fromlist) != 1)
		return false;
	table = linitial(query->jointree->fromlist);
	if (!IsA(table, RangeTblRef))
		return false;
	ChangeVarNodes((Node *) query->targetList, ((RangeTblRef *) table)->rtindex, 1, 0);

	definition->columns = palloc(entry->ncolumns * sizeof(Var *));
	for (int i = 0; i < entry->ncolumns; i++)
	{
		Expr *column = list_nth_node(TargetEntry, query->targetList, i)->expr;

		if (!IsA(column, Var) || ((Var *) column)->varattno <= 0)
			return false;
		definition->columns[i] = (Var *) column;
	}
	definition->event_time = NULL;
	if (list_length(query->targetList) > entry->ncolumns)
		definition->event_time = list_nth_node(TargetEntry, query->targetList, entry->ncolumns)->expr;
	return true;
}

static CatalogScan
scan_positions(Relation relation, const SourceEntry *entry, Snapshot snapshot)
{
	CatalogKeys keys = {0};

	catalog_key(&keys, relation, POSITIONS_QUERY + 1, BTEqualStrategyNumber, Int32GetDatum(entry->query));
	catalog_key(&keys, relation, POSITIONS_SOURCE + 1, BTEqualStrategyNumber, Int32GetDatum(entry->source));
	return catalog_scan_begin(relation, &keys, snapshot);
}

bool
source_positions_read(const SourceEntry *entry, Snapshot snapshot, SourcePositions *positions)
{
	Relation relation = catalog_open(SOURCE_POSITIONS, AccessShareLock);
	CatalogScan scan = scan_positions(relation, entry, snapshot);
	HeapTuple tuple = catalog_scan_next(&scan, ForwardScanDirection);

	if (tuple != NULL)
	{
		Datum values[POSITIONS_COLUMNS];
		bool nulls[POSITIONS_COLUMNS];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, nulls);
		positions->history_rows =
			nulls[POSITIONS_HISTORY_ROWS] ? HISTORY_PENDING : DatumGetInt64(values[POSITIONS_HISTORY_ROWS]);

		/* Damage shows when a position is parsed, and so does not fail those who can do without it. */
		positions->initial = nulls[POSITIONS_INITIAL] ? "" : TextDatumGetCString(values[POSITIONS_INITIAL]);
		positions->released = nulls[POSITIONS_RELEASED] ? "" : TextDatumGetCString(values[POSITIONS_RELEASED]);
	}
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
	return tuple != NULL;
}

void
source_positions_write(const SourceEntry *entry, const SourcePositions *positions)
{
	Relation relation = catalog_open(SOURCE_POSITIONS, RowExclusiveLock);
	CatalogScan scan = scan_positions(relation, entry, NULL);
	HeapTuple old = catalog_scan_next(&scan, ForwardScanDirection);
	Datum values[POSITIONS_COLUMNS];
	bool nulls[POSITIONS_COLUMNS] = {0};
	bool replace[POSITIONS_COLUMNS];

	values[POSITIONS_QUERY] = Int32GetDatum(entry->query);
	values[POSITIONS_SOURCE] = Int32GetDatum(entry->source);
	values[POSITIONS_HISTORY_ROWS] = Int64GetDatum(positions->history_rows);
	nulls[POSITIONS_HISTORY_ROWS] = positions->history_rows == HISTORY_PENDING;
	values[POSITIONS_INITIAL] = CStringGetTextDatum(positions->initial);
	values[POSITIONS_RELEASED] = CStringGetTextDatum(positions->released);
	memset(replace, true, sizeof(replace));

	if (old == NULL)
		catalog_insert(relation, values, nulls);
	else
		catalog_update(relation, old, values, nulls, replace);
	catalog_scan_end(&scan);
	table_close(relation, NoLock);
}
