"""`kuntur why` and `condor_q -analyze`: what keeps each job from running."""
