/*
 * A set of aggregates: picks each one's tier, lays out their states, and gives
 * each the rows that pass its filter.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "operator/aggregates/set.h"
#include "operator/aggregates/subtracting.h"

#if PG_VERSION_NUM >= 170000
#define current_local_transaction() (MyProc->vxid.lxid)
#else
#define current_local_transaction() (MyProc->lxid)
#endif

static Operand *
operands_create(List *expressions)
{
	Operand *operands = palloc0(list_length(expressions) * sizeof(Operand));
	ListCell *cell;

	foreach(cell, expressions)
	{
		Operand *operand = &operands[foreach_current_index(cell)];
		Node *node = lfirst(cell);

		if (IsA(node, TargetEntry))
			node = (Node *) ((TargetEntry *) node)->expr;
		if (IsA(node, Var))
			operand->column = ((Var *) node)->varattno - 1;
		else if (IsA(node, Const))
		{
			Const *constant = (Const *) node;
			Datum value = constant->constisnull ? 0 : vector_flatten(constant->constvalue, constant->constlen);

			operand->column = -1;
			operand->constant = vector_create();
			for (int i = 0; i < VECTOR_ROWS; i++)
				operand->constant.values[i] = value;
			memset(operand->constant.nulls, constant->constisnull, VECTOR_ROWS);
		}
		else
			elog(ERROR, "unexpected node type %d in an aggregate", (int) nodeTag(node));
	}
	return operands;
}

static inline Vector
operand_vector(const Operand *operand, const Rows *rows)
{
	return operand->column < 0 ? operand->constant : rows->columns[operand->column];
}

typedef enum BestTier
{
	BEST_SUBTRACTING,
	BEST_NATIVE,
	BEST_TRANSITION
} BestTier;

static Aggregate *
first_that_keeps(const Aggref *aggref, Aggregate *(*const *makers)(Oid function), int count)
{
	Aggregate *aggregate = NULL;

	if (aggref->aggdistinct != NIL || aggref->aggorder != NIL)
		return NULL;
	for (int i = 0; i < count && aggregate == NULL; i++)
		aggregate = makers[i](aggref->aggfnoid);
	return aggregate;
}

static Aggregate *
subtracting_aggregate(const Aggref *aggref)
{
	static Aggregate *(*const makers[])(Oid) = {integer_total_create, numeric_total_create, float_total_create, interval_total_create};
	Aggregate *aggregate = first_that_keeps(aggref, makers, lengthof(makers));

	return aggregate != NULL ? aggregate : dependent_value_create(aggref);
}

static Aggregate *
native_aggregate(const Aggref *aggref)
{
	static Aggregate *(*const makers[])(Oid) = {integer_aggregate_create, float_aggregate_create, numeric_aggregate_create};

	return first_that_keeps(aggref, makers, lengthof(makers));
}

/* The native states that do not subtract are those of min and max, to which copies of a row make no difference. */
bool
aggregate_set_takes_weights(const Aggref *aggref, bool only_inserts)
{
	return subtracting_aggregate(aggref) != NULL || (only_inserts && native_aggregate(aggref) != NULL);
}

static Aggregate *
choose_tier(SupportFunctions *support, BestTier best)
{
	Aggregate *aggregate = best == BEST_SUBTRACTING ? subtracting_aggregate(support->aggref) : NULL;

	if (aggregate == NULL && best != BEST_TRANSITION)
		aggregate = native_aggregate(support->aggref);
	if (aggregate == NULL)
		aggregate = transition_aggregate_create(support);
	return aggregate != NULL ? aggregate : inputs_aggregate_create(support);
}

static void
member_init(Member *member, Aggref *original, AggregateMemory *memory, BestTier best)
{
	Aggref *aggref;

	member->support = support_create(original, memory);
	member->aggregate = choose_tier(member->support, best);
	aggref = member->support->aggref;
	member->narguments = list_length(aggref->args);
	member->arguments = operands_create(aggref->args);
	member->ndirect = list_length(aggref->aggdirectargs);
	member->direct = operands_create(aggref->aggdirectargs);
	if (aggref->aggfilter != NULL)
		member->filter = operands_create(list_make1(aggref->aggfilter));
}

static void
lay_out_states(AggregateSet *set)
{
	set->live_size = MAXALIGN(set->absence_bytes);
	for (int i = 0; i < set->nmembers; i++)
	{
		Aggregate *aggregate = set->members[i].aggregate;

		aggregate->function = set->members[i].support->aggref->aggfnoid;
		aggregate->memory = &set->memory;
		aggregate->offset = set->live_size;
		set->live_size += MAXALIGN(aggregate->methods->state_size);
	}
}

