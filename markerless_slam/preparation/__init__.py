"""Before a run: drafting a team file from bags, checking a set-up, and measuring a tag array."""
