/*
 * The key grid: an array with an axis for each column of the key.
 *
 * An axis covers evenly spaced datums.  Identical datums make equal keys, whatever
 * the type, and no two share a place, so a cell needs no check.  A key off the grid
 * is left to the table.  When many are, as when time has moved on, the grid is laid
 * anew around the vector at hand.  While that does not pay, it rests, each time for longer.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "vector/bounds.h"
#include "vector/key_grid.h"
#include "vector/simd.h"

#define MAX_AXES 8

/* Within these bounds, the cells take about as much memory as the table's keys. */
#define CELLS_PER_KEY 16
#define MIN_CELLS 4096
#define MAX_CELLS (1 << 17)

/* Places on an axis whose values rise, for each that a vector needs. */
#define HEADROOM 16

#define MAX_WORD_BYTES ((Size) 512 * 1024)
#define REVIEW_ROWS (64 * VECTOR_ROWS)
#define MAX_REST_ROWS (256 * VECTOR_ROWS)

typedef struct Axis
{
	/* The places are first, first + length, and so on; then one for NULL, if "has_null". */
	int64 first;
	Stride stride;
	uint64 places;
	bool has_null;
	uint64 cells_per_place;

	/* What earlier vectors have shown. */
	bool has_values;
	bool rises;
	uint64 length; /* 0 until two values differ */
	Bounds fitted;

	/* Values that are passed by reference are given numbers. */
	bool by_value;
	RecordType *word_type;
	KeyTable *words;
	Datum *numbers;

	Vector room; /* for the rows that are not known */
} Axis;

struct KeyGrid
{
	KeyTable *table;
	RecordType *key_type;
	TupleDesc key;
	MemoryContext home;
	uint64 generation; /* the table's */

	char **cells; /* NULL if it is not laid; one more than "ncells", for keys off the grid */
	uint64 ncells;

	int64 rest_left; /* in rows */
	int64 next_rest;
	int64 rows; /* since the last review */
	int64 hits;

	/* Of the last vector. */
	bool was_used;
	int nunknown;
	uint16 unknown[VECTOR_ROWS];
	uint32 *cell_of_row; /* "ncells" if it is off the grid */

	int naxes;
	Axis axes[MAX_AXES];
};

KeyGrid *
key_grid_create(KeyTable *table, RecordType *key_type, TupleDesc key)
{
	KeyGrid *grid = palloc0(sizeof(KeyGrid));

	grid->table = table;
	grid->key_type = key_type;
	grid->key = CreateTupleDescCopy(key);
	grid->home = CurrentMemoryContext;
	grid->generation = key_table_generation(table);
	grid->rest_left = grid->next_rest = VECTOR_ROWS;
	grid->naxes = key->natts;
	return grid;
}

/* Put off until a batch is large enough, which those of many queries never are. */
static void
prepare_axes(KeyGrid *grid)
{
	MemoryContext caller = MemoryContextSwitchTo(grid->home);

	for (int i = 0; i < grid->naxes; i++)
	{
		Axis *axis = &grid->axes[i];

		axis->room = vector_create();
		axis->by_value = TupleDescAttr(grid->key, i)->attbyval;
		if (!axis->by_value)
		{
			axis->word_type = record_type_create_exact(column_range(grid->key, i, 1));
			axis->numbers = palloc(VECTOR_ROWS * sizeof(Datum));
		}
	}
	grid->cell_of_row = palloc(VECTOR_ROWS * sizeof(uint32));
	MemoryContextSwitchTo(caller);
}

/* The table's reset has freed the cells and the words. */
static void
follow_reset(KeyGrid *grid)
{
	grid->generation = key_table_generation(grid->table);
	grid->cells = NULL;
	grid->rest_left = VECTOR_ROWS;
	grid->rows = grid->hits = 0;
	for (int i = 0; i < Min(grid->naxes, MAX_AXES); i++)
	{
		Axis *axis = &grid->axes[i];

		axis->words = NULL;
		axis->has_values = axis->has_null = false;
	}
}

static void
rest(KeyGrid *grid)
{
	grid->rest_left = grid->next_rest;
	grid->next_rest = Min(2 * grid->next_rest, MAX_REST_ROWS);
}

static void
review(KeyGrid *grid)
{
	if (grid->hits < grid->rows / 2)
		rest(grid);
	else
		grid->next_rest = VECTOR_ROWS;
	grid->rows = grid->hits = 0;
}

/* Gives each row the number of its dictionary's entry among all that the axis has met. */
static bool
number_words(KeyGrid *grid, Axis *axis, const Dictionary *dictionary, int count)
{
	Datum numbers[DICTIONARY_MAX_ENTRIES];
	char *payloads[DICTIONARY_MAX_ENTRIES];
	uint16 added[DICTIONARY_MAX_ENTRIES];

	if (axis->words == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(key_table_context(grid->table));

		axis->words = key_table_create(axis->word_type, sizeof(Datum));
		MemoryContextSwitchTo(caller);
	}
	if (key_table_memory(axis->words) > MAX_WORD_BYTES)
		return false;

	int64 next = key_table_count(axis->words);
	int nadded = key_table_add(axis->words, records_pack(axis->word_type, &dictionary->entries, dictionary->count), payloads, added);

	for (int i = 0; i < nadded; i++)
		*(Datum *) payloads[added[i]] = Int64GetDatum(next + i);
	for (int i = 0; i < dictionary->count; i++)
		numbers[i] = *(Datum *) payloads[i];
	dictionary_spread(numbers, dictionary->codes, count, axis->numbers);
	return true;
}