static AggregateSet *
set_create(List *aggrefs, BestTier best)
{
	AggregateSet *set = palloc0(sizeof(AggregateSet));
	int widest = 0;

	set->context = CurrentMemoryContext;
	set->format = best != BEST_TRANSITION ? FORMAT_NATIVE : FORMAT_GENERAL;
	set->memory.executor = CreateExecutorState();
	set->memory.batch = CreateStandaloneExprContext();
	set->memory.replay = CreateStandaloneExprContext();
	set->memory.call = CreateStandaloneExprContext();
	set->stored_memory = AllocSetContextCreate(set->context, "streaming stored aggregates", ALLOCSET_DEFAULT_SIZES);
	set->result_memory = AllocSetContextCreate(set->context, "streaming aggregate results", ALLOCSET_DEFAULT_SIZES);

	set->nmembers = list_length(aggrefs);
	set->members = palloc0(set->nmembers * sizeof(Member));
	for (int i = 0; i < set->nmembers; i++)
	{
		Member *member = &set->members[i];

		member_init(member, list_nth_node(Aggref, aggrefs, i), &set->memory, best);
		widest = Max(widest, Max(member->narguments, member->ndirect));
	}
	lay_out_states(set);

	set->views = palloc(widest * sizeof(Vector));
	set->rooms = palloc(widest * sizeof(Vector));
	for (int i = 0; i < widest; i++)
		set->rooms[i] = vector_create();
	return set;
}

AggregateSet *
aggregate_set_create(List *aggrefs, bool use_native)
{
	return set_create(aggrefs, use_native ? BEST_NATIVE : BEST_TRANSITION);
}

AggregateSet *
aggregate_set_create_weighted(List *aggrefs)
{
	return set_create(aggrefs, BEST_SUBTRACTING);
}

void
aggregate_set_allow_absence(AggregateSet *set)
{
	set->absence_bytes = BITMAPLEN(set->nmembers);
	lay_out_states(set);
}

Size
aggregate_set_live_size(const AggregateSet *set)
{
	return set->live_size;
}

MemoryContext
aggregate_set_batch_memory(const AggregateSet *set)
{
	return set->memory.batch->ecxt_per_tuple_memory;
}

const char *
aggregate_set_tier(const AggregateSet *set, int index)
{
	return set->members[index].aggregate->methods->tier;
}

bool
aggregate_set_replay_can_fail(const AggregateSet *set, int index)
{
	return set->members[index].aggregate->replay_can_fail;
}

int
aggregate_set_filter_column(const AggregateSet *set, int index)
{
	return set->members[index].filter != NULL ? set->members[index].filter->column : -1;
}

bool
aggregate_set_can_merge(const AggregateSet *set)
{
	for (int i = 0; i < set->nmembers; i++)
		if (!set->members[i].aggregate->can_merge)
			return false;
	return true;
}

bool
aggregate_set_suits_panes(const AggregateSet *set)
{
	for (int i = 0; i < set->nmembers; i++)
		if (!set->members[i].aggregate->suits_panes)
			return false;
	return true;
}

void
aggregate_set_need_merge(AggregateSet *set)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);

	for (int i = 0; i < set->nmembers; i++)
		if (!set->members[i].aggregate->can_merge)
			set->members[i].aggregate = inputs_aggregate_create(set->members[i].support);
	lay_out_states(set);
	MemoryContextSwitchTo(caller);
}

MemoryContext
aggregate_set_enter(AggregateSet *set)
{
	CHECK_FOR_INTERRUPTS();
	set->transaction = current_local_transaction();
	set->subtransaction = GetCurrentSubTransactionId();
	ResetExprContext(set->memory.call);
	return MemoryContextSwitchTo(set->memory.call->ecxt_per_tuple_memory);
}

static inline bool
has_nulls(const Vector *vector, int count)
{
	return vector->nulls != NULL && memchr(vector->nulls, true, count) != NULL;
}

/* Lists the rows that the member takes, unless it takes all, and returns how many. */
static int
select_rows(AggregateSet *set, const Member *member, const Rows *rows)
{
	int nchecked = member->aggregate->skips_nulls ? member->support->ninputs : 0;
	bool skipped[VECTOR_ROWS];
	bool takes_all = member->filter == NULL;
	int count = 0;

	for (int j = 0; j < nchecked && takes_all; j++)
		takes_all = !has_nulls(&set->views[j], rows->count);
	if (takes_all)
		return rows->count;

	if (member->filter != NULL)
	{
		/* The value of a NULL is false. */
		const Datum *passes = operand_vector(member->filter, rows).values;

		for (int i = 0; i < rows->count; i++)
			skipped[i] = !DatumGetBool(passes[i]);
	}
	else
		memset(skipped, false, rows->count);

	for (int j = 0; j < nchecked; j++)
		if (set->views[j].nulls != NULL)
			for (int i = 0; i < rows->count; i++)
				skipped[i] |= set->views[j].nulls[i];

	for (int i = 0; i < rows->count; i++)
	{
		set->selection[count] = i;
		count += !skipped[i];
	}
	return count;
}

