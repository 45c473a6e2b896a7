"""The whole path from PDDL files to a trained model, which joins training to planning."""
