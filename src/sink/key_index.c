/*
 * Finds, creates and replaces the index of a keyed sink.
 *
 * The natural index is a btree on the key's columns, which serves the table's
 * readers too.  Where that cannot be (too many columns, a type with no order)
 * it is a btree on hash_record() of them.
 *
 * A btree entry has a limited size, and the planner would not use a partial
 * index on the short keys for a reader's "key = value".  So a table has the
 * natural index until the first key that is too long, whose batch replaces it
 * by the hashed one.  An index that the user made is never replaced.
 *
 * The key of a SINK_WEIGHTED is the whole row, so its index is hashed from the
 * start, unless the table has a unique one that allows no two rows to tie.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/view.h"
#include "sink/hash_bytes.h"
#include "sink/key_index.h"
#include "sink/statement.h"

/* Marks our indexes by their names, which a dump keeps. */
#define INDEX_LABEL "streaming_key"

/* A btree entry may take a third of a page, less the headers of both. */
#define MAX_KEY_BYTES (BLCKSZ / 3 - 64)

/* The index's expression has to fit in a row of pg_index. */
#define MAX_HASHED_COLUMNS 200

/* A call of streaming.hash_bytes() takes the room of so many columns there. */
#define HASH_BYTES_COLUMNS 3

static TypeCacheEntry *
column_type(const SinkTarget *target, int column)
{
	return lookup_type_cache(TupleDescAttr(target->desc, column)->atttypid,
							 TYPECACHE_LT_OPR | TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_PROC);
}

/* Keys that are equal may differ in their bytes, but the rows of a SINK_WEIGHTED are told apart by them. */
static bool
can_hash(const SinkTarget *target, int column)
{
	return target->spec->method == SINK_WEIGHTED || OidIsValid(column_type(target, column)->hash_proc);
}

static bool
has_hashable_key(const SinkTarget *target)
{
	for (int i = 0; i < target->spec->nkeys; i++)
		if (can_hash(target, target->spec->keys[i]))
			return true;
	return false;
}

static bool
allows_natural_index(const SinkTarget *target)
{
	for (int i = 0; i < target->spec->nkeys; i++)
		if (!OidIsValid(column_type(target, target->spec->keys[i])->lt_opr))
			return false;
	return target->spec->method == SINK_BY_KEY && target->spec->nkeys > 0 && target->spec->nkeys <= INDEX_MAX_KEYS;
}

/* "by_bytes" is NULL unless it is hashed. */
static SinkKeyIndex *
create_description(const SinkTarget *target, Oid oid, const int *columns, int ncolumns, const bool *by_bytes)
{
	bool is_hashed = by_bytes != NULL;
	SinkKeyIndex *index = palloc0(sizeof(SinkKeyIndex));

	index->oid = oid;
	index->ncolumns = ncolumns;
	index->columns = palloc(ncolumns * sizeof(int));
	for (int i = 0; i < ncolumns; i++)
		index->columns[i] = columns[i];
	index->is_hashed = is_hashed;
	index->order = sink_order_create(target->desc, columns, is_hashed ? 0 : ncolumns);

	if (is_hashed)
	{
		index->hashed_desc = CreateTemplateTupleDesc(ncolumns);
		index->by_bytes = palloc(ncolumns * sizeof(bool));
		for (int i = 0; i < ncolumns; i++)
		{
			index->by_bytes[i] = by_bytes[i];
			if (by_bytes[i])
				TupleDescInitEntry(index->hashed_desc, i + 1, NULL, INT4OID, -1, 0);
			else
				TupleDescCopyEntry(index->hashed_desc, i + 1, target->desc, columns[i] + 1);
		}
		BlessTupleDesc(index->hashed_desc);
		fmgr_info(F_HASH_RECORD, &index->hash_function);
	}
	return index;
}

bool
sink_key_index_is_ours(Relation index)
{
	return strstr(RelationGetRelationName(index), "_" INDEX_LABEL) != NULL;
}

static bool
is_not_null(const SinkTarget *target, int column)
{
	Relation table = table_open(target->relid, NoLock);
	bool not_null = TupleDescAttr(RelationGetDescr(table), target->attnums[column] - 1)->attnotnull;

	table_close(table, NoLock);
	return not_null;
}

