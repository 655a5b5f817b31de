"""The built-in circuits, and what any circuit is handed by a task and a learner."""
