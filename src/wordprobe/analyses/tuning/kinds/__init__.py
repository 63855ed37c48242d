"""A module for each kind of task. All count as code of the stage, which picks one by name."""
