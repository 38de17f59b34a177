/*
 * Gaps in capture.
 *
 * The guard does not see what is done while event triggers are off, or to the
 * catalogs directly, and a trigger may be on again by the time anyone looks.
 * But each change leaves a new version of its pg_trigger row.  So the versions
 * that we made or have watched are sealed, and any other is a gap.
 *
 * A trigger with no seal, as after a restore or an upgrade, is taken as it is.
 * Catalogs and seals are read under one snapshot, and the tables are not locked.
 *
 * A capture that retracts must also see each leaf go.  So the seal of a TRUNCATE
 * trigger that is no longer there is a gap, unless it has been released.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "capture/capture.h"
#include "capture/change_log.h"
#include "capture/gap.h"
#include "capture/shards.h"
#include "capture/truncate.h"
#include "catalog/seal.h"
#include "catalog/table.h"
#include "runtime/compat.h"

/* A trigger of a table or partition. */
typedef struct TriggerState
{
	int64 subject;
	int64 version;
	char enabled;
	List *seals;
	const struct TriggerState *row_trigger; /* for a TRUNCATE trigger, that of the same table */
} TriggerState;

typedef struct Survey
{
	const CapturedTable *table;
	Snapshot snapshot;
	char *trigger_name;
	char *truncate_name;
	List *triggers;
	List *stale_seals; /* of other clusters, or of triggers that the survey has not met */
	bool lacks_trigger;
	bool has_unlogged;
	bool gap_recorded;
} Survey;

static bool
is_our_function(Oid function, const char *name)
{
	return get_func_namespace(function) == catalog_schema() && strcmp(get_func_name(function), name) == 0;
}

/* Returns NULL if the table has no such trigger. */
static TriggerState *
survey_trigger(Survey *survey, Oid relid, const char *name, const char *function, int16 type)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	Form_pg_trigger trigger;
	TriggerState *state = NULL;

	ScanKeyInit(&keys[0], Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum(name));
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, survey->snapshot, lengthof(keys), keys);
	tuple = systable_getnext(scan);
	trigger = tuple != NULL ? (Form_pg_trigger) GETSTRUCT(tuple) : NULL;

	if (trigger != NULL && trigger->tgtype == type && is_our_function(trigger->tgfoid, function) &&
		heap_attisnull(tuple, Anum_pg_trigger_tgqual, NULL))
	{
		state = palloc0(sizeof(TriggerState));
		if (type == TRUNCATE_TRIGGER_TYPE)
			state->subject = SUBJECT_TRUNCATE_TRIGGERS + trigger->oid;
		else
			state->subject = relid == survey->table->relid ? SUBJECT_OWN_TRIGGER : trigger->oid;

		/* Freezing keeps the raw xmin. */
		state->version = (int64) ((uint64) trigger->oid << 32 | HeapTupleHeaderGetRawXmin(tuple->t_data));
		state->enabled = trigger->tgenabled;
		survey->triggers = lappend(survey->triggers, state);
	}
	else
		survey->lacks_trigger = true;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return state;
}

static void
survey_table(Survey *survey, Form_pg_class class)
{
	const TriggerState *rows = survey_trigger(survey, class->oid, survey->trigger_name, CAPTURE_FUNCTION, capture_trigger_type(survey->table));
	TriggerState *truncates;

	survey->lacks_trigger |= !class->relhastriggers || class->relkind == RELKIND_FOREIGN_TABLE;
	if (!survey->table->retracts || class->relkind != RELKIND_RELATION)
		return;
	survey->has_unlogged |= class->relpersistence != RELPERSISTENCE_PERMANENT;
	truncates = survey_trigger(survey, class->oid, survey->truncate_name, TRUNCATE_FUNCTION, TRUNCATE_TRIGGER_TYPE);
	if (truncates != NULL)
		truncates->row_trigger = rows;
}

/* Returns NULL if the snapshot does not show the relation. */
static Form_pg_class
read_class(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, snapshot, 1, &key);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tuple != NULL ? (Form_pg_class) GETSTRUCT(tuple) : NULL;
}

