"""`m3lake demo`: a short run of each kind of work that the library is for, beside DuckDB and Polars."""
