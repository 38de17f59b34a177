/*
 * Comparing the rows of a ranking, with the server's SortSupport.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "operator/rank_order.h"
#include "vector/stored.h"

static bool
holds_no_oids(Oid type)
{
	return stored_type_is_raw(stored_type_create(type, -1));
}

/* Does the type have an order, which a restore keeps although the OIDs in its values change? */
static bool
has_lasting_order(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_LT_OPR);
	Oid element = get_element_type(entry->type_id);

	check_stack_depth();
	if (!OidIsValid(entry->lt_opr))
		return false;
	if (OidIsValid(element))
		return has_lasting_order(element);
	if (entry->typtype != TYPTYPE_COMPOSITE)
		return entry->typtype == TYPTYPE_ENUM || holds_no_oids(entry->type_id);

	TupleDesc fields = lookup_rowtype_tupdesc_copy(entry->type_id, -1);

	for (int i = 0; i < fields->natts; i++)
	{
		if (!TupleDescAttr(fields, i)->attisdropped && !has_lasting_order(TupleDescAttr(fields, i)->atttypid))
			return false;
	}
	return true;
}

static void
add_column(RankOrder *order, TupleDesc columns, SortColumn column)
{
	SortSupport support = &order->supports[order->ncolumns];

	support->ssup_cxt = CurrentMemoryContext;
	support->ssup_collation = TupleDescAttr(columns, column.column)->attcollation;
	support->ssup_nulls_first = column.nulls_first;
	PrepareSortSupportFromOrderingOp(column.sortop, support);
	order->columns[order->ncolumns++] = column;
}

RankOrder *
rank_order_create(const RankSpec *spec)
{
	RankOrder *order = palloc0(sizeof(RankOrder));
	int width = spec->columns->natts;

	order->nsorts = spec->nsorts;
	order->columns = palloc((spec->nsorts + width) * sizeof(SortColumn));
	order->supports = palloc0((spec->nsorts + width) * sizeof(SortSupportData));
	order->width = width;
	order->is_hashed = palloc(width * sizeof(bool));
	order->type = record_type_create(spec->columns, false);
	order->unpacked = rows_create(width);
	order->chosen = palloc(width * sizeof(Vector));
	for (int i = 0; i < spec->nsorts; i++)
		add_column(order, spec->columns, spec->sorts[i]);
	for (int i = 0; i < width; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(spec->columns, i);
		bool lacks_collation = type_is_collatable(attribute->atttypid) && !OidIsValid(attribute->attcollation);

		order->is_hashed[i] = holds_no_oids(attribute->atttypid);
		if (!order->is_hashed[i] && !lacks_collation && has_lasting_order(attribute->atttypid))
			add_column(order, spec->columns, (SortColumn){i, lookup_type_cache(getBaseType(attribute->atttypid), TYPECACHE_LT_OPR)->lt_opr});
	}
	return order;
}

void
rank_order_hash(RankOrder *order, const Rows *rows, uint32 *hashes)
{
	for (int i = 0; i < order->width; i++)
		order->chosen[i] = order->is_hashed[i] ? rows->columns[i] : (Vector){0};

	const Records *records = records_pack(order->type, order->chosen, rows->count);

	for (int row = 0; row < rows->count; row++)
		hashes[row] = hash_bytes((const unsigned char *) records->items[row].data, (int) records->items[row].length);
}

static void
unpack(RankOrder *order, RankItem *item)
{
	records_unpack(order->type, &item->row, 1, order->unpacked->columns);
	item->values = palloc(order->ncolumns * (sizeof(Datum) + sizeof(bool)));
	item->nulls = (bool *) (item->values + order->ncolumns);
	for (int i = 0; i < order->ncolumns; i++)
	{
		const Vector *column = &order->unpacked->columns[order->columns[i].column];

		item->values[i] = column->values[0];
		item->nulls[i] = column->nulls[0];
	}
}

static int
compare_columns(RankOrder *order, RankItem *a, RankItem *b, int count)
{
	int result = 0;

	if (count > 0 && a->values == NULL)
		unpack(order, a);
	if (count > 0 && b->values == NULL)
		unpack(order, b);
	for (int i = 0; i < count && result == 0; i++)
		result = ApplySortComparator(a->values[i], a->nulls[i], b->values[i], b->nulls[i], &order->supports[i]);
	return result;
}

int
rank_order_compare_sorts(RankOrder *order, RankItem *a, RankItem *b)
{
	return compare_columns(order, a, b, order->nsorts);
}

int
rank_order_compare(RankOrder *order, RankItem *a, RankItem *b)
{
	int result = compare_columns(order, a, b, order->ncolumns);

	return result != 0 ? result : (a->hash > b->hash) - (a->hash < b->hash);
}

RankItem
rank_order_separator(RankOrder *order, const RankItem *item)
{
	records_unpack(order->type, &item->row, 1, order->unpacked->columns);
	memset(order->chosen, 0, order->width * sizeof(Vector));
	for (int i = 0; i < order->ncolumns; i++)
		order->chosen[order->columns[i].column] = order->unpacked->columns[order->columns[i].column];

	Bytes row = records_pack(order->type, order->chosen, 1)->items[0];

	return (RankItem){.row = bytes_copy_into(CurrentMemoryContext, row), .hash = item->hash};
}