/* Serves if it starts with all of the key's columns, or is unique on some of them. */
static SinkKeyIndex *
describe_natural(const SinkTarget *target, Relation relation)
{
	int nindexed = IndexRelationGetNumberOfKeyAttributes(relation);
	int columns[INDEX_MAX_KEYS];
	int count = 0;
	Bitmapset *covered = NULL;
	bool can_overflow = false;
	bool is_exact = true;
	bool is_identifying = relation->rd_index->indisunique;
	SinkKeyIndex *index;

	for (; count < nindexed; count++)
	{
		int column = sink_target_position(target, relation->rd_index->indkey.values[count]);
		Form_pg_attribute attribute;

		if (!sink_spec_has_key(target->spec, column))
			break;
		attribute = TupleDescAttr(target->desc, column);
		if (!OidIsValid(column_type(target, column)->lt_opr) ||
			relation->rd_opfamily[count] != column_type(target, column)->btree_opf ||
			relation->rd_indcollation[count] != attribute->attcollation)
			break;

		columns[count] = column;
		covered = bms_add_member(covered, column);
		can_overflow |= !attribute->attbyval;
		is_identifying &= relation->rd_index->indnullsnotdistinct || is_not_null(target, column);
	}

	for (int i = 0; i < target->spec->nkeys; i++)
		is_exact &= bms_is_member(target->spec->keys[i], covered);
	if (!is_exact && !(relation->rd_index->indisunique && count == nindexed))
		return NULL;
	if (target->spec->method == SINK_WEIGHTED && !(is_identifying && count == nindexed))
		return NULL;

	index = create_description(target, RelationGetRelid(relation), columns, count, NULL);
	index->is_identifying = target->spec->method == SINK_WEIGHTED;
	index->is_exact = is_exact;
	index->is_replaceable = can_overflow && sink_key_index_is_ours(relation) && !target->is_shard;
	return index;
}

/* Serves if it starts with hash_record(ROW(...)) of key columns. */
static SinkKeyIndex *
describe_hashed(const SinkTarget *target, Relation relation)
{
	FuncExpr *call = linitial(RelationGetIndexExpressions(relation));
	int columns[MAX_HASHED_COLUMNS];
	bool by_bytes[MAX_HASHED_COLUMNS];
	int count = 0;
	ListCell *cell;

	if (!IsA(call, FuncExpr) || call->funcid != F_HASH_RECORD || !IsA(linitial(call->args), RowExpr) ||
		relation->rd_opfamily[0] != INTEGER_BTREE_FAM_OID)
		return NULL;

	foreach(cell, linitial_node(RowExpr, call->args)->args)
	{
		Node *argument = target->spec->method == SINK_WEIGHTED ? sink_hash_bytes_argument(lfirst(cell)) : NULL;
		Var *var = argument != NULL ? (Var *) argument : lfirst(cell);

		if (count == MAX_HASHED_COLUMNS || !IsA(var, Var) ||
			!sink_spec_has_key(target->spec, sink_target_position(target, var->varattno)))
			return NULL;
		by_bytes[count] = argument != NULL;
		columns[count++] = sink_target_position(target, var->varattno);
	}
	return create_description(target, RelationGetRelid(relation), columns, count, by_bytes);
}

/* Ours comes first, because it has to be watched for long keys. */
static int
preference(const SinkKeyIndex *index)
{
	return index == NULL ? 0 : 1 + !index->is_hashed + index->is_exact + 2 * index->is_replaceable;
}

static SinkKeyIndex *
find_without(const SinkTarget *target, List *ignored)
{
	Relation table = table_open(target->relid, NoLock);
	List *oids = target->spec->nkeys > 0 ? list_difference_oid(RelationGetIndexList(table), ignored) : NIL;
	SinkKeyIndex *best = NULL;
	ListCell *cell;

	foreach(cell, oids)
	{
		Relation relation = index_open(lfirst_oid(cell), AccessShareLock);
		SinkKeyIndex *index = NULL;

		if (relation->rd_rel->relam == BTREE_AM_OID && relation->rd_index->indisvalid &&
			RelationGetIndexPredicate(relation) == NIL)
			index = relation->rd_index->indkey.values[0] == InvalidAttrNumber ? describe_hashed(target, relation) : describe_natural(target, relation);
		if (preference(index) > preference(best))
			best = index;
		index_close(relation, NoLock);
	}
	table_close(table, NoLock);
	return best;
}

SinkKeyIndex *
sink_key_index_find(const SinkTarget *target)
{
	return find_without(target, NIL);
}

bool
sink_key_index_would_lack(const SinkTarget *target, List *dropped)
{
	return find_without(target, dropped) == NULL && has_hashable_key(target);
}

