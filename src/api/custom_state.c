/*
 * The SQL functions by which a function that keeps custom state learns of its call.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "operator/custom/call.h"
#include "runtime/compat.h"

SQL_FUNCTION(streaming_state);
SQL_FUNCTION(streaming_watermark);
SQL_FUNCTION(streaming_fired_event_timer);
SQL_FUNCTION(streaming_fired_processing_timer);
SQL_FUNCTION(streaming_pending_event_timers);
SQL_FUNCTION(streaming_pending_processing_timers);

/* NULL in a session, which may try the function by itself.  In a worker, that answer would be taken for the query's. */
static const CurrentCall *
call_for(FunctionCallInfo fcinfo)
{
	if (current_call() == NULL && IsBackgroundWorker)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot call streaming.%s() outside a function that keeps custom state", get_func_name(fcinfo->flinfo->fn_oid)),
				errhint("Call it in the arguments or the body of the function that takes streaming.new_rows()."));
	return current_call();
}

Datum
streaming_state(PG_FUNCTION_ARGS)
{
	const CurrentCall *call = call_for(fcinfo);

	if (call != NULL)
	{
		Form_pg_attribute state = TupleDescAttr(call->spec->result, call->spec->state_field);

		custom_check_state_type(call->spec, get_fn_expr_argtype(fcinfo->flinfo, 0));
		if (!call->state.isnull)
			return datumCopy(call->state.value, state->attbyval, state->attlen);
	}
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

Datum
streaming_watermark(PG_FUNCTION_ARGS)
{
	const CurrentCall *call = call_for(fcinfo);

	if (call == NULL || call->watermark == NO_WATERMARK)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(time_as_type(call->watermark, timer_type(call->spec, EVENT_TIMER), TIMESTAMPTZOID));
}

/* A misspelled field would otherwise be output, and its timer never fire. */
static const CurrentCall *
call_with_timers(FunctionCallInfo fcinfo, TimerKind kind)
{
	const CurrentCall *call = call_for(fcinfo);

	if (call != NULL)
		custom_check_has_timers(call->spec, kind);
	return call;
}

static Datum
fired_timer(FunctionCallInfo fcinfo, TimerKind kind)
{
	const CurrentCall *call = call_with_timers(fcinfo, kind);

	if (call == NULL || call->fired_kind != kind)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(time_as_type(call->fired, timer_type(call->spec, kind), TIMESTAMPTZOID));
}

static Datum
pending_timers(FunctionCallInfo fcinfo, TimerKind kind)
{
	const CurrentCall *call = call_with_timers(fcinfo, kind);

	if (call == NULL)
		return timers_to_array((Timers){0}, TIMESTAMPTZOID, TIMESTAMPTZOID);
	return timers_to_array(call->pending[kind], timer_type(call->spec, kind), TIMESTAMPTZOID);
}

Datum
streaming_fired_event_timer(PG_FUNCTION_ARGS)
{
	return fired_timer(fcinfo, EVENT_TIMER);
}

Datum
streaming_fired_processing_timer(PG_FUNCTION_ARGS)
{
	return fired_timer(fcinfo, PROCESSING_TIMER);
}

Datum
streaming_pending_event_timers(PG_FUNCTION_ARGS)
{
	return pending_timers(fcinfo, EVENT_TIMER);
}

Datum
streaming_pending_processing_timers(PG_FUNCTION_ARGS)
{
	return pending_timers(fcinfo, PROCESSING_TIMER);
}
