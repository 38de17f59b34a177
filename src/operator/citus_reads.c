/*
 * Replacing Citus's tables in a SELECT.
 */
#include "postgres.h"

#include "access/attmap.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/citus.h"
#include "catalog/view.h"
#include "operator/citus_keys.h"
#include "operator/citus_reads.h"
#include "operator/query_tree.h"
#include "runtime/compat.h"

/* Citus keeps no statistics of a table as a whole.  So many make a batch ask for its keys, rather than look them up in all. */
#define ASSUMED_ROWS 1000000
#define ASSUMED_ROWS_OF_KEYS 1000

typedef struct TableCopy
{
	EphemeralNamedRelationData relation;
	char *columns; /* a select list, with NULL for those that are not read */
	bool with_partitions;
	CopyKeys *keys; /* or NULL */
} TableCopy;

/* The rights on the table were checked when the query was planned, and a copy's SELECT checks them again. */
static void
forget_rights(RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	rte->perminfoindex = 0;
#else
	rte->requiredPerms = 0;
#endif
}

static void
read_shard(Query *query, int index, Relation table, Oid shard_relid)
{
	Relation shard = table_open(shard_relid, AccessShareLock);
	AttrMap *map = build_attrmap_by_name(RelationGetDescr(shard), RelationGetDescr(table), false);
	RangeTblEntry *rte;
	bool has_whole_row;

	*query = *(Query *) map_variable_attnos((Node *) query, index, 0, map, shard->rd_rel->reltype, &has_whole_row);
	rte = rt_fetch(index, query->rtable);
	rte->relid = shard_relid;
	forget_rights(rte);
	table_close(shard, NoLock);
}

static bool
reads_system_column(Query *query, int index)
{
	ListCell *cell;

	foreach(cell, distinct_vars((Node *) query, bms_make_singleton(index)))
	{
		if (lfirst_node(Var, cell)->varattno < 0)
			return true;
	}
	return false;
}

/* The shards apply the table's policies. */
static TableCopy *
read_copy(Query *query, int index, Relation table, int number)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	TableCopy *copy = palloc0(sizeof(TableCopy));
	StringInfoData columns;
	Bitmapset *read;

	if (rte->tablesample != NULL || reads_system_column(query, index))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot sample distributed table \"%s\", or read its system columns", RelationGetRelationName(table)),
				errhint("Make it a reference table."));
	rte->securityQuals = NIL;
	read = columns_read(query, index);

	initStringInfo(&columns);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);
		bool is_read = !attribute->attisdropped && (bms_is_member(0, read) || bms_is_member(i + 1, read));

		appendStringInfo(&columns, "%s%s", i > 0 ? ", " : "", is_read ? quote_identifier(NameStr(attribute->attname)) : "NULL::pg_catalog.int4");
		rte->coltypes = lappend_oid(rte->coltypes, attribute->attisdropped ? InvalidOid : attribute->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, attribute->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, attribute->attcollation);
	}
	copy->columns = columns.data;
	copy->with_partitions = rte->inh;
	copy->keys = copy_keys_find(query, index);
	copy->relation.md = (EphemeralNamedRelationMetadataData){
		.name = psprintf("streaming copy %d", number), .reliddesc = rte->relid, .enrtype = ENR_NAMED_TUPLESTORE};

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = copy->relation.md.name;
	rte->enrtuples = copy->keys != NULL ? ASSUMED_ROWS_OF_KEYS : ASSUMED_ROWS;
	rte->inh = false;
	forget_rights(rte);
	return copy;
}

static void
replace_table(Query *query, int index, CitusReads *reads)
{
	Oid relid = rt_fetch(index, query->rtable)->relid;
	Relation table = table_open(relid, AccessShareLock);
	Oid shard = citus_whole_table(relid);

	reads->tables = lappend_oid(reads->tables, relid);
	if (OidIsValid(shard))
		read_shard(query, index, table, shard);
	else
		reads->copies = lappend(reads->copies, read_copy(query, index, table, list_length(reads->copies)));
	table_close(table, NoLock);
}

static bool
replace_tables(Node *node, void *reads)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, replace_tables, reads);
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		const RangeTblEntry *rte = rt_fetch(index, query->rtable);

		if (rte->rtekind == RTE_RELATION && citus_manages(rte->relid))
			replace_table(query, index, reads);
	}
	return query_tree_walker(query, replace_tables, reads, 0);
}

CitusReads
citus_reads_prepare(Query *query)
{
	CitusReads reads = {0};

	if (citus_is_loaded())
		(void) replace_tables((Node *) query, &reads);
	return reads;
}

static void
fill_copy(TableCopy *copy, QueryEnvironment *inputs)
{
	const char *sql = psprintf("SELECT %s FROM %s%s", copy->columns, copy->with_partitions ? "" : "ONLY ", relation_qualified_name(copy->relation.md.reliddesc));
	SPIExecuteOptions options = {.read_only = true, .dest = CreateDestReceiver(DestTuplestore)};
	Datum keys;

	if (copy->keys != NULL && copy_keys_collect(copy->keys, inputs, &keys))
	{
		sql = psprintf("%s WHERE %s", sql, copy->keys->condition);
		options.params = makeParamList(1);
		options.params->params[0] = (ParamExternData){.value = keys, .pflags = PARAM_FLAG_CONST, .ptype = get_array_type(copy->keys->key_type)};
	}
	copy->relation.reldata = tuplestore_begin_heap(false, false, work_mem);
	SetTuplestoreDestReceiverParams(options.dest, copy->relation.reldata, CurrentMemoryContext, true, NULL, NULL);
	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute_extended(sql, &options) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	options.dest->rDestroy(options.dest);
}

QueryEnvironment *
citus_reads_begin(const CitusReads *reads, const PlannedStmt *plan, QueryEnvironment *given)
{
	QueryEnvironment *environment = reads->copies != NIL ? create_queryEnv() : given;
	ListCell *cell;

	foreach(cell, reads->copies)
	{
		fill_copy(lfirst(cell), given);
		register_ENR(environment, &((TableCopy *) lfirst(cell))->relation);
	}
	foreach(cell, reads->copies != NIL ? plan->rtable : NIL)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_NAMEDTUPLESTORE && get_ENR(environment, rte->enrname) == NULL)
			register_ENR(environment, get_ENR(given, rte->enrname));
	}
	return environment;
}

void
citus_reads_end(const CitusReads *reads)
{
	ListCell *cell;

	foreach(cell, reads->copies)
		tuplestore_end(((TableCopy *) lfirst(cell))->relation.reldata);
}
