"""Running a DVC stage, and the three that compute nothing: `check`, `report` and `track`."""
