-- How most scripts begin: in a new schema named by the variable "schema", printing bare rows and no notices.
CREATE SCHEMA :schema;
SET search_path = :schema;
SET client_min_messages = warning;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
\pset format unaligned
\pset tuples_only on