SinkKeyIndex *
sink_key_index_require(const SinkTarget *target)
{
	SinkKeyIndex *index = sink_key_index_find(target);

	if (index == NULL && has_hashable_key(target))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sink \"%s\" has no index on the query's key", get_rel_name(target->relid)),
				errhint("Create one, then start the query again: %s.", sink_key_index_command(target, false)));
	return index != NULL ? index : create_description(target, InvalidOid, NULL, 0, NULL);
}

char *
sink_key_index_expression(const SinkTarget *target, const SinkKeyIndex *index, const char *prefix)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "pg_catalog.hash_record(ROW(");
	for (int i = 0; i < index->ncolumns; i++)
		appendStringInfo(&sql, "%s%s%s%s%s", i == 0 ? "" : ", ", index->by_bytes[i] ? "streaming." HASH_BYTES_NAME "(" : "",
						 prefix, sink_target_column(target, index->columns[i]), index->by_bytes[i] ? ")" : "");
	appendStringInfoString(&sql, "))");
	return sql.data;
}

static char *
new_hashed_expression(const SinkTarget *target)
{
	int columns[MAX_HASHED_COLUMNS];
	bool by_bytes[MAX_HASHED_COLUMNS];
	SinkKeyIndex index = {.columns = columns, .by_bytes = by_bytes};

	for (int i = 0, room = MAX_HASHED_COLUMNS; i < target->spec->nkeys && room > 0; i++)
	{
		int column = target->spec->keys[i];

		if (!can_hash(target, column))
			continue;
		columns[index.ncolumns] = column;
		by_bytes[index.ncolumns] = !OidIsValid(column_type(target, column)->hash_proc);
		room -= by_bytes[index.ncolumns++] ? HASH_BYTES_COLUMNS : 1;
	}
	return sink_key_index_expression(target, &index, "");
}

static char *
build_command(const SinkTarget *target, bool unique, bool hashed)
{
	char *name = ChooseRelationName(get_rel_name(target->relid), NULL, INDEX_LABEL, get_rel_namespace(target->relid), false);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE %sINDEX %s ON %s (%s", unique ? "UNIQUE " : "", quote_identifier(name),
					 target->name, hashed ? new_hashed_expression(target) : "");
	for (int i = 0; i < target->spec->nkeys && !hashed; i++)
		appendStringInfo(&sql, "%s%s", i == 0 ? "" : ", ", sink_target_column(target, target->spec->keys[i]));
	appendStringInfo(&sql, ")%s", unique ? " NULLS NOT DISTINCT" : "");
	return sql.data;
}

char *
sink_key_index_command(const SinkTarget *target, bool unique)
{
	if (allows_natural_index(target))
		return build_command(target, unique, false);
	return has_hashable_key(target) ? build_command(target, false, true) : NULL;
}

bool
sink_key_index_overflows(const SinkKeyIndex *index, const SinkRow *row)
{
	TupleDesc desc = index->order->desc;
	Size size = 0;

	for (int i = 0; i < index->ncolumns; i++)
	{
		int column = index->columns[i];
		Form_pg_attribute attribute = TupleDescAttr(desc, column);

		/* Allows for a long header. */
		if (!sink_row_nulls(row, desc)[column])
			size += MAXALIGN(datumGetSize(row->values[column], attribute->attbyval, attribute->attlen) + VARHDRSZ);
	}
	return size > MAX_KEY_BYTES;
}

void
sink_key_index_replace(const SinkTarget *target, const SinkKeyIndex *index)
{
	char *name = relation_qualified_name(index->oid);

	ereport(LOG,
			errmsg("replacing index %s by one on a hash of the key", name),
			errdetail("A key is longer than the %d bytes that an index entry can hold.", MAX_KEY_BYTES));

	/* In this order, readers go on while the new index is built. */
	if (has_hashable_key(target))
		sink_run_command(build_command(target, false, true));
	sink_run_command(psprintf("DROP INDEX %s", name));
}

int32
sink_key_index_hash(SinkKeyIndex *index, const SinkRow *row)
{
	Datum values[MAX_HASHED_COLUMNS];
	bool nulls[MAX_HASHED_COLUMNS];

	for (int i = 0; i < index->ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(index->order->desc, index->columns[i]);

		values[i] = row->values[index->columns[i]];
		nulls[i] = sink_row_nulls(row, index->order->desc)[index->columns[i]];
		if (index->by_bytes[i] && !nulls[i])
			values[i] = Int32GetDatum(sink_hash_bytes(values[i], attribute->atttypid));
	}
	return DatumGetInt32(FunctionCall1(&index->hash_function,
									   HeapTupleGetDatum(heap_form_tuple(index->hashed_desc, values, nulls))));
}