/* The key's columns as numbers, if all have that form. */
static bool
find_coordinates(KeyGrid *grid, const Vector *columns, int count, Vector *coordinates)
{
	if (grid->naxes == 0 || grid->naxes > MAX_AXES)
		return false;
	if (grid->cell_of_row == NULL)
		prepare_axes(grid);
	for (int i = 0; i < grid->naxes; i++)
	{
		if (columns[i].values == NULL || (!grid->axes[i].by_value && columns[i].dictionary == NULL))
			return false;
	}
	for (int i = 0; i < grid->naxes; i++)
	{
		Axis *axis = &grid->axes[i];

		if (!axis->by_value && !number_words(grid, axis, columns[i].dictionary, count))
			return false;
		coordinates[i] = axis->by_value ? columns[i] : (Vector){axis->numbers, NULL};
		if (coordinates[i].nulls != NULL && memchr(coordinates[i].nulls, true, count) == NULL)
			coordinates[i].nulls = NULL;
	}
	return true;
}

/* Sets an axis around a vector's values, with a margin for those that the vector happens to lack. */
static void
fit_axis(Axis *axis, const Vector *values, int count)
{
	Bounds bounds = vector_bounds(values, count);

	axis->has_null |= values->nulls != NULL;
	if (bounds.least > bounds.greatest)
		bounds = axis->has_values ? axis->fitted : (Bounds){0, 0};
	else if (!axis->has_values)
		axis->length = vector_stride(values, count, bounds.least, axis->length);
	else
	{
		Bounds moved = {Min(bounds.least, axis->fitted.least), Max(bounds.least, axis->fitted.least)};

		axis->length = vector_stride(values, count, bounds.least, greatest_common_divisor(axis->length, bounds_span(moved)));
		axis->rises |= bounds.greatest > axis->fitted.greatest &&
					   bounds_span((Bounds){axis->fitted.greatest, bounds.greatest}) > bounds_span(axis->fitted) / 8;
	}
	axis->has_values = true;
	axis->fitted = bounds;

	uint64 length = Max(axis->length, 1);
	uint64 needed = Min(bounds_span(bounds) / length, MAX_CELLS) + 1;
	uint64 margin = needed / 16;

	axis->first = (int64) ((uint64) bounds.least - margin * length);
	axis->stride = stride_prepare(length);
	axis->places = needed + 2 * margin;
}

static void
drop_cells(KeyGrid *grid)
{
	if (grid->cells != NULL)
		pfree((void *) grid->cells);
	grid->cells = NULL;
}

/* Returns false, and leaves no cells, if the vector's keys would need too many. */
static bool
lay_around(KeyGrid *grid, const Vector *coordinates, int count)
{
	uint64 allowed = Min(Max(CELLS_PER_KEY * key_table_count(grid->table), MIN_CELLS), MAX_CELLS);
	uint64 needed = 1;

	drop_cells(grid);
	for (int i = 0; i < grid->naxes; i++)
	{
		Axis *axis = &grid->axes[i];

		fit_axis(axis, &coordinates[i], count);
		needed *= axis->places + axis->has_null;
		if (needed > allowed)
			return false;
	}

	/* The axes that rise come last, which keeps the cells in use together. */
	uint64 spare = allowed / needed;

	grid->ncells = 1;
	for (int rising = 0; rising <= 1; rising++)
		for (Axis *axis = grid->axes; axis < grid->axes + grid->naxes; axis++)
		{
			uint64 factor = rising ? Min(spare, HEADROOM) : 1;

			if (axis->rises != rising)
				continue;
			spare /= factor;
			axis->places *= factor;
			axis->cells_per_place = grid->ncells;
			grid->ncells *= axis->places + axis->has_null;
		}
	grid->cells = MemoryContextAllocZero(key_table_context(grid->table), (grid->ncells + 1) * sizeof(char *));
	return true;
}

/* Moves a cell along an axis, or off the grid.  The place is in halves, since a vector instruction takes twice as many of those. */
static pg_attribute_always_inline uint32
move_cell(uint32 cell, uint32 high, uint32 low, uint32 places, uint32 cells_per_place, uint32 ncells)
{
	uint32 moved = cell + (((high == 0) & (low < places)) ? low * cells_per_place : ncells);

	return Min(moved, ncells);
}

