/*
 * Looks up and calls an aggregate's support functions, under the rules that
 * CREATE AGGREGATE documents for strictness, initial values and memory.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "operator/aggregates/support.h"

#if PG_VERSION_NUM >= 160000
#define pg_proc_aclcheck(function, role, mode) object_aclcheck(ProcedureRelationId, function, role, mode)
#endif

static void
check_execute(Oid function, Oid role, ObjectType kind)
{
	AclResult result = pg_proc_aclcheck(function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, kind, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static Oid
function_owner(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* "call" is a FuncExpr, from which a polymorphic function learns its types. */
static FunctionCallInfo
prepare_call(SupportFunctions *support, Expr *call)
{
	FuncExpr *expression = castNode(FuncExpr, call);
	int nargs = list_length(expression->args);
	FmgrInfo *function = palloc(sizeof(FmgrInfo));
	FunctionCallInfo info = palloc0(SizeForFunctionCallInfo(nargs));

	check_execute(expression->funcid, function_owner(support->aggref->aggfnoid), OBJECT_FUNCTION);
	fmgr_info(expression->funcid, function);
	fmgr_info_set_expr((Node *) call, function);
	function->fn_mcxt = support->memory->batch->ecxt_per_tuple_memory;
	InitFunctionCallInfoData(*info, function, nargs, expression->inputcollid, (Node *) support->node, NULL);
	return info;
}

static void
prepare_calls(SupportFunctions *support, Form_pg_aggregate form, Oid *types, int ntypes)
{
	Aggref *aggref = support->aggref;
	int ndirect = list_length(aggref->aggdirectargs);
	Expr *call;

	build_aggregate_transfn_expr(types, ntypes, ndirect, aggref->aggvariadic, support->state_type,
								 aggref->inputcollid, form->aggtransfn, InvalidOid, &call, NULL);
	support->transition = prepare_call(support, call);
	support->ninputs = ntypes - ndirect;

	if (OidIsValid(form->aggcombinefn))
	{
		build_aggregate_transfn_expr(&support->state_type, 1, 0, false, support->state_type,
									 aggref->inputcollid, form->aggcombinefn, InvalidOid, &call, NULL);
		support->combine = prepare_call(support, call);
	}
	if (OidIsValid(form->aggserialfn) && OidIsValid(form->aggdeserialfn))
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &call);
		support->serialize = prepare_call(support, call);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &call);
		support->deserialize = prepare_call(support, call);
	}
	if (OidIsValid(form->aggfinalfn))
	{
		build_aggregate_finalfn_expr(types, 1 + (form->aggfinalextra ? ntypes : ndirect), support->state_type,
									 aggref->aggtype, aggref->inputcollid, form->aggfinalfn, &call);
		support->final = prepare_call(support, call);
	}
}

static NullableDatum
initial_value(HeapTuple aggregate, Oid type)
{
	NullableDatum initial = {0};
	Datum literal = SysCacheGetAttr(AGGFNOID, aggregate, Anum_pg_aggregate_agginitval, &initial.isnull);
	Oid input;
	Oid parameter;

	if (!initial.isnull)
	{
		getTypeInputInfo(type, &input, &parameter);
		initial.value = OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
	}
	return initial;
}

static AggState *
make_node(Aggref *aggref, AggregateMemory *memory)
{
	AggState *node = makeNode(AggState);

	node->ss.ps.state = memory->executor;
	node->tmpcontext = memory->call;
	node->curaggcontext = memory->batch;
	node->curpertrans = palloc0(sizeof(AggStatePerTransData));
	node->curpertrans->aggref = aggref;
	return node;
}

SupportFunctions *
support_create(Aggref *aggref, AggregateMemory *memory)
{
	SupportFunctions *support = palloc0(sizeof(SupportFunctions));
	Oid types[FUNC_MAX_ARGS];
	int ntypes = get_aggregate_argtypes(aggref, types);
	HeapTuple tuple;
	Form_pg_aggregate form;

	check_execute(aggref->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);

	support->aggref = copyObject(aggref);
	support->memory = memory;
	support->node = make_node(support->aggref, memory);
	support->state_type = resolve_aggregate_transtype(aggref->aggfnoid, form->aggtranstype, types, ntypes);
	support->aggref->aggtranstype = support->state_type;
	get_typlenbyval(support->state_type, &support->state_length, &support->state_by_value);
	get_typlenbyval(aggref->aggtype, &support->result_length, &support->result_by_value);
	support->initial = initial_value(tuple, support->state_type);
	prepare_calls(support, form, types, ntypes);
	ReleaseSysCache(tuple);
	return support;
}

void
support_forget_caches(SupportFunctions *support)
{
	FunctionCallInfo calls[] = {support->transition, support->combine, support->serialize,
								support->deserialize, support->final};

	for (int i = 0; i < lengthof(calls); i++)
		if (calls[i] != NULL)
			calls[i]->flinfo->fn_extra = NULL;
}

static inline MemoryContext
home_memory(const SupportFunctions *support)
{
	return support->node->curaggcontext->ecxt_per_tuple_memory;
}

static inline NullableDatum
as_argument(const Transition *state)
{
	return (NullableDatum){.value = state->value, .isnull = state->status != TRANSITION_VALUE};
}

