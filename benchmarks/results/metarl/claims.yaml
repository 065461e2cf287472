- suite: metarl
  claim: Memory beats domain randomisation when the goal is hidden
  verdict: holds
  evidence: On the cheetah's directions and velocities, every recurrent policy is far ahead of ppo, in training and after the shift.
- suite: metarl
  claim: Memory beats domain randomisation when the body is hidden
  verdict: unclear at this budget
  evidence: On Hopper both cells lead on source. On Walker, the lead of rl2 is not significant (Welch's test, p = 0.18), and rl2-stacked has none. After the shift, neither leads on either robot.
- suite: metarl
  claim: Stacking gains nothing in training
  verdict: holds
  evidence: Its source return is never clearly ahead. It is behind on Hopper and Walker, and with plain RNNs on directions.
- suite: metarl
  claim: Stacked cells adapt better to goals that change
  verdict: unclear at this budget
  evidence: With the thesis's plain RNNs, the stacked cell's mean tracking error is lower on four of the five schedules, but no difference is significant (Welch's test, p = 0.09 or more). LSTMs show none either.
- suite: metarl
  claim: The ordinary plain RNN flips over more often
  verdict: unclear at this budget
  evidence: It does in the mean on four of the five schedules, but the intervals overlap on each, and both cells flip often.
- suite: metarl
  claim: With sparse rewards, a trial's second episode beats its first
  verdict: holds
  evidence: On the point goal and in the maze, it does for every seed of both cells, on source and shifted tasks.
- suite: metarl
  claim: Memory can be trained to identify the task
  verdict: holds
  evidence: For the cheetah's goal velocity, on held-out goals within the training range. Beyond it, R² is negative.
- suite: metarl
  claim: A Decision Adapter as the policy's head extrapolates better (a crossover, not the thesis's)
  verdict: unclear at this budget
  evidence: Its mean is ahead of both cells on shifted and on both extrapolation schedules, but the intervals overlap widely.
