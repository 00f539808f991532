"""All that a workflow needs of Prefect: tasks, events and artifacts."""
