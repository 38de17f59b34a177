/*
 * Calls of functions and operators: by a kernel where there is one, else
 * through the function manager, row by row.  Either way the arguments are
 * evaluated as vectors, and all of them first, as the executor does.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "runtime/compat.h"
#include "vector/kernel.h"

typedef struct CallNode
{
	ExprNode base;
	int nargs;
	ExprNode **args;
	const Kernel *kernel;
	const void *prepared;
	bool parses_text; /* an input function, whose first argument is still text */
	FmgrInfo function;
	FunctionCallInfo call;
} CallNode;

static const Kernel *
kernel_in_family(const Kernel *family, Oid function)
{
	for (const Kernel *kernel = family; kernel->run != NULL; kernel++)
		if (kernel->function == function)
			return kernel;
	return NULL;
}

const Kernel *
kernel_of_function(Oid function)
{
	static const Kernel *const families[] = {integer_kernels, float_kernels, numeric_kernels, time_kernels, span_kernels,
											 extract_kernels, text_kernels, like_kernels, jsonb_kernels, jsonb_search_kernels};
	const Kernel *kernel = NULL;

	for (size_t i = 0; i < lengthof(families) && kernel == NULL; i++)
		kernel = kernel_in_family(families[i], function);
	return kernel;
}

static const Kernel *
kernel_prepare(Oid function, List *args, Oid collation, const void **prepared)
{
	const Kernel *kernel = kernel_of_function(function);

	if (kernel == NULL || kernel->prepare == NULL)
		return kernel;
	*prepared = kernel->prepare(args, collation);
	return *prepared != NULL ? kernel : NULL;
}

const Kernel *
kernel_find(Oid function, List *args, Oid collation)
{
	const void *prepared;

	return kernel_prepare(function, args, collation, &prepared);
}

static void
call_for_row(CallNode *node, const Evaluation *evaluation, int row)
{
	FunctionCallInfo call = node->call;
	bool any_null = false;
	Datum value = 0;

	for (int i = 0; i < node->nargs; i++)
	{
		call->args[i].value = node->args[i]->result.values[row];
		call->args[i].isnull = vector_is_null(&node->args[i]->result, row);
		any_null |= call->args[i].isnull;
	}

	call->isnull = any_null && node->function.fn_strict;
	if (!call->isnull)
	{
		MemoryContextSwitchTo(evaluation->row_memory);
		if (node->parses_text)
			call->args[0].value = CStringGetDatum(TextDatumGetCString(call->args[0].value));
		value = FunctionCallInvoke(call);
	}
	expr_node_keep(&node->base, evaluation, row, value, call->isnull);
}

static void
eval_function(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	CallNode *node = (CallNode *) base;

	for (int i = 0; i < node->nargs; i++)
		expr_node_eval(node->args[i], evaluation, selection);

	if (base->uniform)
	{
		call_for_row(node, evaluation, selection.rows[0]);
		expr_node_spread(base, selection.rows[0], evaluation->rows->count);
	}
	else
		for (int i = 0; i < selection.count; i++)
			call_for_row(node, evaluation, selection.rows[i]);
}

/* Marks in the node's own flags where an argument is NULL; returns them, or NULL if none can be. */
static bool *
merge_nulls(CallNode *node, int count)
{
	bool *nulls = node->base.room.nulls;
	bool any = false;

	memset(nulls, false, count);
	for (int i = 0; i < node->nargs; i++)
		if (node->args[i]->result.nulls != NULL)
		{
			simd_merge_flags(nulls, node->args[i]->result.nulls, count);
			any = true;
		}
	return any ? nulls : NULL;
}

/* Apart from eval_kernel(), so that its arrays take no stack while arguments recurse. */
static pg_noinline void
run_kernel(CallNode *node, const Evaluation *evaluation, Selection selection)
{
	int flags = node->kernel->flags;
	const ExprNode *left = node->args[flags & KERNEL_SWAPPED ? 1 : 0];
	const ExprNode *right = node->args[flags & KERNEL_SWAPPED ? 0 : Min(1, node->nargs - 1)];
	int count = evaluation->rows->count;
	bool *nulls = merge_nulls(node, count);
	uint16 present[VECTOR_ROWS];
	uint8 doubtful[VECTOR_ROWS];
	KernelCall call = {.left = left->result.values,
					   .right = right->result.values,
					   .out = node->base.room.values,
					   .out_nulls = node->base.room.nulls,
					   .doubtful = doubtful,
					   .count = count,
					   .left_size = left->typlen,
					   .right_size = right->typlen,
					   .out_size = node->base.typlen,
					   .variant = node->kernel->variant,
					   .prepared = node->prepared,
					   .function = &node->function};

	if (flags & KERNEL_SPARSE)
		call.selection = selection_without_nulls(selection, nulls, present);

	if ((!(flags & KERNEL_SPARSE) || call.selection.count > 0) && node->kernel->run(&call))
		for (int i = 0; i < selection.count; i++)
		{
			int row = selection.rows[i];

			if ((nulls == NULL || !nulls[row]) && doubtful[row])
				call_for_row(node, evaluation, row);
		}

	if ((flags & KERNEL_SPARSE) && memchr(call.out_nulls, true, count) != NULL)
		nulls = call.out_nulls;
	if (nulls != NULL)
		simd_zero_nulls(call.out, nulls, count);
	node->base.result.nulls = nulls;
}

