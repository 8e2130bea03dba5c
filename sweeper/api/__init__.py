"""The public functions, a module for each, so that a call imports only the libraries that it needs."""