static inline NullableDatum
invoke(FunctionCallInfo call)
{
	NullableDatum result;

	call->isnull = false;
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

/* Brings a value home.  An expanded object that was built there stays expanded. */
static Datum
adopt(SupportFunctions *support, Datum value)
{
	MemoryContext home = home_memory(support);
	MemoryContext caller;

	if (DatumIsReadWriteExpandedObject(value, false, support->state_length) &&
		MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == home)
		return value;

	caller = MemoryContextSwitchTo(home);
	value = datumCopy(value, false, support->state_length);
	MemoryContextSwitchTo(caller);
	return value;
}

void
support_assign(SupportFunctions *support, Transition *state, NullableDatum value)
{
	Datum old = state->value;

	if (value.isnull)
		value.value = 0;
	if (!support->state_by_value && value.value != old)
	{
		if (!value.isnull)
			value.value = adopt(support, value.value);
		if (DatumIsReadWriteExpandedObject(old, old == 0, support->state_length))
			DeleteExpandedObject(old);
		else if (old != 0)
			pfree(DatumGetPointer(old));
	}
	state->value = value.value;
	state->status = value.isnull ? TRANSITION_NULL : TRANSITION_VALUE;
}

void
support_advance(SupportFunctions *support, Transition *state)
{
	FunctionCallInfo call = support->transition;
	bool is_strict = call->flinfo->fn_strict;

	if (state->status == TRANSITION_INITIAL)
	{
		if (is_strict && support->initial.isnull)
		{
			support_assign(support, state, call->args[1]);
			return;
		}
		support_assign(support, state, support->initial);
	}
	if (is_strict && state->status == TRANSITION_NULL)
		return;
	call->args[0] = as_argument(state);
	support_assign(support, state, invoke(call));
}

void
support_combine(SupportFunctions *support, Transition *state, const Transition *other)
{
	FunctionCallInfo call = support->combine;
	NullableDatum addend = as_argument(other);

	if (other->status == TRANSITION_INITIAL)
		return;

	/* A NULL from a strict transition function is for good. */
	if (support_skips_nulls(support) && (state->status == TRANSITION_NULL || addend.isnull))
	{
		support_assign(support, state, (NullableDatum){.isnull = true});
		return;
	}

	/* The combine function may change or return its second argument. */
	if (!addend.isnull)
		addend.value = datumCopy(addend.value, support->state_by_value, support->state_length);

	if (state->status == TRANSITION_INITIAL || (call->flinfo->fn_strict && state->status == TRANSITION_NULL))
		support_assign(support, state, addend);
	else if (!(call->flinfo->fn_strict && addend.isnull))
	{
		call->args[0] = as_argument(state);
		call->args[1] = addend;
		support_assign(support, state, invoke(call));
	}
}

bytea *
support_serialize(SupportFunctions *support, const Transition *state)
{
	NullableDatum serial;

	if (state->status != TRANSITION_VALUE)
		return NULL;
	support->serialize->args[0] = as_argument(state);
	serial = invoke(support->serialize);
	return serial.isnull ? NULL : DatumGetByteaPP(serial.value);
}

/*
 * A deserialized state may lack what the transition function needs, so it is
 * always combined, if only into a NULL.  In that case the combine function may
 * just return it, so it is built at home.
 */
void
support_combine_serial(SupportFunctions *support, Transition *state, bytea *serial)
{
	MemoryContext caller = CurrentMemoryContext;

	if (state->status != TRANSITION_VALUE)
	{
		MemoryContextSwitchTo(home_memory(support));
		serial = DatumGetByteaPCopy(PointerGetDatum(serial));
	}
	support->deserialize->args[0] = (NullableDatum){.value = PointerGetDatum(serial)};
	support->deserialize->args[1] = (NullableDatum){0};
	support->combine->args[1] = invoke(support->deserialize);
	MemoryContextSwitchTo(caller);

	support->combine->args[0] = as_argument(state);
	support_assign(support, state, invoke(support->combine));
}

static NullableDatum
call_final(SupportFunctions *support, NullableDatum state, const NullableDatum *direct)
{
	FunctionCallInfo call = support->final;
	int ndirect = list_length(support->aggref->aggdirectargs);
	bool any_null = state.isnull;

	call->args[0] = state;
	for (int i = 1; i < call->nargs; i++)
	{
		call->args[i] = i <= ndirect ? direct[i - 1] : (NullableDatum){.isnull = true};
		any_null |= call->args[i].isnull;
	}
	if (any_null && call->flinfo->fn_strict)
		return (NullableDatum){.isnull = true};
	return invoke(call);
}

NullableDatum
support_finalize(SupportFunctions *support, Transition *state, const NullableDatum *direct, MemoryContext target)
{
	NullableDatum result;

	if (state->status == TRANSITION_INITIAL)
		support_assign(support, state, support->initial);
	result = as_argument(state);
	result.value = MakeExpandedObjectReadOnly(result.value, result.isnull, support->state_length);
	if (support->final != NULL)
		result = call_final(support, result, direct);

	if (result.isnull)
		result.value = 0;
	else if (!support->result_by_value)
	{
		Datum flat = vector_flatten(result.value, support->result_length);
		MemoryContext caller = MemoryContextSwitchTo(target);

		result.value = datumCopy(flat, false, support->result_length);
		MemoryContextSwitchTo(caller);
	}
	return result;
}
