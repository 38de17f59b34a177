/*
 * An expression over one column, evaluated once for each entry of that column's
 * dictionary rather than for each row.
 *
 * Only entries that a selected row has are evaluated, so the errors are the same.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "vector/expression_node.h"

typedef struct DictionaryNode
{
	ExprNode base;
	ExprNode *inner;
	int column;
	Rows entries;		/* as rows that have only that column */
	Dictionary results; /* for a type that is passed by reference */
} DictionaryNode;

typedef struct ColumnSearch
{
	const Var *found;
	bool has_case_operand; /* from outside */
} ColumnSearch;

static bool
reads_other_input(Node *node, void *context)
{
	ColumnSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, CaseTestExpr))
		return search->has_case_operand;
	if (!IsA(node, Var))
		return expression_tree_walker(node, reads_other_input, context);
	if (search->found == NULL)
		search->found = (Var *) node;
	return search->found->varattno != ((Var *) node)->varattno;
}

int
expr_dictionary_column(const Compiler *compiler, Expr *expr)
{
	ColumnSearch search = {.has_case_operand = compiler->case_operand != NULL};

	if (compiler->in_dictionary || reads_other_input((Node *) expr, &search) || search.found == NULL ||
		get_typbyval(search.found->vartype))
		return -1;
	return search.found->varattno - 1;
}

static const Dictionary *
dictionary_of(const DictionaryNode *node, const Rows *rows)
{
	return node->column < rows->ncolumns ? rows->columns[node->column].dictionary : NULL;
}

/* Leaves a result for each entry in node->results; it is NULL for those that no selected row has. */
static pg_noinline void
eval_entries(DictionaryNode *node, const Evaluation *evaluation, Selection selection, const Dictionary *dictionary)
{
	Evaluation of_entries = *evaluation;
	Vector *results = &node->results.entries;
	bool all_used = selection.count == evaluation->rows->count && selection.count == dictionary->all_used_by;
	bool is_used[DICTIONARY_MAX_ENTRIES];
	uint16 used[DICTIONARY_MAX_ENTRIES];
	int nused = 0;

	memset(is_used, all_used, dictionary->count);
	for (int i = 0; !all_used && i < selection.count; i++)
		is_used[dictionary->codes[selection.rows[i]]] = true;
	for (int code = 0; code < dictionary->count; code++)
	{
		if (is_used[code])
			used[nused++] = code;
	}

	node->entries.columns[node->column] = dictionary->entries;
	node->entries.count = dictionary->count;
	of_entries.rows = &node->entries;

	const Vector *inner = expr_node_eval(node->inner, &of_entries, (Selection){used, nused});

	for (int code = 0; code < dictionary->count; code++)
	{
		results->nulls[code] = !is_used[code] || vector_is_null(inner, code);
		results->values[code] = results->nulls[code] ? (Datum) 0 : inner->values[code];
	}
	node->results.count = dictionary->count;
	node->results.codes = dictionary->codes;
}

static void
eval_dictionary(ExprNode *base, const Evaluation *evaluation, Selection selection)
{
	DictionaryNode *node = (DictionaryNode *) base;
	const Dictionary *dictionary = dictionary_of(node, evaluation->rows);
	const Vector *results = &node->results.entries;
	int count = evaluation->rows->count;

	if (dictionary == NULL)
	{
		base->result = *expr_node_eval(node->inner, evaluation, selection);
		return;
	}
	eval_entries(node, evaluation, selection, dictionary);
	base->result = (Vector){base->room.values, NULL, base->byval ? NULL : &node->results};
	dictionary_spread(results->values, dictionary->codes, count, base->room.values);
	if (memchr(results->nulls, true, dictionary->count) != NULL)
	{
		base->result.nulls = base->room.nulls;
		for (int row = 0; row < count; row++)
			base->room.nulls[row] = results->nulls[dictionary->codes[row]];
	}
}

Selection
expr_node_select(ExprNode *base, const Evaluation *evaluation, Selection selection, uint16 *room)
{
	DictionaryNode *node = (DictionaryNode *) base;
	const Dictionary *dictionary = base->eval == eval_dictionary ? dictionary_of(node, evaluation->rows) : NULL;
	Datum *passes;
	const uint8 *codes;
	Size count = 0;

	if (dictionary == NULL)
		return selection_where_true(selection, expr_node_eval(base, evaluation, selection)->values, room);

	eval_entries(node, evaluation, selection, dictionary);
	codes = dictionary->codes;
	passes = node->results.entries.values;
	for (int code = 0; code < dictionary->count; code++)
		passes[code] = DatumGetBool(passes[code]);
#pragma GCC unroll 4
	for (int i = 0; i < selection.count; i++)
	{
		uint16 row = selection.rows[i];

		room[count] = row;
		count += passes[codes[row]];
	}
	return (Selection){room, (int) count};
}

ExprNode *
expr_node_over_dictionary(Compiler *compiler, Expr *expr, int column)
{
	DictionaryNode *node;
	ExprNode *inner;

	compiler->in_dictionary = true;
	inner = expr_node_compile(compiler, expr);
	compiler->in_dictionary = false;

	/* Such a node is the column itself, or as quick as spreading its results would be. */
	if (inner->dense)
		return inner;

	node = expr_node_create(sizeof(DictionaryNode), eval_dictionary, exprType((Node *) expr));
	node->inner = inner;
	node->column = column;
	node->entries = (Rows){.ncolumns = column + 1, .columns = palloc0((column + 1) * sizeof(Vector))};
	node->results.entries = (Vector){palloc(DICTIONARY_MAX_ENTRIES * sizeof(Datum)), palloc(DICTIONARY_MAX_ENTRIES * sizeof(bool))};
	return &node->base;
}
