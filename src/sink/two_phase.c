/*
 * Citus does not know that a batch also writes local tables.  Outside a transaction
 * block it commits a statement for one shard at once, and inside, it commits the
 * work of a single node just before ours.  After a failure the batch would write
 * those rows again.  But it always prepares a transaction that has an INSERT ...
 * SELECT of local rows, even of none, and so such a batch ends with one.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/citus.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "sink/statement.h"
#include "sink/two_phase.h"

void
two_phase_begin(void)
{
	if (citus_is_loaded())
		BeginImplicitTransactionBlock();
}

static bool
is_distributed_transaction(void)
{
	Oid function = LookupFuncName(SystemFuncName("get_current_transaction_id"), 0, NULL, true);
	bool is_null;

	return OidIsValid(function) &&
		   DatumGetInt64(GetAttributeByName(DatumGetHeapTupleHeader(OidFunctionCall0(function)), "transaction_number", &is_null)) != 0;
}

static Oid
written_table(void)
{
	ListCell *cell;

	foreach(cell, citus_tables())
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		if (LockHeldByMe(&tag, RowExclusiveLock, false))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Every column gets a null of its own type, so that no default or cast is planned. */
static char *
nothing_to_insert(Relation table)
{
	const char *name = relation_qualified_name(RelationGetRelid(table));
	StringInfoData columns;
	StringInfoData values;

	initStringInfo(&columns);
	initStringInfo(&values);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (column->attisdropped || column->attgenerated)
			continue;
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "(", quote_identifier(NameStr(column->attname)));
		appendStringInfo(&values, "%s(NULL::%s).%s", values.len > 0 ? ", " : "", name, quote_identifier(NameStr(column->attname)));
	}
	if (columns.len > 0)
		appendStringInfoString(&columns, ") OVERRIDING SYSTEM VALUE");
	return psprintf("INSERT INTO %s %s SELECT %s FROM pg_catalog.generate_series(1, 0)", name, columns.data, values.data);
}

static void
insert_nothing(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	char *sql = nothing_to_insert(table);

	/* The query's owner may have the right only to update or delete. */
	OwnerScope scope = owner_enter_unasked(table->rd_rel->relowner);

	table_close(table, NoLock);
	sink_run_command(sql);
	owner_leave(&scope);
}

void
two_phase_end(void)
{
	if (!citus_is_loaded())
		return;

	Oid relid = is_distributed_transaction() ? written_table() : InvalidOid;

	if (OidIsValid(relid))
	{
		insert_nothing(relid);

		/* The other nodes commit right after us, and for good, whatever synchronous_commit says. */
		ForceSyncCommit();
	}
	EndImplicitTransactionBlock();
}

/* Citus keeps its function from other roles, though it only does sooner what its daemon would. */
void
two_phase_settle(void)
{
	if (!citus_is_loaded())
		return;

	OwnerScope scope = owner_enter_unasked(catalog_owner());

	sink_run_command("SELECT pg_catalog.recover_prepared_transactions()");
	owner_leave(&scope);
}

/* Where they are raised is all that tells them from others.  To take a bug for one only costs retries. */
bool
two_phase_lost_node(const ErrorData *error)
{
	static const char *const files[] = {"adaptive_executor.c", "connection_management.c", "intermediate_results.c", "metadata_cache.c",
										"multi_copy.c", "placement_connection.c", "remote_commands.c", "remote_transaction.c"};

	if (error->sqlerrcode != ERRCODE_INTERNAL_ERROR || error->filename == NULL || !citus_is_loaded())
		return false;
	for (size_t i = 0; i < lengthof(files); i++)
	{
		if (strcmp(error->filename, files[i]) == 0)
			return true;
	}
	return false;
}
