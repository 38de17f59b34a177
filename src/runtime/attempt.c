/*
 * Running a step that may fail, or meet a lock, without failing the caller.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/resowner.h"

#include "runtime/attempt.h"

static bool
concerns_the_caller(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
		   error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

ErrorData *
attempt_subtransaction(void (*step)(void *), void *argument, AttemptEnd end)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		step(argument);

		/* A timeout can expire just as a lock is granted. */
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (error == NULL && end == ATTEMPT_KEEP)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
attempt_step(void (*step)(void *), void *argument, int lock_timeout_ms, AttemptEnd end)
{
	int configured_timeout = LockTimeout;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		LockTimeout = lock_timeout_ms;
		error = attempt_subtransaction(step, argument, end);
	}
	PG_FINALLY();
	{
		LockTimeout = configured_timeout;
	}
	PG_END_TRY();

	if (error != NULL && concerns_the_caller(error))
		ReThrowError(error);
	return error;
}

void *
attempt_input(PGFunction input, const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	void *volatile value = NULL;

	PG_TRY();
	{
		value = DatumGetPointer(DirectFunctionCall3(input, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return value;
}
