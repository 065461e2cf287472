- suite: metarl
  claim: Memory beats domain randomisation
  verdict: holds
  evidence: On cheetah velocities, every recurrent policy is far ahead of ppo, in the training range and beyond it.
- suite: metarl
  claim: Stacking gains nothing in training
  verdict: holds
  evidence: With LSTMs on cheetah velocities, the two cells' source returns are alike.
- suite: metarl
  claim: Stacked cells adapt better to goals that change
  verdict: unclear at this budget
  evidence: With LSTMs, their tracking errors on the three velocity schedules are within the spread between seeds. The thesis's plain RNNs have run only at smoke size.
- suite: metarl
  claim: A Decision Adapter as the policy's head extrapolates better (a crossover, not the thesis's)
  verdict: unclear at this budget
  evidence: Its mean is ahead of both cells on shifted and on both extrapolation schedules, but the intervals overlap widely.