static void
eval_kernel(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	CallNode *node = (CallNode *) base;

	for (int i = 0; i < node->nargs; i++)
		expr_node_eval(node->args[i], evaluation, selection);
	run_kernel(node, evaluation, selection);
}

static CallNode *
create_call(Compiler *compiler, Oid function, const Kernel *kernel, Expr *expr, Oid type,
			ExprNode **args, int nargs, Oid collation)
{
	CallNode *node = expr_node_create(sizeof(CallNode), kernel ? eval_kernel : eval_function, type);

	node->args = args;
	node->nargs = nargs;
	node->kernel = kernel;
	fmgr_info(function, &node->function);
	fmgr_info_set_expr((Node *) expr, &node->function);
	node->call = palloc0(SizeForFunctionCallInfo(nargs));
	InitFunctionCallInfoData(*node->call, &node->function, nargs, collation, NULL, NULL);

	node->base.uniform = true;
	node->base.dense = kernel != NULL && (kernel->flags & KERNEL_TOTAL);
	for (int i = 0; i < nargs; i++)
	{
		node->base.uniform &= args[i]->uniform;
		node->base.dense &= args[i]->dense;
	}
	if (node->base.uniform)
	{
		node->base.eval = eval_function;
		node->base.dense = false;
	}
	else if (kernel == NULL)
		expr_note_obstacle(compiler, expr_obstacle(expr));
	return node;
}

bool
expr_may_call(Oid function)
{
	if (function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		return false;
	InvokeFunctionExecuteHook(function);
	return true;
}

/* Does track_functions want its calls counted? */
static bool
is_tracked(Oid function)
{
	FmgrInfo info;

	if (pgstat_track_functions == TRACK_FUNC_OFF)
		return false;
	fmgr_info(function, &info);
	return pgstat_track_functions > info.fn_stats;
}

ExprNode *
expr_node_call(Compiler *compiler, Expr *expr, Oid function, List *args, Oid collation)
{
	const void *prepared = NULL;
	const Kernel *kernel;
	CallNode *node;

	if (is_tracked(function) || !expr_may_call(function))
		return NULL;
	kernel = kernel_prepare(function, args, collation, &prepared);
	node = create_call(compiler, function, kernel, expr, exprType((Node *) expr),
					   expr_node_compile_list(compiler, args), list_length(args), collation);
	node->prepared = prepared;
	return &node->base;
}

ExprNode *
expr_node_comparison(Oid function, List *args, Oid collation, const ExprNode *left, const ExprNode *right)
{
	const void *prepared = NULL;
	const Kernel *kernel = kernel_prepare(function, args, collation, &prepared);
	ExprNode **operands = palloc(2 * sizeof(ExprNode *));
	CallNode *node;

	operands[0] = expr_node_alias(left);
	operands[1] = expr_node_alias(right);
	node = create_call(NULL, function, kernel, NULL, BOOLOID, operands, 2, collation);
	node->prepared = prepared;
	return &node->base;
}

ExprNode *
expr_node_io_cast(Compiler *compiler, CoerceViaIO *cast)
{
	const Kernel *parser = NULL;
	ExprNode **input_args;
	CallNode *node;
	Oid output;
	Oid input;
	Oid input_type;
	bool is_varlena;

	getTypeOutputInfo(exprType((Node *) cast->arg), &output, &is_varlena);
	getTypeInputInfo(cast->resulttype, &input, &input_type);
	if (!func_strict(output) || !func_strict(input))
		return NULL;
	if (output == F_TEXTOUT || output == F_VARCHAROUT)
		parser = kernel_in_family(parse_kernels, input);

	input_args = palloc(3 * sizeof(ExprNode *));
	if (parser != NULL)
		input_args[0] = expr_node_compile(compiler, cast->arg);
	else
		input_args[0] = (ExprNode *) create_call(compiler, output, NULL, (Expr *) cast, CSTRINGOID,
												 expr_node_compile_list(compiler, list_make1(cast->arg)), 1, InvalidOid);
	input_args[1] = expr_node_compile(compiler, (Expr *) makeConst(OIDOID, -1, InvalidOid, sizeof(Oid),
																   ObjectIdGetDatum(input_type), false, true));
	input_args[2] = expr_node_compile(compiler, (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
																   Int32GetDatum(-1), false, true));
	node = create_call(compiler, input, parser, (Expr *) cast, cast->resulttype, input_args, 3, InvalidOid);
	node->parses_text = parser != NULL;
	return &node->base;
}
