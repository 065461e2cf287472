# benchmarks/publish.py computes verdict, evidence, seeds_needed and figures from the rows.
# docs/compare.md describes the other keys.

- suite: metarl
  claim: When the goal is hidden, every recurrent policy beats domain randomisation in training
  contrasts:
  - rows:
      experiment: cheetah-direction
      method: [rl2, rl2-stacked]
      split: source
      metric: return
    against: {method: ppo}
    expect: higher
    margin: 100
  - rows:
      experiment: cheetah-velocity
      method: [rl2, rl2-stacked]
      split: source
      metric: return
    against: {method: ppo}
    expect: higher
    margin: 35
  - rows:
      experiment: [velocity-adapter, velocity-schedules]
      method: [rl2, rl2-stacked]
      split: source
      metric: return
    against: {experiment: velocity-adapter, method: ppo}
    expect: higher
    margin: 35
  verdict: holds
  evidence: 'Of 8 tests, 8 for. cheetah-direction, source return of rl2 minus ppo: +1196.5 (1057.0 to 1336.1).'
  seeds_needed: null
  figures:
  - {test: 'cheetah-direction, source return of rl2 minus ppo', outcome: holds, seeds: 5, difference: 1197.0, low: 1057.0, high: 1336.0, p: 1.155e-05}
  - {test: 'cheetah-direction, source return of rl2-stacked minus ppo', outcome: holds, seeds: 5, difference: 1172.0, low: 1071.0, high: 1273.0, p: 3.424e-06}
  - {test: 'cheetah-velocity, source return of rl2 minus ppo', outcome: holds, seeds: 5, difference: 149.7, low: 125.0, high: 174.5, p: 4.665e-05}
  - {test: 'cheetah-velocity, source return of rl2-stacked minus ppo', outcome: holds, seeds: 5, difference: 141.4, low: 120.0, high: 162.8, p: 3.269e-05}
  - {test: 'velocity-adapter, source return of rl2 minus ppo', outcome: holds, seeds: 31, difference: 157.8, low: 148.3, high: 167.2, p: 2.561e-29}
  - {test: 'velocity-adapter, source return of rl2-stacked minus ppo', outcome: holds, seeds: 31, difference: 143.6, low: 123.9, high: 163.4, p: 7.921e-19}
  - {test: 'velocity-schedules, source return of rl2 minus velocity-adapter ppo', outcome: holds, seeds: 31, difference: 103.9, low: 87.63, high: 120.1, p: 4.848e-18}
  - {test: 'velocity-schedules, source return of rl2-stacked minus velocity-adapter ppo', outcome: holds, seeds: 31, difference: 108.4, low: 88.25, high: 128.5, p: 6.007e-16}

- suite: metarl
  claim: When the goal is hidden, every recurrent policy beats domain randomisation after the shift
  looks: 2
  contrasts:
  - rows:
      experiment: cheetah-direction
      method: [rl2, rl2-stacked]
      split: shifted
      metric: return
    against: {method: ppo}
    expect: higher
    margin: 100
  - rows:
      experiment: cheetah-velocity
      method: [rl2, rl2-stacked]
      split: shifted
      metric: return
    against: {method: ppo}
    expect: higher
    margin: 35
  - rows:
      experiment: [velocity-adapter, velocity-schedules]
      method: [rl2, rl2-stacked]
      split: shifted
      metric: return
    against: {experiment: velocity-adapter, method: ppo}
    expect: higher
    margin: 35
  verdict: undecided
  evidence: 'Of 8 tests, 4 for, 4 open. cheetah-velocity, shifted return of rl2 minus ppo: +259.3 (-208.0 to 726.6). Corrected for 2 looks. Deciding all would take about 101 seeds.'
  seeds_needed: 101
  figures:
  - {test: 'cheetah-direction, shifted return of rl2 minus ppo', outcome: holds, seeds: 5, difference: 339.4, low: 124.5, high: 554.4, p: 0.008822}
  - {test: 'cheetah-direction, shifted return of rl2-stacked minus ppo', outcome: holds, seeds: 5, difference: 355.5, low: 193.1, high: 517.9, p: 0.002464}
  - {test: 'cheetah-velocity, shifted return of rl2 minus ppo', outcome: undecided, seeds: 5, difference: 259.3, low: -208.0, high: 726.6, p: 0.387}
  - {test: 'cheetah-velocity, shifted return of rl2-stacked minus ppo', outcome: undecided, seeds: 5, difference: 234.7, low: -84.63, high: 554.1, p: 0.1514}
  - {test: 'velocity-adapter, shifted return of rl2 minus ppo', outcome: holds, seeds: 31, difference: 274.9, low: 218.3, high: 331.4, p: 9.663e-15}
  - {test: 'velocity-adapter, shifted return of rl2-stacked minus ppo', outcome: holds, seeds: 31, difference: 233.8, low: 157.8, high: 309.8, p: 9.478e-10}
  - {test: 'velocity-schedules, shifted return of rl2 minus velocity-adapter ppo', outcome: undecided, seeds: 31, difference: -6.973, low: -61.82, high: 47.87, p: 1.0}
  - {test: 'velocity-schedules, shifted return of rl2-stacked minus velocity-adapter ppo', outcome: undecided, seeds: 31, difference: 42.84, low: -20.84, high: 106.5, p: 0.8354}

