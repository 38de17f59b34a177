/*
 * Asking what DDL means for a query, from the session that runs the DDL.
 */
#include "postgres.h"

#include "storage/proc.h"

#include "api/plan_check.h"
#include "runtime/attempt.h"
#include "runtime/owner.h"
#include "source/table_source.h"
#include "worker/definition_plan.h"

typedef struct Question
{
	const Definition *query;
	Oid owner;
	PlanCheck check;
	const void *argument;
	char *hint;
} Question;

static void
answer(void *argument)
{
	Question *question = argument;
	const Definition *query = question->query;
	OwnerScope scope = owner_enter(question->owner, query->settings);
	QueryPlan *plan = definition_plan_unchecked(query, table_sources_open(query->query, false));

	question->hint = question->check(query, plan, question->argument);
	owner_leave(&scope);
}

char *
check_plan(const Definition *query, PlanCheck check, const void *argument)
{
	Question question = {query, definition_owner(query), check, argument};
	ErrorData *error = OidIsValid(question.owner) ? attempt_step(answer, &question, LockTimeout, ATTEMPT_UNDO) : NULL;

	if (error != NULL && (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
						  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(error);
	return question.hint;
}
