"""Each route is one way to get from a lead to suspects. `plan.py` says when each is taken."""
