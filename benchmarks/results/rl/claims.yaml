- suite: rl
  claim: A policy without the context fails on the ODE
  verdict: holds
  evidence: At the quick preset, unaware is far below every other method, even on its training contexts.
- suite: rl
  claim: The adapter generalises better than concatenation
  verdict: holds
  evidence: On ode-1d at the standard preset, its worst seed beats the best of concat.
- suite: rl
  claim: It extrapolates better
  verdict: holds
  evidence: Against concat, in the same runs.
- suite: rl
  claim: It reaches about 190 on ode-1d
  verdict: unclear at this budget
  evidence: With a sixth of the paper's updates its mean is lower, and 190 lies within the interval.
- suite: rl
  claim: It leads on ode-2d and Ant, beats cGate and FLAP, and resists distractors
  verdict: not tested
  evidence: These have run only at smoke size.
