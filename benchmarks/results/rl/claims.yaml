- suite: rl
  claim: A policy without the context fails on the ODE
  verdict: holds
  evidence: On ode-1d, unaware is far below every other method, even on its training contexts.
- suite: rl
  claim: The adapter generalises better than concatenation, cGate and FLAP
  verdict: holds
  evidence: On ode-1d at the standard preset, its worst seed beats the best seed of each.
- suite: rl
  claim: It extrapolates best
  verdict: holds
  evidence: In the same runs. cgate interpolates as well as it does, and fails outside the training range.
- suite: rl
  claim: It reaches about 190 on ode-1d
  verdict: holds
  evidence: With the paper's protocol and half of its budget. At the standard preset its mean is 183 to 191, depending on device and precision.
- suite: rl
  claim: It leads concatenation on ode-2d, at about 160
  verdict: holds
  evidence: It leads (Welch's test, p = 0.02). With a sixth of the paper's updates its mean is lower, and 160 lies within the interval.
- suite: rl
  claim: It resists distractors better than cGate
  verdict: holds
  evidence: On CartPole the two are alike without distractors. With 100, cgate loses most of its score when they change.
- suite: rl
  claim: It resists distractors better than concatenation
  verdict: unclear at this budget
  evidence: In the same runs its mean is higher, but the intervals overlap and neither has finished learning.
- suite: rl
  claim: It leads on Ant, and cGate and FLAP fail on ode-2d
  verdict: not tested
  evidence: No rows are published that compare those methods there.
