"""Users' tables, folders and frames, and the named corpora. All end as examples."""
