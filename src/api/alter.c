/*
 * streaming.alter_query().
 *
 * A reset is a create_query that keeps the name, the id and the sink.  Without one,
 * the old and the new plan are compared.  Either way, all that takes time comes
 * before the sources are registered, which locks writers out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "api/alter.h"
#include "api/arguments.h"
#include "api/publication.h"
#include "api/rejects.h"
#include "capture/restore.h"
#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "catalog/run.h"
#include "catalog/view.h"
#include "plan/fingerprint.h"
#include "runtime/owner.h"
#include "sink/empty.h"
#include "source/table_source.h"
#include "state/custody.h"
#include "worker/checkpoint.h"
#include "worker/control.h"
#include "worker/execution.h"
#include "worker/options.h"
#include "worker/rights.h"

enum
{
	ARG_NAME,
	ARG_QUERY,
	ARG_SOURCES,
	ARG_TRIGGER,
	ARG_OPTIONS,
	ARG_RESET,
	ARG_OUTPUT_MODE
};

typedef struct Alteration
{
	Definition *definition;
	Oid caller;
	StateHome old_home;
	Query *query;	   /* NULL to keep the SELECT */
	SourceSpec *specs; /* NULL to keep the sources */
	int nsources;
	OutputMode mode;   /* OUTPUT_DEFAULT if none is given */
	bool sets_rejects; /* is that option given, or removed? */
	RangeVar *rejects;
	bool may_retract; /* could its plan take rows back, by its mode and its old options? */
} Alteration;

SQL_FUNCTION(streaming_alter_query);

static void
merge_options(Definition *definition, Jsonb *given, bool reset)
{
	QueryOptions before = options_parse(definition->options);
	const char *changed;

	definition->options = options_merge(definition->options, given);
	changed = options_change_of_state(before, options_parse(definition->options));
	if (changed != NULL && !reset)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change option \"%s\" of streaming query \"%s\" and keep its state", changed, definition->name),
				errhint("Also pass reset => true, which empties the sink and starts over."));
}

static bool
redefines(const Alteration *alteration)
{
	return alteration->query != NULL || alteration->specs != NULL;
}

static void
replace_select(Definition *definition, Query *query)
{
	if (query == NULL)
		return;
	relation_drop_if_exists(definition->view);
	definition->view = view_create(psprintf("query_%d", definition->query), query);
}

/* Also accepts the row security that now applies. */
static QueryPlan *
plan_anew(Definition *definition, const PlanRequest *request)
{
	QueryPlan *plan;

	for (int i = 0; i < request->nsources; i++)
		table_source_check(request->sources[i].relid);
	plan = plan_query(request);
	provider_check_plan(options_provider(definition->options), plan);
	definition->row_secured = rights_row_secured_tables(definition, request);
	rights_check(definition, request);
	return plan;
}

/* Nothing tells the rows of two queries apart. */
static void
refuse_shared_sink(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *other = lfirst(cell);

		if (other->query != definition->query && tables_overlap(definition->sink, other->sink))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot reset streaming query \"%s\", which shares its sink with \"%s\"", definition->name, other->name),
					errdetail("Emptying table \"%s\" would delete the rows of both.", get_rel_name(definition->sink)),
					errhint("In one transaction, truncate the table and reset each query that writes to it."));
	}
}

static void
warn_of_readers(const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition_list())
	{
		const Definition *reader = lfirst(cell);

		if (query_feeds_inserts(definition, reader))
			ereport(WARNING,
					errmsg("streaming query \"%s\" reads the sink of \"%s\"", reader->name, definition->name),
					errdetail("It keeps what it has made of the old rows, and takes those that are written again as new."),
					errhint("Reset it too."));
	}
}

static int
count_retracting(const SourceSpec *specs, int count)
{
	int retracting = 0;

	for (int i = 0; i < count; i++)
		retracting += specs[i].retracts;
	return retracting;
}

/* Each of the SELECT's other tables becomes a retract source, as in streaming.materialize(). */
static void
add_retract_sources(Alteration *alteration)
{
	const SourceSpec *kept = alteration->specs;
	int nkept = alteration->nsources;

	alteration->specs = source_specs_retracting(alteration->query != NULL ? alteration->query : view_read(alteration->definition->view), &alteration->nsources);
	for (int i = 0; i < alteration->nsources; i++)
	{
		for (int j = 0; j < nkept; j++)
		{
			if (kept[j].relid == alteration->specs[i].relid)
				alteration->specs[i] = kept[j];
		}
	}
}

