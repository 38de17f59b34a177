/*
 * Aggregates that keep their own transition state: as a stored value, or, for
 * type internal, in its serial form, with the server major that wrote it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "operator/aggregates/encoding.h"
#include "operator/aggregates/support.h"
#include "operator/aggregates/upgrade.h"
#include "vector/stored.h"

typedef struct TransitionAggregate
{
	Aggregate base;
	SupportFunctions *support;
	StoredType *stored_type; /* NULL for type internal */
} TransitionAggregate;

static void
transition_accumulate(Aggregate *base, char **live, const Vector *arguments, int count)
{
	SupportFunctions *support = ((TransitionAggregate *) base)->support;
	NullableDatum *inputs = support_inputs(support);

	for (int i = 0; i < count; i++)
	{
		for (int j = 0; j < support->ninputs; j++)
		{
			inputs[j].value = arguments[j].values[i];
			inputs[j].isnull = vector_is_null(&arguments[j], i);
		}
		support_advance(support, aggregate_state(base, live[i]));
		ResetExprContext(base->memory->call);
	}
}

static void
transition_merge(Aggregate *base, char **into, char **from, int count)
{
	TransitionAggregate *self = (TransitionAggregate *) base;

	for (int i = 0; i < count; i++)
	{
		Transition *state = aggregate_state(base, into[i]);
		const Transition *other = aggregate_state(base, from[i]);

		CHECK_FOR_INTERRUPTS();
		if (self->stored_type != NULL)
			support_combine(self->support, state, other);
		else
		{
			/* Only a copy is safe from the combine function, and this is the one way to make it. */
			bytea *serial = support_serialize(self->support, other);

			if (serial != NULL)
				support_combine_serial(self->support, state, serial);
		}
		ResetExprContext(base->memory->call);
	}
}

static void
transition_write(Aggregate *base, void *state, StringInfo out)
{
	TransitionAggregate *self = (TransitionAggregate *) base;
	const Transition *transition = state;
	bytea *serial = self->stored_type == NULL ? support_serialize(self->support, transition) : NULL;

	if (serial != NULL)
	{
		put_unsigned(out, STATE_TAG_SERIAL);
		put_unsigned(out, PG_MAJORVERSION_NUM);
		put_varlena(out, serial);
	}
	else if (self->stored_type != NULL && transition->status == TRANSITION_VALUE)
	{
		put_unsigned(out, STATE_TAG_VALUE);
		stored_value_write(self->stored_type, transition->value, out);
	}
	else
		put_unsigned(out, transition->status == TRANSITION_INITIAL ? STATE_TAG_EMPTY : STATE_TAG_NULL);
	ResetExprContext(base->memory->call);
}

static void
transition_read(Aggregate *base, void *state, StringInfo in)
{
	TransitionAggregate *self = (TransitionAggregate *) base;
	int64 tag = get_count(in);

	if (tag == STATE_TAG_NULL)
		support_assign(self->support, state, (NullableDatum){.isnull = true});
	else if (tag == STATE_TAG_VALUE && self->stored_type != NULL)
		support_assign(self->support, state, (NullableDatum){.value = stored_value_read(self->stored_type, in)});
	else if (tag == STATE_TAG_VALUE)
	{
		bytea *serial = upgrade_value_to_serial(base->function, in);

		if (serial == NULL)
			report_unexpected_tag(base->function, tag);
		support_combine_serial(self->support, state, serial);
	}
	else if (tag == STATE_TAG_SERIAL && self->stored_type == NULL)
	{
		int64 major = get_count(in);

		if (!upgrade_can_deserialize(self->support->deserialize->flinfo->fn_oid, major))
			report_other_major(base->function, major);
		support_combine_serial(self->support, state, get_varlena(in));
	}
	else if (tag != STATE_TAG_EMPTY)
		report_unexpected_tag(base->function, tag);
	ResetExprContext(base->memory->call);
}

static void
transition_finalize(Aggregate *base, char **live, int count, Vector *result)
{
	SupportFunctions *support = ((TransitionAggregate *) base)->support;
	MemoryContext target = MemoryContextSwitchTo(base->memory->call->ecxt_per_tuple_memory);

	for (int i = 0; i < count; i++)
	{
		NullableDatum value = support_finalize(support, aggregate_state(base, live[i]), NULL, target);

		result->values[i] = value.value;
		result->nulls[i] = value.isnull;
		ResetExprContext(base->memory->call);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(target);
}

static const AggregateMethods transition_methods = {
	.tier = "transition state",
	.state_size = sizeof(Transition),
	.accumulate = transition_accumulate,
	.merge = transition_merge,
	.write = transition_write,
	.read = transition_read,
	.finalize = transition_finalize,
};

/*
 * Might the serial form hold an OID that a restore changes?  It can when the
 * values do, and a polymorphic aggregate may note the type that it was given.
 */
static bool
serial_may_hold_oids(const Aggref *aggref)
{
	Oid *declared;
	int ndeclared;
	bool is_polymorphic = false;
	ListCell *cell;

	get_func_signature(aggref->aggfnoid, &declared, &ndeclared);
	for (int i = 0; i < ndeclared; i++)
		is_polymorphic |= get_typtype(declared[i]) == TYPTYPE_PSEUDO;

	foreach(cell, aggref->aggargtypes)
	{
		Oid type = lfirst_oid(cell);

		if ((is_polymorphic && type >= FirstGenbkiObjectId) || !stored_type_is_raw(stored_type_create(type, -1)))
			return true;
	}
	return false;
}

static bool
can_serialize(const SupportFunctions *support)
{
	/* These have a serial form only in some majors, and it is no smaller than their inputs. */
	switch (support->aggref->aggfnoid)
	{
		case F_ARRAY_AGG_ANYARRAY:
		case F_ARRAY_AGG_ANYNONARRAY:
		case F_STRING_AGG_BYTEA_BYTEA:
		case F_STRING_AGG_TEXT_TEXT:
			return false;
		default:
			return support->serialize != NULL && support->combine != NULL &&
				   !serial_may_hold_oids(support->aggref);
	}
}

Aggregate *
transition_aggregate_create(SupportFunctions *support)
{
	const Aggref *aggref = support->aggref;
	bool is_internal = support->state_type == INTERNALOID;
	TransitionAggregate *self;

	if (aggref->aggkind != AGGKIND_NORMAL || aggref->aggorder != NIL || aggref->aggdistinct != NIL ||
		(is_internal && !can_serialize(support)))
		return NULL;

	self = palloc0(sizeof(TransitionAggregate));
	self->base.methods = &transition_methods;
	self->base.skips_nulls = support_skips_nulls(support);
	self->base.can_merge = support->combine != NULL;

	/* A parallel plan would also deal out the rows in any order. */
	self->base.suits_panes = self->base.can_merge && func_parallel(aggref->aggfnoid) == PROPARALLEL_SAFE;
	self->support = support;
	if (!is_internal)
		self->stored_type = stored_type_create(support->state_type, -1);
	return &self->base;
}
