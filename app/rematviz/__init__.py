"""The rematviz application: command line, web pages and REST API. It offers no Python names; see `rematviz_engine`."""