/* The old sources that a new SELECT still reads, or failing those, its one table. */
static void
keep_sources_that_are_read(Alteration *alteration)
{
	const Definition *definition = alteration->definition;
	List *tables = alteration->query != NULL ? plan_list_tables(alteration->query) : definition->sources;

	alteration->specs = table_sources_specs(definition->query, definition->sources);

	bool is_materialized = count_retracting(alteration->specs, list_length(definition->sources)) == list_length(definition->sources);

	for (int i = 0; i < list_length(definition->sources); i++)
	{
		if (list_member_oid(tables, alteration->specs[i].relid))
			alteration->specs[alteration->nsources++] = alteration->specs[i];
	}
	if (is_materialized)
		add_retract_sources(alteration);
	else if (alteration->nsources == 0)
		alteration->specs = source_specs_resolve(NULL, alteration->query, &alteration->nsources);
}

static void
empty_sink(const Definition *definition)
{
	if (!OidIsValid(definition->sink) || sink_table_is_empty(definition->sink))
		return;
	refuse_shared_sink(definition);
	sink_table_empty(definition->sink, "sink");
}

/* Nothing tells one node's rows in the sink from another's. */
static void
refuse_change_on_one_node(const Definition *definition)
{
	QueryOptions options = options_parse(definition->options);

	if (options.in_cluster || (options.shards != SHARDS_ALL && citus_manages(definition->sink)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot reset or redefine streaming query \"%s\" on one node", definition->name),
				errdetail("Other nodes add to the same result."),
				errhint("On the coordinator, start over with streaming.citus_reset_query(), or drop the query and create it again."));
}

static void
reset_query(Alteration *alteration)
{
	Definition *definition = alteration->definition;
	bool is_new = redefines(alteration) || alteration->mode != OUTPUT_DEFAULT;
	List *old_sources = definition->sources;
	PlanRequest request;
	QueryPlan *plan;

	if (alteration->specs == NULL)
		keep_sources_that_are_read(alteration);
	definition->sources = NIL;
	for (int i = 0; i < alteration->nsources; i++)
		definition->sources = lappend_oid(definition->sources, alteration->specs[i].relid);
	definition->time_zone = source_specs_time_zone(alteration->specs, alteration->nsources);
	definition->chose_mode &= alteration->mode == OUTPUT_DEFAULT;
	definition->moved_version = definition->first_batch = 0;
	definition->partial_groups = false;
	replace_select(definition, alteration->query);

	request = definition_plan_request(definition, alteration->specs, alteration->nsources, definition->vectorize);
	if (alteration->mode != OUTPUT_DEFAULT || (is_new && definition->chose_mode))
		request.mode = alteration->mode;
	plan = plan_anew(definition, &request);
	definition->output_mode = pstrdup(output_mode_name(plan->mode));
	definition_update(definition);
	CommandCounterIncrement();

	empty_sink(definition);

	/* A replaced view may have changed a maintained query's key, and with it the index that its sink needs. */
	if (OidIsValid(definition->sink) && (is_new || plan->retracts || plan->sink.columns->natts != list_length(view_read(definition->sink_view)->targetList)))
		sink_follow_plan(definition, NULL, plan);
	destination_check_command(definition, plan);
	warn_of_readers(definition);
	state_discard(definition->query, alteration->old_home.provider);
	batch_logs_delete(definition->query);
	run_delete(definition->query);

	table_sources_register_anew(definition->query, alteration->specs, plan->source_columns, alteration->nsources, OidIsValid(definition->rejects),
								options_parse(definition->options).shards);
	definition->fingerprint = plan_fingerprint(plan, table_sources_open(definition->query, definition->vectorize));
	if (is_new)
	{
		destination_check_links(definition);
		report_decisions(&request, plan);
	}
	if (list_difference_oid(definition->sources, old_sources) != NIL)
		publication_warn_of_new_tables(definition);
}

static const char *
tables_text(List *relids)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, relids)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", relation_qualified_name(lfirst_oid(cell)));
	return relids != NIL ? text.data : "none of them";
}

