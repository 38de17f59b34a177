/*
 * Compares the rows of a SINK_WEIGHTED.
 *
 * Two rows may swap their values in a second unique column, which no order of
 * UPDATEs allows.  So a change of such a column is a DELETE and an INSERT,
 * unless a foreign key would take that for the end of the row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "commands/trigger.h"
#include "mb/pg_wchar.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "sink/row_match.h"

#define MAX_SHOWN_BYTES 64

struct SinkRowMatch
{
	TupleDesc desc;
	FmgrInfo *equals; /* for each column; not set where texts are compared */
	int *contested;	  /* the columns of other unique and exclusion constraints */
	int ncontested;
};

static bool
is_referenced(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		if (RI_FKey_trigger_type(table->trigdesc->triggers[i].tgfoid) == RI_TRIGGER_PK)
			return true;
	}
	return false;
}

/* Attribute numbers, offset as pull_varattnos() has them. */
static Bitmapset *
contested_attributes(Relation table, Oid own_index)
{
	Bitmapset *attributes = NULL;
	ListCell *cell;

	foreach(cell, list_delete_oid(RelationGetIndexList(table), own_index))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
		{
			for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
				attributes = bms_add_member(attributes, index->rd_index->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
			pull_varattnos((Node *) RelationGetIndexExpressions(index), 1, &attributes);
			pull_varattnos((Node *) RelationGetIndexPredicate(index), 1, &attributes);
		}
		index_close(index, NoLock);
	}
	return attributes;
}

SinkRowMatch *
sink_row_match_create(const SinkTarget *target, const SinkKeyIndex *index)
{
	SinkRowMatch *match = palloc0(sizeof(SinkRowMatch));
	Relation table = table_open(target->relid, NoLock);
	Bitmapset *contested = is_referenced(table) ? NULL : contested_attributes(table, index->oid);

	table_close(table, NoLock);
	match->desc = target->desc;
	match->equals = palloc0(target->desc->natts * sizeof(FmgrInfo));
	match->contested = palloc(target->desc->natts * sizeof(int));
	for (int i = 0; i < target->desc->natts; i++)
	{
		const TypeCacheEntry *type = lookup_type_cache(TupleDescAttr(target->desc, i)->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);

		if (OidIsValid(type->hash_proc) && OidIsValid(type->eq_opr))
			fmgr_info(get_opcode(type->eq_opr), &match->equals[i]);
		if (bms_is_member(target->attnums[i] - FirstLowInvalidHeapAttributeNumber, contested))
			match->contested[match->ncontested++] = i;
	}
	return match;
}

static char *
column_text(const SinkRow *row, TupleDesc desc, int column)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(TupleDescAttr(desc, column)->atttypid, &function, &is_varlena);
	return OidOutputFunctionCall(function, row->values[column]);
}

static bool
values_equal(SinkRowMatch *match, const SinkRow *a, const SinkRow *b, int column)
{
	if (!OidIsValid(match->equals[column].fn_oid))
		return strcmp(column_text(a, match->desc, column), column_text(b, match->desc, column)) == 0;
	return DatumGetBool(FunctionCall2Coll(&match->equals[column], TupleDescAttr(match->desc, column)->attcollation, a->values[column], b->values[column]));
}

bool
sink_row_match_equal(SinkRowMatch *match, const SinkRow *a, const SinkRow *b)
{
	for (int i = 0; i < match->desc->natts; i++)
	{
		if (sink_row_image_equal(a, b, match->desc, &i, 1))
			continue;
		if (sink_row_nulls(a, match->desc)[i] || sink_row_nulls(b, match->desc)[i] || !values_equal(match, a, b, i))
			return false;
	}
	return true;
}

bool
sink_row_match_may_update(const SinkRowMatch *match, const SinkRow *a, const SinkRow *b)
{
	return sink_row_image_equal(a, b, match->desc, match->contested, match->ncontested);
}

char *
sink_row_text(const SinkRow *row, TupleDesc desc)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < desc->natts; i++)
	{
		const char *value = sink_row_nulls(row, desc)[i] ? "null" : column_text(row, desc, i);
		int shown = pg_mbcliplen(value, (int) strlen(value), MAX_SHOWN_BYTES);

		appendStringInfo(&text, "%s%.*s%s", i == 0 ? "" : ", ", shown, value, value[shown] != '\0' ? "..." : "");
	}
	return text.data;
}
