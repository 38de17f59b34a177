/*
 * Some releases of PostgreSQL open a partition once more to fire an AFTER trigger
 * for a row that an apply worker has routed to it, and never close it.  The commit
 * then warns once for each row, and a parallel apply worker hangs when the warnings
 * fill its queue to the leader.  Our trigger brings that about, so we close it.
 *
 * Once a message has been applied, the worker has no table open on purpose.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "capture/apply.h"

#define MESSAGE_CONTEXT "ApplyMessageContext"

/* An update that moves a row has two. */
#define MAX_PARTITIONS 2

/* We hold a reference of our own to each until the message ends. */
static Relation partitions[MAX_PARTITIONS];
static int npartitions;
static ResourceOwner owner;
static TransactionId transaction;

static void
release_references(void *arg)
{
	int count = npartitions;

	npartitions = 0;

	/* After an error, the abort releases them. */
	if (!IsTransactionState() || GetCurrentTransactionIdIfAny() != transaction || CurrentResourceOwner != owner)
		return;
	for (int i = 0; i < count; i++)
	{
		if (partitions[i]->rd_refcnt > 1)
			RelationDecrementReferenceCount(partitions[i]);
		RelationClose(partitions[i]);
	}
}

void
apply_release_partition(FunctionCallInfo trigger_call)
{
	static MemoryContextCallback callback = {.func = release_references};
	MemoryContext context = trigger_call->flinfo->fn_mcxt;
	Relation partition = ((TriggerData *) trigger_call->context)->tg_relation;

	/* Not in the initial copy, nor in a statement that another trigger runs. */
	if (context == NULL || strcmp(context->name, MESSAGE_CONTEXT) != 0)
		return;
	if (npartitions == MAX_PARTITIONS || (npartitions > 0 && partitions[0] == partition))
		return;
	owner = CurrentResourceOwner;
	transaction = GetCurrentTransactionId();
	RelationIncrementReferenceCount(partition);
	partitions[npartitions++] = partition;
	if (npartitions == 1)
		MemoryContextRegisterResetCallback(context, &callback);
}