static const char *
event_time_of(const SourceSpec *spec)
{
	if (spec->event_time == NULL)
		return "none";
	return deparse_expression((Node *) spec->event_time, deparse_context_for(get_rel_name(spec->relid), spec->relid), false, false);
}

/* The sources as they are to be, in the order that the offsets have. */
static SourceSpec *
same_sources(const Alteration *alteration)
{
	const Definition *definition = alteration->definition;
	SourceSpec *specs = table_sources_specs(definition->query, definition->sources);
	List *given = NIL;

	for (int i = 0; i < alteration->nsources; i++)
		given = lappend_oid(given, alteration->specs[i].relid);
	if (alteration->specs == NULL)
		given = list_difference_oid(definition->sources, list_difference_oid(definition->sources, plan_list_tables(alteration->query)));
	if (list_length(given) != list_length(definition->sources) || list_difference_oid(given, definition->sources) != NIL)
		refuse_without_reset(definition->name, "the set of sources", psprintf("Old: %s. New: %s.", tables_text(definition->sources), tables_text(given)));

	for (int i = 0; i < alteration->nsources; i++)
	{
		const SourceSpec *spec = &alteration->specs[i];
		SourceSpec *old = specs;

		while (old->relid != spec->relid)
			old++;
		if (old->retracts != spec->retracts)
			refuse_without_reset(definition->name, "the kind of a source",
								 psprintf("Source: %s. Old: %s. New: %s.", relation_qualified_name(spec->relid),
										  old->retracts ? "retract" : "inserts", spec->retracts ? "retract" : "inserts"));
		/* More likely forgotten than meant, so do not lead with a reset. */
		if (old->event_time != NULL && spec->event_time == NULL)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot change the event time of streaming query \"%s\" without a reset", definition->name),
					errdetail("Source: %s. Old: %s. New: none.", relation_qualified_name(spec->relid), event_time_of(old)),
					errhint("A source's settings are all replaced, so repeat its event_time and delay. To remove them, pass reset => true, which empties the state and the sink."));
		if (!equal(old->event_time, spec->event_time))
			refuse_without_reset(definition->name, "the event time",
								 psprintf("Source: %s. Old: %s. New: %s.", relation_qualified_name(spec->relid), event_time_of(old), event_time_of(spec)));
		*old = *spec;
	}
	return specs;
}

static void
name_old_select(void *name)
{
	errcontext("planning the present SELECT of streaming query \"%s\", whose state is to be kept", (const char *) name);
}

static QueryPlan *
present_plan(const Definition *definition)
{
	ErrorContextCallback context = {error_context_stack, name_old_select, definition->name};
	QueryPlan *plan;

	error_context_stack = &context;
	plan = definition_plan(definition, table_sources_open(definition->query, false), false);
	error_context_stack = context.previous;
	return plan;
}

static void
tell_of_added_aggregates(const Heritage *heritage)
{
	ListCell *cell;

	foreach(cell, heritage->added_aggregates)
		ereport(NOTICE,
				errmsg("%s is NULL for the groups that are already there, and stays so", (const char *) lfirst(cell)),
				errhint("To have it for all groups, start over with reset => true."));
}

/* For a query that takes rows back, whose fingerprint covers all but the names. */
static bool
keeps_select(const Definition *definition, const QueryPlan *before, const QueryPlan *after)
{
	TupleDesc columns = before->sink.columns;
	bool same = columns->natts == after->sink.columns->natts;

	for (int i = 0; same && i < columns->natts; i++)
		same = namestrcmp(&TupleDescAttr(columns, i)->attname, NameStr(TupleDescAttr(after->sink.columns, i)->attname)) == 0;
	for (int i = 0; same && i < list_length(definition->sources); i++)
		same = bms_equal(before->source_columns[i], after->source_columns[i]);
	return same && strcmp(plan_fingerprint(after, table_sources_open(definition->query, false)), definition->fingerprint) == 0;
}