SIMD_FUNCTION(void, add_axis, (const Axis *axis, const Datum *restrict values, int count, uint32 ncells, uint32 *restrict cell_of_row),
			  (axis, values, count, ncells, cell_of_row))
{
	uint64 first = axis->first;
	uint32 places = axis->places;
	uint32 cells_per_place = axis->cells_per_place;
	Stride stride = axis->stride;

	if (axis->length <= PG_UINT32_MAX / places)
	{
		/* The axis spans less than 2^32, so stride_count() works modulo that too. */
		for (int row = 0; row < count; row++)
		{
			uint64 distance = values[row] - first;
			uint32 product = (uint32) distance * (uint32) stride.inverse;
			uint32 place = (product >> stride.shift) | (product << (-stride.shift & 31));

			cell_of_row[row] = move_cell(cell_of_row[row], distance >> 32, place, places, cells_per_place, ncells);
		}
		return;
	}
	for (int row = 0; row < count; row++)
	{
		uint64 place = stride_count(stride, values[row] - first);

		cell_of_row[row] = move_cell(cell_of_row[row], place >> 32, place, places, cells_per_place, ncells);
	}
}

static void
add_axis_with_nulls(const Axis *axis, const Vector *values, int count, uint32 ncells, uint32 *cell_of_row)
{
	for (int row = 0; row < count; row++)
	{
		bool is_null = values->nulls[row];
		uint64 place = is_null ? axis->places : stride_count(axis->stride, values->values[row] - axis->first);

		cell_of_row[row] = move_cell(cell_of_row[row], place >> 32, place, axis->places + (is_null & axis->has_null), axis->cells_per_place, ncells);
	}
}

/* Lists the rows that are not known, and returns how many of them are off the grid. */
static int
read_cells(KeyGrid *grid, const Vector *coordinates, int count, char **restrict payloads)
{
	char *const *cells = grid->cells;
	uint32 *cell_of_row = grid->cell_of_row;
	uint32 ncells = grid->ncells;
	int nunknown = 0;
	int off_grid = 0;

	memset(cell_of_row, 0, count * sizeof(uint32));
	for (int i = 0; i < grid->naxes; i++)
	{
		if (coordinates[i].nulls == NULL)
			add_axis(&grid->axes[i], coordinates[i].values, count, ncells, cell_of_row);
		else
			add_axis_with_nulls(&grid->axes[i], &coordinates[i], count, ncells, cell_of_row);
	}
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
	{
		payloads[row] = cells[cell_of_row[row]];
		if (unlikely(payloads[row] == NULL))
		{
			grid->unknown[nunknown++] = row;
			off_grid += cell_of_row[row] == ncells;
		}
	}
	grid->nunknown = nunknown;
	return off_grid;
}

/* Returns false if the vector is left to the table. */
static bool
look_up(KeyGrid *grid, const Vector *columns, int count, char **payloads)
{
	Vector coordinates[MAX_AXES];

	if (grid->generation != key_table_generation(grid->table))
		follow_reset(grid);
	if (grid->rest_left > 0 || key_table_count(grid->table) == 0)
	{
		grid->rest_left -= count;
		return false;
	}
	if (!find_coordinates(grid, columns, count, coordinates))
		return false;

	if (grid->cells == NULL || read_cells(grid, coordinates, count, payloads) > count / 8 + 4)
	{
		if (!lay_around(grid, coordinates, count))
		{
			rest(grid);
			return false;
		}
		read_cells(grid, coordinates, count, payloads);

		/* Clearing the cells counts as so many misses. */
		grid->rows += (int64) grid->ncells / 32;
	}
	grid->rows += count;
	grid->hits += count - grid->nunknown;
	if (grid->rows >= REVIEW_ROWS)
		review(grid);
	return true;
}

const Records *
key_grid_find(KeyGrid *grid, const Vector *columns, int count, char **payloads)
{
	Vector unknown[MAX_AXES];

	grid->was_used = look_up(grid, columns, count, payloads);
	if (!grid->was_used)
		grid->nunknown = count;
	if (grid->nunknown == 0)
		return NULL;
	if (grid->nunknown == count)
		return records_pack(grid->key_type, columns, count);

	for (int i = 0; i < grid->naxes; i++)
		unknown[i] = vector_gather(&columns[i], grid->unknown, grid->nunknown, &grid->axes[i].room);
	return records_pack(grid->key_type, unknown, grid->nunknown);
}

void
key_grid_learn(KeyGrid *grid, char *const *found, char **payloads)
{
	char **cells = grid->cells;

	if (!grid->was_used)
	{
		memcpy((void *) payloads, (const void *) found, grid->nunknown * sizeof(char *));
		return;
	}
	Assert(grid->generation == key_table_generation(grid->table));
	for (int i = 0; i < grid->nunknown; i++)
	{
		int row = grid->unknown[i];

		payloads[row] = cells[grid->cell_of_row[row]] = found[i];
	}
	cells[grid->ncells] = NULL;
}

void
key_grid_add(KeyGrid *grid, const Vector *columns, int count, char **payloads,
			 int (*add)(KeyTable *table, const Records *keys, char **payloads, uint16 *added))
{
	const Records *unknown = key_grid_find(grid, columns, count, payloads);
	char *found[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (unknown == NULL)
		return;
	add(grid->table, unknown, found, added);
	key_grid_learn(grid, found, payloads);
}
