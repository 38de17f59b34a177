/*
 * TRUNCATE logs the rows that are about to go, as removed.
 *
 * Partitions do not inherit statement triggers, so each leaf has its own.
 * TRUNCATE holds its strongest lock by then, so the latest snapshot shows
 * exactly those rows, whatever the isolation level.
 *
 * Other TRUNCATE triggers may write to the table after ours has fired.  What
 * they do before it is emptied must not be logged, and what they do later must.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/trigger.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/partitions.h"
#include "capture/restore.h"
#include "capture/truncate.h"
#include "runtime/compat.h"

#define TRIGGER_PREFIX "streaming_truncate_"

#if PG_VERSION_NUM < 160000
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#endif

/* It lives in the memory of the TRUNCATE. */
typedef struct Truncation
{
	dlist_node node;
	MemoryContextCallback at_end;
	SubTransactionId subtransaction;
	CapturedTable table;
	Oid leaf;
	Oid old_file;
	bool keeps_file; /* as one that this subtransaction has created does */
} Truncation;

dlist_head truncations = DLIST_STATIC_INIT(truncations);

char *
truncate_trigger_name(int32 capture)
{
	return psprintf(TRIGGER_PREFIX "%d", capture);
}

int32
truncate_number_of_trigger(const char *trigger_name)
{
	int32 capture;

	if (strncmp(trigger_name, TRIGGER_PREFIX, strlen(TRIGGER_PREFIX)) != 0)
		return 0;
	capture = (int32) strtol(trigger_name + strlen(TRIGGER_PREFIX), NULL, 10);
	return strcmp(trigger_name, truncate_trigger_name(capture)) == 0 ? capture : 0;
}

CapturedTable *
capture_of_either_trigger(Oid relid, const char *trigger_name)
{
	int32 capture = truncate_number_of_trigger(trigger_name);
	CapturedTable *table = capture_of_trigger(relid, capture != 0 ? capture_trigger_name(capture) : trigger_name);

	return table != NULL && (capture == 0 || table->retracts) ? table : NULL;
}

void
truncate_triggers_drop(const CapturedTable *table, Oid under)
{
	ListCell *cell;

	foreach(cell, table->retracts ? partition_leaves(under, NoLock) : NIL)
	{
		ObjectAddress trigger = {TriggerRelationId, get_trigger_oid(lfirst_oid(cell), truncate_trigger_name(table->capture), true), 0};

		if (OidIsValid(trigger.objectId))
			performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();
}

static void
forget_truncation(void *truncation)
{
	dlist_delete(&((Truncation *) truncation)->node);
}

static void
remember_truncation(const CapturedTable *table, Relation leaf)
{
	Truncation *truncation = palloc(sizeof(Truncation));
	SubTransactionId current = GetCurrentSubTransactionId();

	*truncation = (Truncation){
		.at_end = {.func = forget_truncation, .arg = truncation},
		.subtransaction = current,
		.table = *table,
		.leaf = RelationGetRelid(leaf),
		.old_file = leaf->rd_rel->relfilenode,
		.keeps_file = leaf->rd_createSubid == current || leaf->rd_newRelfilelocatorSubid == current};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &truncation->at_end);
	dlist_push_head(&truncations, &truncation->node);
}

bool
truncate_undoes_change(Relation leaf)
{
	dlist_iter iter;

	dlist_foreach(iter, &truncations)
	{
		const Truncation *truncation = dlist_container(Truncation, node, iter.cur);

		if (truncation->leaf != RelationGetRelid(leaf) || truncation->old_file != leaf->rd_rel->relfilenode ||
			!SubTransactionIsActive(truncation->subtransaction))
			continue;
		if (!truncation->keeps_file)
			return true;

		/* Nothing tells whether it has been emptied yet. */
		capture_record_gap(&truncation->table);
	}
	return false;
}

SQL_FUNCTION(streaming_capture_truncate);

Datum
streaming_capture_truncate(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;
	CapturedTable *table;
	int32 capture;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BEFORE(call->tg_event) || !TRIGGER_FIRED_BY_TRUNCATE(call->tg_event))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streaming.capture_truncate() must be fired before truncate"),
				errhint("streaming.create_query() creates the trigger that it needs."));

	/* Anyone may put the function on a table of their own: that captures nothing. */
	capture = truncate_number_of_trigger(call->tg_trigger->tgname);
	if (capture == 0 || call->tg_relation->rd_rel->relkind != RELKIND_RELATION || restore_is_loading(fcinfo))
		return PointerGetDatum(NULL);
	table = restore_capture_of_writer(call->tg_relation, capture_trigger_name(capture));
	if (table != NULL && table->retracts)
	{
		capture_log_rows(table, RelationGetRelid(call->tg_relation), -1);
		remember_truncation(table, call->tg_relation);
	}
	return PointerGetDatum(NULL);
}
