/*
 * The assignment casts that round nothing away.  One that raises an error for a
 * value that does not fit is among them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "runtime/types.h"
#include "sink/key_cast.h"

/* A numeric's typmod holds its scale in so many bits, with a sign. */
#define SCALE_BITS 11

typedef struct ValueType
{
	Oid oid;
	int32 typmod;
} ValueType;

/* Looks through domains and arrays. */
static ValueType
value_type(Form_pg_attribute column)
{
	ValueType type = {.typmod = column->atttypmod};

	for (Oid inner = column->atttypid; OidIsValid(inner); inner = get_element_type(type.oid))
		type.oid = getBaseTypeAndTypmod(inner, &type.typmod);
	return type;
}

/* The digits after the point that an integer or a numeric can have. */
static int
scale_of(ValueType type)
{
	if (type_is_integer(type.oid))
		return 0;
	if (type.typmod < VARHDRSZ)
		return PG_INT32_MAX;

	int scale = (type.typmod - VARHDRSZ) % (1 << SCALE_BITS);

	return scale < (1 << (SCALE_BITS - 1)) ? scale : scale - (1 << SCALE_BITS);
}

static bool
types_keep_apart(ValueType from, ValueType to)
{
	if (from.oid == to.oid && (to.typmod < 0 || to.typmod == from.typmod || to.oid == BPCHAROID))
		return true;
	if (type_is_integer(to.oid) || to.oid == NUMERICOID)
		return (type_is_integer(from.oid) || from.oid == NUMERICOID) && scale_of(to) >= scale_of(from);
	if (to.oid == FLOAT8OID)
		return from.oid == FLOAT4OID || from.oid == INT2OID || from.oid == INT4OID;
	if (to.oid == TIMESTAMPOID || to.oid == TIMESTAMPTZOID)
		return from.oid == DATEOID;
	return to.oid == TEXTOID || to.oid == VARCHAROID;
}

bool
sink_cast_keeps_keys_apart(Form_pg_attribute from, Form_pg_attribute to)
{
	if (OidIsValid(to->attcollation) && to->attcollation != from->attcollation && !get_collation_isdeterministic(to->attcollation))
		return false;
	return types_keep_apart(value_type(from), value_type(to));
}