static void
survey_tree(Survey *survey, Oid relid)
{
	Form_pg_class class = read_class(relid, survey->snapshot);
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	check_stack_depth();
	if (class == NULL)
		return;
	survey_table(survey, class);
	if (!class->relhassubclass)
		return;

	catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, InheritsParentIndexId, true, survey->snapshot, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		survey_tree(survey, ((Form_pg_inherits) GETSTRUCT(tuple))->inhrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* A shard that has just arrived may have got its trigger after the survey's snapshot. */
static void
survey_root(Survey *survey, Oid root, Oid under)
{
	if (root == under || captured_shard_is_visible(survey->table->capture, root, survey->snapshot))
		survey_tree(survey, root);
}

static int
compare_subjects(const ListCell *a, const ListCell *b)
{
	int64 left = ((const TriggerState *) lfirst(a))->subject;
	int64 right = ((const TriggerState *) lfirst(b))->subject;

	return (left > right) - (left < right);
}

static void
match_seals(Survey *survey, Snapshot snapshot)
{
	ListCell *next;
	ListCell *cell;

	list_sort(survey->triggers, compare_subjects);
	next = list_head(survey->triggers);
	foreach(cell, seals_read(survey->table->capture, snapshot))
	{
		Seal *seal = lfirst(cell);
		TriggerState *state;

		while (next != NULL && ((TriggerState *) lfirst(next))->subject < seal->subject)
			next = lnext(survey->triggers, next);
		state = next != NULL ? lfirst(next) : NULL;

		if (seal->subject == SUBJECT_GAP)
			survey->gap_recorded = true;
		else if (state != NULL && state->subject == seal->subject && !seal->is_foreign)
			state->seals = lappend(state->seals, seal);
		else
			survey->stale_seals = lappend(survey->stale_seals, seal);
	}
}

/* Versions can be compared only under one snapshot.  Otherwise a SERIALIZABLE caller is spared the predicate locks. */
static Survey
survey_begin(const CapturedTable *table, Oid under, bool compares)
{
	Survey survey = {.table = table, .trigger_name = capture_trigger_name(table->capture), .truncate_name = truncate_trigger_name(table->capture)};
	ListCell *cell;

	CommandCounterIncrement();
	survey.snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach(cell, capture_roots(table, under))
		survey_root(&survey, lfirst_oid(cell), under);
	match_seals(&survey, compares ? survey.snapshot : SnapshotSelf);
	return survey;
}

static void
survey_end(const Survey *survey)
{
	UnregisterSnapshot(survey->snapshot);
	CommandCounterIncrement();
}

static bool
breaks_seal(const TriggerState *state)
{
	ListCell *cell;

	foreach(cell, state->seals)
	{
		if (((Seal *) lfirst(cell))->version == state->version)
			return false;
	}
	return state->seals != NIL;
}

static void
delete_seals(List *seals)
{
	ListCell *cell;

	foreach(cell, seals)
		seal_delete(lfirst(cell));
}

static void
seal_triggers(const Survey *survey, bool renew)
{
	ListCell *cell;

	foreach(cell, survey->triggers)
	{
		TriggerState *state = lfirst(cell);

		if (state->enabled != TRIGGER_FIRES_ALWAYS || (state->seals != NIL && !(renew && breaks_seal(state))))
			continue;
		delete_seals(state->seals);
		seal_insert(survey->table->capture, state->subject, state->version);
	}
}

static void
seal_under(const CapturedTable *table, Oid under, bool renew)
{
	Survey survey = survey_begin(table, under, renew);

	seal_triggers(&survey, renew);
	survey_end(&survey);
}

void
capture_seal_new_triggers(const CapturedTable *table, Oid under)
{
	seal_under(table, under, false);
}

void
capture_renew_seals(const CapturedTable *table, Oid under)
{
	seal_under(table, under, true);
}

/* Deleting the seals would not do: a worker may be making one just now. */
void
capture_release_seals(const CapturedTable *table, Oid under)
{
	Survey survey = survey_begin(table, under, true);
	ListCell *cell;

	foreach(cell, survey.triggers)
	{
		const TriggerState *state = lfirst(cell);

		if (state->subject < SUBJECT_TRUNCATE_TRIGGERS)
			continue;
		delete_seals(state->seals);
		seal_insert(table->capture, state->subject, VERSION_RELEASED);
	}
	survey_end(&survey);
}

bool
capture_log_is_sound(const CapturedTable *table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table->change_log));
	Form_pg_class log;
	bool sound;

	if (tuple == NULL)
		return false;
	log = (Form_pg_class) GETSTRUCT(tuple);
	sound = log->relpersistence == RELPERSISTENCE_PERMANENT && log->relam == HEAP_TABLE_AM_OID &&
			OidIsValid(log->reloftype) && log->relnatts == LOG_COLUMNS;
	ReleaseSysCache(tuple);
	return sound && get_rel_relkind(table->chunk_ids) == RELKIND_SEQUENCE;
}

