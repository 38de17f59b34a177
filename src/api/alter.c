/*
 * streaming.alter_query(): its arguments, its options, and the order of its steps.
 *
 * All that takes time comes before the sources are registered, which locks
 * writers out.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "api/alter.h"
#include "api/arguments.h"
#include "api/citus_guard.h"
#include "api/fan_out_guard.h"
#include "api/rejects.h"
#include "capture/restore.h"
#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "catalog/run.h"
#include "catalog/view.h"
#include "plan/fingerprint.h"
#include "runtime/owner.h"
#include "sink/two_phase.h"
#include "source/table_source.h"
#include "worker/batch_trigger.h"
#include "worker/checkpoint.h"
#include "worker/control.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/output_mode.h"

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

SQL_FUNCTION(streaming_alter_query);

static void
merge_options(Definition *definition, Jsonb *given, bool reset)
{
	QueryOptions before = options_parse(definition->options);

	definition->options = options_merge(definition->options, given);

	QueryOptions after = options_parse(definition->options);
	const char *changed = options_change_of_state(before, after);

	if (before.greatest_watermark != after.greatest_watermark || before.state_ttl != after.state_ttl ||
		strcmp(before.watermark_column != NULL ? before.watermark_column : "", after.watermark_column != NULL ? after.watermark_column : "") != 0)
		fan_out_guard_query(definition, "change watermark_policy, watermark_column or state_ttl of");
	if (changed != NULL && !reset)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change option \"%s\" of streaming query \"%s\" and keep its state", changed, definition->name),
				errhint("Also pass reset => true, which empties the sink and starts over."));
}

/* Nothing tells one node's rows in the sink from another's. */
static void
refuse_change_on_one_node(const Definition *definition)
{
	if (options_in_cluster(definition->options) || (citus_manages(definition->sink) && options_parse(definition->options).shards != SHARDS_ALL))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot reset or redefine streaming query \"%s\" on one node", definition->name),
				errdetail("Other nodes add to the same result."),
				errhint("On the coordinator, start over with streaming.citus_reset_query(), or drop the query and create it again."));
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

	/* A batch that is still prepared on another node would add its rows after they have been deleted. */
	if (reset && (citus_manages(alteration->definition->sink) || citus_manages(old_rejects)))
		two_phase_settle();
	if (alteration->sets_rejects)
		rejects_table_set(alteration->definition, alteration->rejects);
	if (reset && alteration->definition->rejects == old_rejects)
		rejects_table_empty(alteration->definition);
	if (reset)
		reset_query(alteration);
	else
	{
		PushActiveSnapshot(GetLatestSnapshot());
		if (alteration_redefines(alteration))
			redefine_query(alteration);
		else if (has_options)
			apply_options(alteration);
		if (alteration->sets_rejects && !alteration_redefines(alteration))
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
	if (!reset && !alteration_redefines(&alteration) && PG_ARGISNULL(ARG_TRIGGER) && PG_ARGISNULL(ARG_OPTIONS))
		PG_RETURN_VOID();
	if (reset || alteration_redefines(&alteration))
	{
		refuse_change_on_one_node(definition);
		citus_guard_merge(definition, "reset or redefine", "citus_reset_query");
		fan_out_guard_query(definition, reset ? "reset" : "redefine");
	}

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
