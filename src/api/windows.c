/*
 * What tumble, hop and session run when PostgreSQL evaluates them itself.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/timestamp.h"

#include "operator/window_shape.h"
#include "runtime/compat.h"

SQL_FUNCTION(streaming_tumble_start);
SQL_FUNCTION(streaming_hop_starts);
SQL_FUNCTION(streaming_window_end);
SQL_FUNCTION(streaming_session);
SQL_FUNCTION(streaming_keep_second);

static const Interval *
interval_argument(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : PG_GETARG_INTERVAL_P(number);
}

static bool
has_finite_time(FunctionCallInfo fcinfo)
{
	return !PG_ARGISNULL(0) && !TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMP(0));
}

/* (time, size, start_offset, timezone) */
Datum
streaming_tumble_start(PG_FUNCTION_ARGS)
{
	const Interval *size = interval_argument(fcinfo, 1);
	WindowShape shape = window_shape(size, size, interval_argument(fcinfo, 2), !PG_ARGISNULL(3));
	Timestamp start;

	if (!has_finite_time(fcinfo) || windows_of(&shape, PG_GETARG_TIMESTAMP(0), &start) == 0)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMP(start);
}

typedef struct HopStarts
{
	Timestamp first;
	int64 slide;
} HopStarts;

/* (time, size, slide, start_offset, timezone) */
Datum
streaming_hop_starts(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;

	if (SRF_IS_FIRSTCALL())
	{
		WindowShape shape = window_shape(interval_argument(fcinfo, 1), interval_argument(fcinfo, 2),
										 interval_argument(fcinfo, 3), !PG_ARGISNULL(4));

		call = SRF_FIRSTCALL_INIT();

		HopStarts *starts = MemoryContextAllocZero(call->multi_call_memory_ctx, sizeof(HopStarts));

		starts->slide = shape.slide;
		call->user_fctx = starts;
		call->max_calls = has_finite_time(fcinfo) ? windows_of(&shape, PG_GETARG_TIMESTAMP(0), &starts->first) : 0;
	}
	call = SRF_PERCALL_SETUP();
	if (call->call_cntr == call->max_calls)
		SRF_RETURN_DONE(call);

	const HopStarts *starts = call->user_fctx;
	Timestamp start = starts->first + (int64) call->call_cntr * starts->slide;

	SRF_RETURN_NEXT(call, TimestampGetDatum(start));
}

/* (start, size).  The + operator would give days the length of the session's. */
Datum
streaming_window_end(PG_FUNCTION_ARGS)
{
	const Interval none = {0};
	const Interval *size = PG_GETARG_INTERVAL_P(1);
	WindowShape shape = window_shape(size, size, &none, false);
	Timestamp start = PG_GETARG_TIMESTAMP(0);

	if (start < MIN_TIMESTAMP || start >= END_TIMESTAMP - shape.size)
		window_out_of_range();
	PG_RETURN_TIMESTAMP(start + shape.size);
}

Datum
streaming_session(PG_FUNCTION_ARGS)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("streaming.session() can be used only in a streaming query"),
			 errdetail("A row's session depends on the other rows of its group."),
			 errhint("Pass the SELECT to streaming.create_query().")));
}

Datum
streaming_keep_second(PG_FUNCTION_ARGS)
{
	PG_RETURN_DATUM(PG_GETARG_DATUM(1));
}
