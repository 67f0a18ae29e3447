"""The Improve page: the goal, the steps that could reach it, and what learning gained."""
