/*
 * Carrying columns through a step that drops or repeats rows.
 */
#include "postgres.h"

#include "operator/carry.h"

typedef struct CarriedDictionary
{
	Dictionary dictionary;
	uint8 codes[VECTOR_ROWS];
} CarriedDictionary;

void
carry_init(Carry *carry, const Bitmapset *columns, int output_width)
{
	int column = -1;

	carry->rows = (Rows){.ncolumns = output_width, .columns = palloc0(output_width * sizeof(Vector))};
	carry->carried = palloc(bms_num_members(columns) * sizeof(int));
	carry->rooms = palloc(bms_num_members(columns) * sizeof(Vector));
	carry->ncarried = 0;
	carry->memory = CurrentMemoryContext;
	carry->weights = NULL;
	carry->dictionaries = NULL;
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		carry->carried[carry->ncarried] = column;
		carry->rooms[carry->ncarried++] = vector_create();
	}
}

void
carry_init_all(Carry *carry, int width)
{
	carry_init(carry, bms_add_range(NULL, 0, width - 1), width);
}

Rows *
carry_all(Carry *carry, const Rows *input)
{
	for (int i = 0; i < carry->ncarried; i++)
		carry->rows.columns[carry->carried[i]] = input->columns[carry->carried[i]];
	carry->rows.count = input->count;
	carry->rows.weights = input->weights;
	return &carry->rows;
}

static const int64 *
gather_weights(Carry *carry, const int64 *weights, const uint16 *rows, int count)
{
	if (carry->weights == NULL)
		carry->weights = MemoryContextAlloc(carry->memory, VECTOR_ROWS * sizeof(int64));
	for (int i = 0; i < count; i++)
		carry->weights[i] = weights[rows[i]];
	return carry->weights;
}

static const Dictionary *
gather_codes(Carry *carry, int number, const Dictionary *from, const uint16 *rows, int count)
{
	const uint8 *codes = from->codes;
	CarriedDictionary *to;

	if (carry->dictionaries == NULL)
		carry->dictionaries = MemoryContextAllocZero(carry->memory, carry->ncarried * sizeof(CarriedDictionary *));
	if (carry->dictionaries[number] == NULL)
		carry->dictionaries[number] = MemoryContextAlloc(carry->memory, sizeof(CarriedDictionary));
	to = carry->dictionaries[number];
	to->dictionary = (Dictionary){.entries = from->entries, .count = from->count, .codes = to->codes};
	for (int i = 0; i < count; i++)
		to->codes[i] = codes[rows[i]];
	return &to->dictionary;
}

Rows *
carry_rows(Carry *carry, const Rows *input, const uint16 *rows, int count)
{
	for (int i = 0; i < carry->ncarried; i++)
	{
		int column = carry->carried[i];
		const Dictionary *dictionary = input->columns[column].dictionary;

		carry->rows.columns[column] = vector_gather(&input->columns[column], rows, count, &carry->rooms[i]);
		if (dictionary != NULL)
			carry->rows.columns[column].dictionary = gather_codes(carry, i, dictionary, rows, count);
	}
	carry->rows.count = count;
	carry->rows.weights = input->weights != NULL ? gather_weights(carry, input->weights, rows, count) : NULL;
	return &carry->rows;
}
