"""The public functions, one module for each verb. They return objects and print nothing."""
