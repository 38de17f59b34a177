/*
 * streaming.read_state().
 *
 * The definition, the commit log and the state are all read under the statement's
 * snapshot, so they agree with each other and with the sink, and no batch waits.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "api/arguments.h"
#include "api/state_json.h"
#include "api/watch.h"
#include "catalog/batch_log.h"
#include "plan/readers.h"
#include "runtime/owner.h"
#include "source/table_source.h"
#include "state/allowance.h"
#include "state/custody.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/rights.h"

enum
{
	ARG_NAME,
	ARG_OPERATOR,
	ARG_VERSION
};

SQL_FUNCTION(streaming_read_state);

static void
check_operator(const Definition *definition, const QueryPlan *plan, int operator_id)
{
	StringInfoData known;
	ListCell *cell;

	if (operator_id >= 0 && operator_id < list_length(plan->states))
		return;
	initStringInfo(&known);
	foreach(cell, plan->states)
		appendStringInfo(&known, "%s%d (%s)", known.len > 0 ? ", " : "", foreach_current_index(cell), ((OperatorState *) lfirst(cell))->name);
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("streaming query \"%s\" has no stateful operator %d", definition->name, operator_id),
			plan->states == NIL ? errdetail("It keeps no state.") : errdetail("Valid values of operator_id: %s.", known.data),
			errhint("streaming.explain() shows the operators."));
}

static int64
choose_version(FunctionCallInfo fcinfo, const Definition *definition)
{
	LogRange batches = commit_log_range(definition->query);
	long long oldest = Max(batches.first + 1, definition->moved_version);
	long long latest = batches.last + 1;
	long long version = PG_ARGISNULL(ARG_VERSION) ? latest : PG_GETARG_INT64(ARG_VERSION);

	if (version == 0 || (version >= oldest && version <= latest))
		return version;
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("version %lld of the state of streaming query \"%s\" is not retained", version, definition->name),
			latest == 0 ? errdetail("No batch has committed, so there is only version 0.") :
						  errdetail("The retained versions are %lld to %lld.", oldest, latest),
			version > batches.first && version < definition->moved_version ?
				errhint("A change of state_provider, of partitions, or of what the SELECT stores, keeps only the latest version.") :
				errhint("Batch N writes version N + 1, and the option retain_batches sets how many are kept."));
}

static void
read_operator(ReturnSetInfo *result, const Definition *definition, const QueryPlan *plan, int operator_id, int64 version)
{
	StateRequest request = {
		.id = {.query = definition->query, .operator_id = operator_id},
		.provider = state_custodian(definition->query, options_provider(definition->options)),
		.mode = PROVIDER_READ,
		.version = version,
		.partitions = options_parse(definition->options).partitions,
		.route = ((const OperatorState *) list_nth(plan->states, operator_id))->route,
	};
	ListCell *cell;

	state_allowance_refresh();
	foreach(cell, plan_state_readers(plan, operator_id))
	{
		StateReader *reader = lfirst(cell);

		request.id.name = reader->store_name;
		request.schema = reader->schema;
		state_json_add_store(result, reader, &request);
	}
}

Datum
streaming_read_state(PG_FUNCTION_ARGS)
{
	Definition *latest = argument_query(fcinfo, ACCESS_MANAGE);
	int operator_id = DatumGetInt32(argument_required(fcinfo, ARG_OPERATOR, "operator_id"));
	Oid caller = GetUserId();
	OwnerScope scope = query_enter(latest);
	Definition *visible = definition_read_under(latest->query, GetActiveSnapshot());
	Definition *definition = visible != NULL ? visible : latest;
	QueryPlan *plan;
	int64 version;

	if (definition->view != latest->view)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("streaming query \"%s\" got another SELECT after this snapshot was taken", definition->name),
				errhint("Try again in a new transaction."));
	plan = definition_plan(definition, table_sources_open(definition->query, false), false);
	rights_check_state(definition, caller);
	check_operator(definition, plan, operator_id);
	version = choose_version(fcinfo, definition);
	InitMaterializedSRF(fcinfo, 0);
	if (version > 0)
		read_operator((ReturnSetInfo *) fcinfo->resultinfo, definition, plan, operator_id, version);
	owner_leave(&scope);
	return (Datum) 0;
}
