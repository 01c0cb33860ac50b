"""HTTP: guards, routes and rendering."""