- suite: metarl
  claim: Memory beats tuned domain randomisation when Walker's body is hidden
  contrasts:
  - rows: {experiment: walker-params, preset: robots-v1, method: rl2, split: source, metric: return}
    against: {method: ppo}
    expect: higher
    margin: 40
  verdict: does not hold
  evidence: 'walker-params (robots-v1), source return of rl2 minus ppo: -57.9 (-112.4 to -3.4).'
  seeds_needed: null
  figures:
  - {test: 'walker-params (robots-v1), source return of rl2 minus ppo', outcome: does not hold, seeds: 5, difference: -57.88, low: -112.4, high: -3.4, p: 0.04198}

- suite: metarl
  claim: Stacking gains nothing in training
  contrasts:
  - rows:
      experiment: [cheetah-direction, direction-schedules]
      method: rl2-stacked
      split: source
      metric: return
    against: {method: rl2}
    expect: not higher
    margin: 100
  - rows:
      experiment: [cheetah-velocity, velocity-schedules]
      method: rl2-stacked
      split: source
      metric: return
    against: {method: rl2}
    expect: not higher
    margin: 35
  - rows:
      experiment: [hopper-params, walker-params]
      method: rl2-stacked
      split: source
      metric: return
    against: {method: rl2}
    expect: not higher
    margin: 40
  verdict: holds
  evidence: 'Of 6 tests, 6 for. cheetah-direction, source return of rl2-stacked minus rl2: -24.3 (-112.2 to 63.6).'
  seeds_needed: null
  figures:
  - {test: 'cheetah-direction, source return of rl2-stacked minus rl2', outcome: holds, seeds: 5, difference: -24.29, low: -112.2, high: 63.58, p: 1.0}
  - {test: 'direction-schedules, source return of rl2-stacked minus rl2', outcome: holds, seeds: 50, difference: -80.07, low: -108.4, high: -51.79, p: 2.459e-09}
  - {test: 'cheetah-velocity, source return of rl2-stacked minus rl2', outcome: holds, seeds: 5, difference: -8.285, low: -27.66, high: 11.09, p: 0.64}
  - {test: 'velocity-schedules, source return of rl2-stacked minus rl2', outcome: holds, seeds: 50, difference: 4.541, low: -12.15, high: 21.23, p: 1.0}
  - {test: 'hopper-params, source return of rl2-stacked minus rl2', outcome: holds, seeds: 5, difference: -40.97, low: -97.29, high: 15.35, p: 0.1455}
  - {test: 'walker-params, source return of rl2-stacked minus rl2', outcome: holds, seeds: 5, difference: -62.2, low: -135.1, high: 10.69, p: 0.08629}

- suite: metarl
  claim: Stacked cells adapt better to goals that change (as plain RNNs)
  looks: 3
  contrasts:
  - rows:
    - experiment: velocity-schedules
      method: rl2-stacked
      split: [interpolation, extrapolation-1, extrapolation-2]
      metric: tracking_error
    - experiment: direction-schedules
      method: rl2-stacked
      split: [backward-forward, forward-backward]
      metric: tracking_error
    against: {method: rl2}
    expect: lower
    margin: 0.175
    average: true
  verdict: does not hold
  evidence: 'velocity-schedules and direction-schedules, mean tracking_error of rl2-stacked minus rl2 over 5 splits: -0.081 (-0.164 to 0.003). Corrected for 3 looks.'
  seeds_needed: null
  figures:
  - {test: 'velocity-schedules and direction-schedules, mean tracking_error of rl2-stacked minus rl2 over 5 splits', outcome: does not hold, seeds: 50, difference: -0.08066, low: -0.164, high: 0.002711, p: 0.06097}

