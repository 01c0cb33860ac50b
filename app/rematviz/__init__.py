"""The command line, the pages and the REST API. Programs use `rematviz_engine` instead."""