/* Stale seals are ordered by subject. */
static bool
has_lost_leaf(const Survey *survey)
{
	int64 subject = 0;
	bool released = true;
	ListCell *cell;

	foreach(cell, survey->stale_seals)
	{
		const Seal *seal = lfirst(cell);

		if (seal->subject < SUBJECT_TRUNCATE_TRIGGERS || seal->is_foreign)
			continue;
		if (seal->subject != subject && !released)
			return true;
		released = seal->version == VERSION_RELEASED || (seal->subject == subject && released);
		subject = seal->subject;
	}
	return !released;
}

/* Detaching and attaching a leaf renews its row trigger, and leaves the other. */
static bool
was_attached_again(const TriggerState *state)
{
	return state->row_trigger != NULL && state->row_trigger->seals == NIL && state->seals != NIL;
}

/* A restore first has no triggers, and then creates them to fire on origin: "settled" says that it is over. */
static bool
shows_gap(const Survey *survey, bool settled)
{
	ListCell *cell;

	foreach(cell, survey->triggers)
	{
		TriggerState *state = lfirst(cell);

		if (breaks_seal(state) || (settled && was_attached_again(state)) ||
			(state->enabled != TRIGGER_FIRES_ALWAYS && (settled || state->enabled != TRIGGER_FIRES_ON_ORIGIN)))
			return true;
	}
	return survey->has_unlogged || has_lost_leaf(survey) || (settled && (survey->lacks_trigger || !capture_log_is_sound(survey->table)));
}

void
capture_lock_gap(const CapturedTable *table, LOCKMODE lockmode)
{
	LockDatabaseObject(TriggerRelationId, table->relid, 0, lockmode);
}

static bool
find_gap(const CapturedTable *table, bool settled)
{
	Survey survey = survey_begin(table, table->relid, true);
	bool found = survey.gap_recorded || shows_gap(&survey, settled);

	if (found)
	{
		survey_end(&survey);
		capture_lock_gap(table, ShareLock);
		survey = survey_begin(table, table->relid, true);
		found = survey.gap_recorded || shows_gap(&survey, settled);
	}

	if (found && !survey.gap_recorded)
		seal_insert(table->capture, SUBJECT_GAP, 0);
	else if (!found && settled)
	{
		delete_seals(survey.stale_seals);
		seal_triggers(&survey, false);
	}
	survey_end(&survey);
	return found;
}

bool
capture_has_gap(const CapturedTable *table)
{
	return find_gap(table, true);
}

void
capture_check_seals(const CapturedTable *table)
{
	(void) find_gap(table, false);
}

void
capture_replace_seals(const CapturedTable *table)
{
	Survey survey = survey_begin(table, table->relid, true);

	delete_seals(survey.stale_seals);
	seal_triggers(&survey, true);
	survey_end(&survey);
}

void
capture_record_gap(const CapturedTable *table)
{
	Survey survey = survey_begin(table, table->relid, false);

	if (!survey.gap_recorded)
		seal_insert(table->capture, SUBJECT_GAP, 0);
	survey_end(&survey);
}

SQL_FUNCTION(streaming_note_gap);

/* A chunk that is deleted by hand would pass for one whose writer aborted.  Trimming fires no trigger. */
Datum
streaming_note_gap(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("streaming.note_gap() must be fired as a trigger")));

	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);

		if (table->change_log != RelationGetRelid(((TriggerData *) fcinfo->context)->tg_relation))
			continue;
		capture_record_gap(table);
		ereport(WARNING,
				(errmsg("the streaming queries of table \"%s\" have lost their backlog", get_rel_name(table->relid)),
				 errhint("Start each over with streaming.alter_query(name, reset => true).")));
	}
	return PointerGetDatum(NULL);
}