- suite: metarl
  claim: Stacked cells adapt better than an ordinary cell with as few parameters
  contrasts:
  - rows:
    - experiment: velocity-schedules
      method: rl2-stacked
      split: [interpolation, extrapolation-1, extrapolation-2]
      metric: tracking_error
    - experiment: direction-schedules
      method: rl2-stacked
      split: [backward-forward, forward-backward]
      metric: tracking_error
    against: {method: rl2-matched}
    expect: lower
    margin: 0.175
    average: true
  verdict: undecided
  evidence: 'velocity-schedules and direction-schedules, mean tracking_error of rl2-stacked minus rl2-matched over 5 splits: -0.064 (-0.213 to 0.084). Deciding all would take about 79 seeds.'
  seeds_needed: 79
  figures:
  - {test: 'velocity-schedules and direction-schedules, mean tracking_error of rl2-stacked minus rl2-matched over 5 splits', outcome: undecided, seeds: 22, difference: -0.06444, low: -0.2127, high: 0.08385, p: 0.6123}

- suite: metarl
  claim: The ordinary plain RNN flips over more often
  looks: 3
  contrasts:
  - rows:
    - experiment: velocity-schedules
      method: rl2
      split: [interpolation, extrapolation-1, extrapolation-2]
      metric: falls
    - experiment: direction-schedules
      method: rl2
      split: [backward-forward, forward-backward]
      metric: falls
    against: {method: rl2-stacked}
    expect: higher
    margin: 0.05
    average: true
  verdict: undecided
  evidence: 'velocity-schedules and direction-schedules, mean falls of rl2 minus rl2-stacked over 5 splits: +0.081 (-0.029 to 0.191). Corrected for 3 looks. Deciding all would take about 171 seeds.'
  seeds_needed: 171
  figures:
  - {test: 'velocity-schedules and direction-schedules, mean falls of rl2 minus rl2-stacked over 5 splits', outcome: undecided, seeds: 50, difference: 0.0808, low: -0.0291, high: 0.1907, p: 0.2235}

- suite: metarl
  claim: With sparse rewards, a trial's second episode beats its first
  contrasts:
  - rows:
      experiment: point-goal
      method: [rl2, rl2-stacked]
      split: source
      metric: return
    against: {metric: return_episode_1}
    expect: higher
    margin: 2.5
  - rows:
      experiment: maze
      method: [rl2, rl2-stacked]
      split: source
      metric: return
    against: {metric: return_episode_1}
    expect: higher
    margin: 0.8
  verdict: holds
  evidence: 'Of 4 tests, 4 for. point-goal, source return of rl2 minus return_episode_1: +7.3 (1.3 to 13.3).'
  seeds_needed: null
  figures:
  - {test: 'point-goal, source return of rl2 minus return_episode_1', outcome: holds, seeds: 5, difference: 7.31, low: 1.348, high: 13.27, p: 0.02452}
  - {test: 'point-goal, source return of rl2-stacked minus return_episode_1', outcome: holds, seeds: 5, difference: 8.926, low: 3.674, high: 14.18, p: 0.007364}
  - {test: 'maze, source return of rl2 minus return_episode_1', outcome: holds, seeds: 5, difference: 5.258, low: 3.977, high: 6.539, p: 0.0002388}
  - {test: 'maze, source return of rl2-stacked minus return_episode_1', outcome: holds, seeds: 5, difference: 4.68, low: 3.403, high: 5.958, p: 0.0003738}

- suite: metarl
  claim: Memory can be trained to identify the task
  contrasts:
  - rows: {experiment: velocity-identification, method: rl2-sysid, split: source, metric: r2}
    against: 0
    expect: higher
    margin: 0.05
  verdict: holds
  evidence: 'velocity-identification, source r2 of rl2-sysid: +0.958 (0.892 to 1.025).'
  seeds_needed: null
  figures:
  - {test: 'velocity-identification, source r2 of rl2-sysid', outcome: holds, seeds: 5, difference: 0.9585, low: 0.8919, high: 1.025, p: 2.344e-06}

- suite: metarl
  claim: A Decision Adapter as the policy's head extrapolates better (a crossover, not the thesis's)
  looks: 2
  contrasts:
  - rows: {experiment: velocity-adapter, method: rl2-adapter, split: shifted, metric: return}
    against:
      method: [rl2, rl2-stacked]
    expect: higher
    margin: 35
  verdict: undecided
  evidence: 'velocity-adapter, shifted return of rl2-adapter minus rl2: -12.5 (-75.5 to 50.5). velocity-adapter, shifted return of rl2-adapter minus rl2-stacked: +28.6 (-37.3 to 94.5). Corrected for 2 looks. Deciding all would take about 5,578 seeds.'
  seeds_needed: 5578
  figures:
  - {test: 'velocity-adapter, shifted return of rl2-adapter minus rl2', outcome: undecided, seeds: 31, difference: -12.49, low: -75.48, high: 50.5, p: 1.0}
  - {test: 'velocity-adapter, shifted return of rl2-adapter minus rl2-stacked', outcome: undecided, seeds: 31, difference: 28.57, low: -37.32, high: 94.45, p: 1.0}
