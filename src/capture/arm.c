/*
 * Creating a capture's triggers, and sealing them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"

#include "capture/arm.h"
#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/shards.h"
#include "capture/truncate.h"
#include "catalog/seal.h"
#include "catalog/table.h"
#include "runtime/compat.h"

static void
put_trigger(Oid relid, char *name, const char *function, int16 type)
{
	CreateTrigStmt *trigger = capture_trigger_statement(relid, name, function);
	Oid user;
	int security;

	trigger->replace = true;
	trigger->row = TRIGGER_FOR_ROW(type);
	trigger->timing = (int16) (type & TRIGGER_TYPE_TIMING_MASK);
	trigger->events = (int16) (type & TRIGGER_TYPE_EVENT_MASK);

	/* An abort restores the user. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(), security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	CreateTriggerFiringOn(trigger, NULL, relid, InvalidOid, InvalidOid, InvalidOid, InvalidOid, InvalidOid,
						  NULL, false, false, TRIGGER_FIRES_ALWAYS);
	SetUserIdAndSecContext(user, security);
	CommandCounterIncrement();
}

static void
put_row_triggers(const CapturedTable *table, Oid under, bool only_missing)
{
	char *name = capture_trigger_name(table->capture);
	ListCell *cell;

	foreach(cell, capture_roots(table, under))
	{
		if (!only_missing || !OidIsValid(get_trigger_oid(lfirst_oid(cell), name, true)))
			put_trigger(lfirst_oid(cell), name, CAPTURE_FUNCTION, capture_trigger_type(table));
	}
}

static void
put_truncate_triggers(const CapturedTable *table, Oid under, bool only_missing)
{
	char *name = truncate_trigger_name(table->capture);
	ListCell *cell;

	foreach(cell, table->retracts ? capture_leaves(table, under, ShareRowExclusiveLock) : NIL)
	{
		if (!only_missing || !OidIsValid(get_trigger_oid(lfirst_oid(cell), name, true)))
			put_trigger(lfirst_oid(cell), name, TRUNCATE_FUNCTION, TRUNCATE_TRIGGER_TYPE);
	}
}

void
capture_cover_new_partitions(const CapturedTable *table, Oid under, bool keep_triggers)
{
	put_truncate_triggers(table, under, keep_triggers);
	capture_seal_new_triggers(table, under);
}

void
capture_put_triggers_back(const CapturedTable *table)
{
	put_row_triggers(table, table->relid, true);
	put_truncate_triggers(table, table->relid, true);
	capture_replace_seals(table);
}

void
capture_arm(const CapturedTable *table)
{
	capture_lock_gap(table, ExclusiveLock);
	capture_list_placed_shards(table);
	put_row_triggers(table, table->relid, false);
	put_truncate_triggers(table, table->relid, false);
	if (!OidIsValid(get_trigger_oid(table->change_log, "note_gap", true)))
		put_trigger(table->change_log, "note_gap", "note_gap", TRIGGER_TYPE_AFTER | TRIGGER_TYPE_DELETE | TRIGGER_TYPE_TRUNCATE);

	seals_delete(table->capture);
	capture_seal_new_triggers(table, table->relid);
}

void
capture_arm_shard(const CapturedTable *table, int64 number, Oid relid)
{
	capture_list_shard(table, number, relid);
	put_row_triggers(table, relid, false);
	capture_cover_new_partitions(table, relid, false);
}
