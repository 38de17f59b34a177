/*
 * Each of a scout's errands has a transaction of its own, so that trouble in one leaves the others done.
 */
#include "postgres.h"

#include "capture/restore.h"
#include "runtime/attempt.h"
#include "runtime/wake.h"
#include "worker/errand.h"
#include "worker/worker.h"

/* A half-restored database may have chunks, and not yet the logs that say they were read. */
List *
errand_list(List *(*list)(void) )
{
	MemoryContext context = CurrentMemoryContext;
	List *items;

	begin_own_transaction(context);
	items = definitions_exist() && !restore_is_announced() ? list() : NIL;
	end_own_transaction(context);
	return items;
}

void
errand_run(void (*errand)(void *), void *argument, const char *purpose)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *error;

	begin_own_transaction(NULL);
	error = attempt_step(errand, argument, ERRAND_LOCK_TIMEOUT_MS, ATTEMPT_KEEP);
	if (error != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		slots_request_scout();
	else if (error != NULL && definitions_exist()) /* the extension may have been dropped meanwhile */
		ereport(WARNING, errcode(error->sqlerrcode), errmsg("could not %s: %s", purpose, error->message));
	end_own_transaction(context);
}
