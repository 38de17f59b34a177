/*
 * A parcel is a header, the weights if there are any, and then each column: its
 * datums, its nulls if it has any, and what the datums point to.  A pointer
 * travels as a distance from the start of the parcel.
 */
#include "postgres.h"

#include "exchange/parcel.h"
#include "runtime/compat.h"
#include "vector/record.h"

typedef struct ParcelColumn
{
	int position;
	int16 typlen;
	bool by_value;
} ParcelColumn;

struct ParcelType
{
	int ncarried;
	ParcelColumn *carried;
	Rows opened;
};

typedef struct ColumnHeader
{
	uint64 start;
	bool has_nulls;
} ColumnHeader;

typedef struct Parcel
{
	int count;
	bool has_weights;
	ColumnHeader columns[FLEXIBLE_ARRAY_MEMBER];
} Parcel;

ParcelType *
parcel_type_create(TupleDesc columns, const Bitmapset *carried)
{
	ParcelType *type = palloc0(sizeof(ParcelType));
	int position = -1;

	type->carried = palloc(bms_num_members(carried) * sizeof(ParcelColumn));
	while ((position = bms_next_member(carried, position)) >= 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(columns, position);

		type->carried[type->ncarried++] = (ParcelColumn){position, attribute->attlen, attribute->attbyval};
	}
	type->opened = (Rows){.ncolumns = columns->natts, .columns = palloc0(columns->natts * sizeof(Vector))};
	return type;
}

static Size
header_size(const ParcelType *type)
{
	return MAXALIGN(offsetof(Parcel, columns) + type->ncarried * sizeof(ColumnHeader));
}

static inline Bytes
value_bytes(Datum value, int16 typlen)
{
	const char *data = DatumGetPointer(value);

	return (Bytes){data, typlen == -1 ? VARSIZE_ANY(data) : typlen > 0 ? (Size) typlen :
																		 strlen(data) + 1};
}

Size
parcel_size(const ParcelType *type, const Rows *rows, const uint16 *selected, int count)
{
	Size size = header_size(type) + (rows->weights != NULL ? count * sizeof(int64) : 0);

	for (const ParcelColumn *column = type->carried; column < type->carried + type->ncarried; column++)
	{
		const Vector *vector = &rows->columns[column->position];

		size += MAXALIGN(count * (sizeof(Datum) + (vector->nulls != NULL)));
		for (int i = 0; !column->by_value && i < count; i++)
		{
			if (!vector_is_null(vector, selected[i]))
				size += MAXALIGN(value_bytes(vector->values[selected[i]], column->typlen).length);
		}
	}
	return size;
}

/* Copies what the datums point to, from "end" on, and returns the new end. */
static Size
write_referents(Vector vector, int count, int16 typlen, char *parcel, Size end)
{
	for (int i = 0; i < count; i++)
	{
		if (vector_is_null(&vector, i))
			continue;

		Bytes bytes = value_bytes(vector.values[i], typlen);

		bytes_copy(parcel + end, bytes);
		vector.values[i] = (Datum) end;
		end += MAXALIGN(bytes.length);
	}
	return end;
}

static Vector
column_vector(char *parcel, int index)
{
	const Parcel *header = (const Parcel *) parcel;
	Datum *values = (Datum *) (parcel + header->columns[index].start);

	return (Vector){values, header->columns[index].has_nulls ? (bool *) (values + header->count) : NULL};
}

void
parcel_write(const ParcelType *type, const Rows *rows, const uint16 *selected, int count, char *parcel)
{
	Parcel *header = (Parcel *) parcel;
	Size end = header_size(type);

	header->count = count;
	header->has_weights = rows->weights != NULL;
	for (int i = 0; rows->weights != NULL && i < count; i++, end += sizeof(int64))
		*(int64 *) (parcel + end) = rows->weights[selected[i]];
	for (int i = 0; i < type->ncarried; i++)
	{
		const ParcelColumn *column = &type->carried[i];
		const Vector *from = &rows->columns[column->position];

		header->columns[i] = (ColumnHeader){end, from->nulls != NULL};
		end += MAXALIGN(count * (sizeof(Datum) + (from->nulls != NULL)));

		Vector room = column_vector(parcel, i);

		(void) vector_gather(&(Vector){from->values, from->nulls}, selected, count, &room);
		if (!column->by_value)
			end = write_referents(room, count, column->typlen, parcel, end);
	}
}

const Rows *
parcel_open(ParcelType *type, char *parcel)
{
	const Parcel *header = (const Parcel *) parcel;
	int count = header->count;

	type->opened.count = count;
	type->opened.weights = header->has_weights ? (const int64 *) (parcel + header_size(type)) : NULL;
	for (int i = 0; i < type->ncarried; i++)
	{
		Vector vector = column_vector(parcel, i);

		for (int row = 0; !type->carried[i].by_value && row < count; row++)
			vector.values[row] = vector_is_null(&vector, row) ? 0 : PointerGetDatum(parcel + vector.values[row]);
		type->opened.columns[type->carried[i].position] = vector;
	}
	return &type->opened;
}