/* The snapshot shows the last batch. */
static void
redefine_query(const Alteration *alteration)
{
	Definition *definition = alteration->definition;
	int nsources = list_length(definition->sources);
	SourceSpec *specs = same_sources(alteration);
	Checkpoint last;

	give_up_check(definition->query);

	QueryPlan *before = present_plan(definition);
	int64 next_batch = checkpoint_read(definition->query, nsources, &last) ? last.commit.batch_id + 1 : 0;

	/* A new SELECT could show all that the state holds. */
	if (alteration->query != NULL && next_batch > 0 && before->states != NIL)
		rights_check_state(definition, alteration->caller);
	replace_select(definition, alteration->query);

	PlanRequest request = definition_plan_request(definition, specs, nsources, false);
	QueryPlan *after = plan_anew(definition, &request);

	if ((before->retracts || after->retracts) && !keeps_select(definition, before, after))
		refuse_without_reset(definition->name, "the SELECT",
							 psprintf("%s a row is taken back by computing it again, so even a filter must stay as it is.",
									  after->maintains ? "With a retract source" : "Where an operator reads results that update,"));

	Heritage heritage = after->retracts ? (Heritage){.is_unchanged = true} : plan_inherit(before, after);
	bool has_new_select = alteration->query != NULL && !after->retracts;

	if (has_new_select)
		definition->first_batch = next_batch;
	if (has_new_select && OidIsValid(definition->sink))
		sink_follow_plan(definition, before, after);
	destination_check_command(definition, after);
	state_follow_plan(definition, alteration->old_home, before, after, &heritage);

	/* Nothing is left of a batch that did not commit, unless its command has acted outside the database. */
	if (OidIsValid(definition->sink))
		batch_logs_trim(definition->query, next_batch, next_batch + 1);
	table_sources_alter(definition->query, specs, after->source_columns, OidIsValid(definition->rejects), next_batch > 0 ? last.offsets.end.positions : NULL);
	definition->fingerprint = plan_fingerprint(after, table_sources_open(definition->query, false));
	if (next_batch > 0 && heritage.added_aggregates != NIL)
	{
		definition->partial_groups = true;
		tell_of_added_aggregates(&heritage);
	}
}

/* The snapshot shows the last batch.  A query that can no longer be planned may still change the other options. */
static void
apply_options(const Alteration *alteration)
{
	Definition *definition = alteration->definition;
	StateHome home = state_home_of(definition);
	bool stays = home.provider == alteration->old_home.provider && home.partitions == alteration->old_home.partitions;
	SourceSpec *specs = table_sources_specs(definition->query, definition->sources);
	QueryPlan *plan;

	if (count_retracting(specs, list_length(definition->sources)) > 0)
	{
		PlanRequest request = definition_plan_request(definition, specs, list_length(definition->sources), false);

		plan_check_maintained(&request);
	}
	if ((alteration->may_retract && options_parse(definition->options).state_ttl > 0) || options_parse(definition->options).watermark_column != NULL)
		(void) definition_plan(definition, table_sources_open(definition->query, false), false); /* refuses it, if so */
	if (stays && OidIsValid(definition->sink) && options_parse(definition->options).foreach_batch == NULL)
		return;
	plan = present_plan(definition);
	destination_check_command(definition, plan);
	if (stays)
		return;
	provider_check_plan(home.provider, plan);
	state_follow_plan(definition, alteration->old_home, plan, plan, NULL);
}

/* Option "rejects" decides whether whole rows are captured.  The snapshot shows the last batch. */
static void
capture_for_rejects(const Definition *definition)
{
	Checkpoint last;

	give_up_check(definition->query);

	QueryPlan *plan = present_plan(definition);
	bool has_run = checkpoint_read(definition->query, list_length(definition->sources), &last);

	table_sources_alter(definition->query, table_sources_specs(definition->query, definition->sources), plan->source_columns,
						OidIsValid(definition->rejects), has_run ? last.offsets.end.positions : NULL);
}

/* The worker has gone. */
static void
apply(Alteration *alteration, bool reset, bool has_options)
{
	OwnerScope scope = owner_enter(definition_owner(alteration->definition), alteration->definition->settings);
	Oid old_rejects = alteration->definition->rejects;

	if (alteration->sets_rejects)
		rejects_table_set(alteration->definition, alteration->rejects);
	if (reset && alteration->definition->rejects == old_rejects)
		rejects_table_empty(alteration->definition);
	if (reset)
		reset_query(alteration);
	else
	{
		PushActiveSnapshot(GetLatestSnapshot());
		if (redefines(alteration))
			redefine_query(alteration);
		else if (has_options)
			apply_options(alteration);
		if (alteration->sets_rejects && !redefines(alteration))
			capture_for_rejects(alteration->definition);
		PopActiveSnapshot();
	}
	if (alteration->rejects != NULL)
		destination_check_links(alteration->definition);
	owner_leave(&scope);
}