static void
member_accumulate(AggregateSet *set, const Member *member, char **live, const Rows *rows)
{
	Aggregate *aggregate = member->aggregate;
	const int64 *weights = rows->weights;
	int count;

	if (member->ndirect > 0)
	{
		for (int j = 0; j < member->ndirect; j++)
			set->views[j] = operand_vector(&member->direct[j], rows);
		aggregate->methods->note_direct(aggregate, live, set->views, rows->count);
	}

	for (int j = 0; j < member->narguments; j++)
		set->views[j] = operand_vector(&member->arguments[j], rows);
	count = select_rows(set, member, rows);
	if (count < rows->count)
	{
		for (int j = 0; j < member->narguments; j++)
			set->views[j] = vector_gather(&set->views[j], set->selection, count, &set->rooms[j]);
		for (int i = 0; i < count; i++)
			set->selected_live[i] = live[set->selection[i]];
		for (int i = 0; weights != NULL && i < count; i++)
			set->selected_weights[i] = weights[set->selection[i]];
		live = set->selected_live;
		weights = weights != NULL ? set->selected_weights : NULL;
	}
	if (aggregate->methods->weigh != NULL)
		aggregate->methods->weigh(aggregate, live, set->views, weights, count);
	else
		aggregate->methods->accumulate(aggregate, live, set->views, count);
}

void
aggregate_set_accumulate(AggregateSet *set, char **live, const Rows *rows)
{
	MemoryContext caller = aggregate_set_enter(set);

	for (int i = 0; i < set->nmembers; i++)
		member_accumulate(set, &set->members[i], live, rows);
	MemoryContextSwitchTo(caller);
}

void
aggregate_set_merge(AggregateSet *set, char **into, char **from, int count)
{
	MemoryContext caller = aggregate_set_enter(set);

	for (int i = 0; i < set->nmembers; i++)
	{
		Aggregate *aggregate = set->members[i].aggregate;

		if (!aggregate->can_merge)
			elog(ERROR, "aggregate %u cannot be merged", aggregate->function);
		aggregate->methods->merge(aggregate, into, from, count);
	}
	if (unlikely(set->absence_bytes > 0))
		absence_merge(set, into, from, count);
	MemoryContextSwitchTo(caller);
}

void
aggregate_set_finalize(AggregateSet *set, char **live, int count, Vector *results)
{
	aggregate_set_finalize_range(set, 0, set->nmembers, live, count, results);
}

void
aggregate_set_finalize_range(AggregateSet *set, int first, int end, char **live, int count, Vector *results)
{
	MemoryContext caller = aggregate_set_enter(set);

	MemoryContextReset(set->result_memory);
	MemoryContextSwitchTo(set->result_memory);
	for (int i = first; i < end; i++)
	{
		Aggregate *aggregate = set->members[i].aggregate;

		if (unlikely(set->absence_bytes > 0))
			absence_finalize(set, i, live, count, &results[i]);
		else
			aggregate->methods->finalize(aggregate, live, count, &results[i]);
	}
	MemoryContextSwitchTo(caller);
}

/* As in the executor, callbacks do not run once an abort has released their resources. */
static void
drop_callbacks(ExprContext *context)
{
	while (context->ecxt_callbacks != NULL)
	{
		ExprContext_CB *callback = context->ecxt_callbacks;

		context->ecxt_callbacks = callback->next;
		pfree(callback);
	}
}

void
aggregate_set_reset(AggregateSet *set)
{
	/* Only an error leaves a replay unfinished. */
	drop_callbacks(set->memory.replay);
	if (set->transaction != current_local_transaction() || !SubTransactionIsActive(set->subtransaction))
		drop_callbacks(set->memory.batch);

	ReScanExprContext(set->memory.batch);
	ResetExprContext(set->memory.replay);
	ResetExprContext(set->memory.call);
	MemoryContextReset(set->stored_memory);
	MemoryContextReset(set->result_memory);
	for (int i = 0; i < set->nmembers; i++)
		support_forget_caches(set->members[i].support);
}
