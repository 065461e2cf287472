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
  claim: It resists distractors better than cGate
  verdict: holds
  evidence: On CartPole with 100 of them, both train about as well, and cgate loses most of its score when they change.
- suite: rl
  claim: It resists distractors better than concatenation
  verdict: unclear at this budget
  evidence: In the same runs its mean is higher, but the intervals overlap and neither has finished learning.
- suite: rl
  claim: It leads on ode-2d and Ant, and beats cGate and FLAP on ode-1d
  verdict: not tested
  evidence: No rows are published that compare methods there.