/* Names are looked up as the caller sees them. */
static void
read_definition_arguments(FunctionCallInfo fcinfo, Alteration *alteration, bool reset)
{
	const Definition *definition = alteration->definition;

	if (!PG_ARGISNULL(ARG_OUTPUT_MODE))
		alteration->mode = output_mode_parse(argument_text(fcinfo, ARG_OUTPUT_MODE, "output_mode"));
	if (!reset && alteration->mode != OUTPUT_DEFAULT && alteration->mode != output_mode_parse(definition->output_mode))
		refuse_without_reset(definition->name, "the output mode", psprintf("Old: %s. New: %s.", definition->output_mode, output_mode_name(alteration->mode)));
	if (!PG_ARGISNULL(ARG_QUERY))
	{
		alteration->query = select_parse(argument_text(fcinfo, ARG_QUERY, "query"));
		select_check(alteration->query);
	}
	if (!PG_ARGISNULL(ARG_SOURCES))
		alteration->specs = source_specs_resolve(PG_GETARG_ARRAYTYPE_P(ARG_SOURCES),
												 alteration->query != NULL ? alteration->query : view_read(definition->view), &alteration->nsources);
}

Datum
streaming_alter_query(PG_FUNCTION_ARGS)
{
	bool reset = DatumGetBool(argument_required(fcinfo, ARG_RESET, "reset"));
	Definition *definition = argument_locked_query(fcinfo, "alter_query", NO_DEADLINE, false);

	definition_check_format(definition);
	if (!reset)
		fingerprint_check_format(definition->fingerprint);

	Alteration alteration = {.definition = definition, .caller = GetUserId(), .old_home = state_home_of(definition)};
	RunState state;

	alteration.may_retract = output_mode_parse(definition->output_mode) == OUTPUT_UPDATE && options_parse(definition->options).state_ttl == 0;
	read_definition_arguments(fcinfo, &alteration, reset);
	if (!reset && !redefines(&alteration) && PG_ARGISNULL(ARG_TRIGGER) && PG_ARGISNULL(ARG_OPTIONS))
		PG_RETURN_VOID();
	if (reset || redefines(&alteration))
		refuse_change_on_one_node(definition);

	slots_require();
	restore_require_finished();
	if (!PG_ARGISNULL(ARG_TRIGGER))
		definition->trigger = batch_trigger_format(batch_trigger_parse(argument_text(fcinfo, ARG_TRIGGER, "trigger")));
	if (!PG_ARGISNULL(ARG_OPTIONS))
	{
		merge_options(definition, PG_GETARG_JSONB_P(ARG_OPTIONS), reset);
		alteration.rejects = rejects_table_name(options_parse(PG_GETARG_JSONB_P(ARG_OPTIONS)).rejects);
		alteration.sets_rejects = alteration.rejects != NULL || (OidIsValid(definition->rejects) && options_parse(definition->options).rejects == NULL);
	}
	if (options_provider(definition->options) != alteration.old_home.provider)
		state_provider_load(options_provider(definition->options));

	/* A worker may finish or fail as it goes, so its run is read afterwards. */
	control_halt(definition, NO_DEADLINE);
	state = run_read(definition->query).state;
	apply(&alteration, reset, !PG_ARGISNULL(ARG_OPTIONS));
	table_sources_limit_backlog(definition->query, options_parse(definition->options).max_backlog_bytes);
	definition_update(definition);
	CommandCounterIncrement();

	if (state == RUN_WANTED || (reset && state == RUN_FAILED))
	{
		pg_uuid_t start_id = uuid_random();

		run_request_start(definition->query, &start_id);
		control_launch(definition, WARNING);
	}
	else if (state == RUN_FAILED)
		ereport(NOTICE,
				errmsg("streaming query \"%s\" has failed, and is not running", definition->name),
				errhint("Run it again with streaming.start_query(%s).", quote_literal_cstr(definition->name)));
	PG_RETURN_VOID();
}
