# benchmarks/publish.py computes verdict, evidence, seeds_needed and figures from the rows.
# docs/compare.md describes the other keys.

- suite: rl
  claim: A policy without the context fails on the ODE
  contrasts:
  - rows: {experiment: ode-1d, method: unaware, split: source, metric: aer}
    against:
      method: [concat, cgate, flap, adapter]
    expect: lower
    margin: 10
  verdict: holds
  evidence: 'Of 4 tests, 4 for. ode-1d, source aer of unaware minus concat: -151.8 (-222.4 to -81.2).'
  seeds_needed: null
  figures:
  - {test: 'ode-1d, source aer of unaware minus concat', outcome: holds, seeds: 5, difference: -151.8, low: -222.4, high: -81.17, p: 0.002789}
  - {test: 'ode-1d, source aer of unaware minus cgate', outcome: holds, seeds: 5, difference: -151.5, low: -209.4, high: -93.65, p: 0.001399}
  - {test: 'ode-1d, source aer of unaware minus flap', outcome: holds, seeds: 5, difference: -151.1, low: -221.6, high: -80.5, p: 0.002832}
  - {test: 'ode-1d, source aer of unaware minus adapter', outcome: holds, seeds: 5, difference: -151.6, low: -222.1, high: -80.96, p: 0.002801}

- suite: rl
  claim: The adapter generalises better than concatenation, cGate and FLAP
  contrasts:
  - rows: {experiment: ode-1d, method: adapter, split: all, metric: aer}
    against:
      method: [concat, cgate, flap]
    expect: higher
    margin: 10
  verdict: holds
  evidence: 'ode-1d, all aer of adapter minus concat: +56.2 (42.6 to 69.8). ode-1d, all aer of adapter minus cgate: +75.9 (63.9 to 87.8). ode-1d, all aer of adapter minus flap: +52.8 (33.3 to 72.3).'
  seeds_needed: null
  figures:
  - {test: 'ode-1d, all aer of adapter minus concat', outcome: holds, seeds: 10, difference: 56.18, low: 42.61, high: 69.76, p: 2.088e-06}
  - {test: 'ode-1d, all aer of adapter minus cgate', outcome: holds, seeds: 5, difference: 75.87, low: 63.89, high: 87.84, p: 4.003e-05}
  - {test: 'ode-1d, all aer of adapter minus flap', outcome: holds, seeds: 10, difference: 52.77, low: 33.27, high: 72.27, p: 7.065e-05}

- suite: rl
  claim: The adapter extrapolates best
  looks: 2
  contrasts:
  - rows: {experiment: ode-1d, method: adapter, split: extrapolation, metric: aer}
    against:
      method: [concat, cgate, flap]
    expect: higher
    margin: 10
  verdict: holds
  evidence: 'ode-1d, extrapolation aer of adapter minus concat: +71.5 (28.9 to 114.0). ode-1d, extrapolation aer of adapter minus cgate: +156.5 (125.5 to 187.4). ode-1d, extrapolation aer of adapter minus flap: +69.1 (27.3 to 111.0). Corrected for 2 looks.'
  seeds_needed: null
  figures:
  - {test: 'ode-1d, extrapolation aer of adapter minus concat', outcome: holds, seeds: 10, difference: 71.46, low: 28.91, high: 114.0, p: 0.001882}
  - {test: 'ode-1d, extrapolation aer of adapter minus cgate', outcome: holds, seeds: 5, difference: 156.5, low: 125.5, high: 187.4, p: 9.114e-05}
  - {test: 'ode-1d, extrapolation aer of adapter minus flap', outcome: holds, seeds: 10, difference: 69.14, low: 27.27, high: 111.0, p: 0.002125}

- suite: rl
  claim: The adapter reaches about 190 on ode-1d
  contrasts:
  - rows: {experiment: ode-1d, preset: paper, method: adapter, split: all, metric: aer}
    against: 190
    expect: equal
    margin: 10
  verdict: holds
  evidence: 'ode-1d (paper), all aer of adapter minus 190: +0.5 (-5.7 to 6.7).'
  seeds_needed: null
  figures:
  - {test: 'ode-1d (paper), all aer of adapter minus 190', outcome: holds, seeds: 6, difference: 0.4838, low: -5.686, high: 6.653, p: 0.8482}

- suite: rl
  claim: The adapter leads concatenation on ode-2d, at about 160
  contrasts:
  - rows: {experiment: ode-2d, method: adapter, split: all, metric: aer}
    against: {method: concat}
    expect: higher
    margin: 10
  - rows: {experiment: ode-2d, method: adapter, split: all, metric: aer}
    against: 160
    expect: equal
    margin: 10
  verdict: undecided
  evidence: 'ode-2d, all aer of adapter minus concat: +28.7 (-8.4 to 65.8). ode-2d, all aer of adapter minus 160: -7.7 (-34.1 to 18.8). Deciding all would take about 592 seeds.'
  seeds_needed: 592
  figures:
  - {test: 'ode-2d, all aer of adapter minus concat', outcome: undecided, seeds: 5, difference: 28.73, low: -8.35, high: 65.8, p: 0.1073}
  - {test: 'ode-2d, all aer of adapter minus 160', outcome: undecided, seeds: 5, difference: -7.671, low: -34.11, high: 18.77, p: 0.7358}

- suite: rl
  claim: The adapter resists distractors better than cGate
  contrasts:
  - rows: {experiment: cartpole-distractors, method: adapter, variant: distractors=100, split: all, metric: aer}
    against: {method: cgate}
    expect: higher
    margin: 25
  verdict: holds
  evidence: 'cartpole-distractors, all aer of adapter distractors=100 minus cgate: +170.9 (98.6 to 243.2).'
  seeds_needed: null
  figures:
  - {test: 'cartpole-distractors, all aer of adapter distractors=100 minus cgate', outcome: holds, seeds: 5, difference: 170.9, low: 98.56, high: 243.2, p: 0.002344}

- suite: rl
  claim: The adapter resists distractors better than concatenation
  looks: 3
  contrasts:
  - rows: {experiment: cartpole-distractors, method: adapter, variant: distractors=100, split: all, metric: aer}
    against: {method: concat}
    expect: higher
    margin: 25
  verdict: holds
  evidence: 'cartpole-distractors, all aer of adapter distractors=100 minus concat: +89.4 (47.8 to 131.0). Corrected for 3 looks.'
  seeds_needed: null
  figures:
  - {test: 'cartpole-distractors, all aer of adapter distractors=100 minus concat', outcome: holds, seeds: 20, difference: 89.41, low: 47.77, high: 131.0, p: 5.878e-05}

- suite: rl
  claim: The adapter leads on Ant, and cGate and FLAP fail on ode-2d
  contrasts:
  - rows: {experiment: ant, method: adapter, split: all, metric: aer}
    against:
      method: [unaware, concat]
    expect: higher
    margin: 250
  - rows:
      experiment: ode-2d
      method: [cgate, flap]
      split: shifted
      metric: aer
    against: {method: concat}
    expect: lower
    margin: 10
  verdict: undecided
  evidence: 'Of 4 tests, 3 not run, 1 for. ant, all aer of adapter minus unaware: no rows.'
  seeds_needed: null
  figures:
  - {test: 'ant, all aer of adapter minus unaware', outcome: not tested}
  - {test: 'ant, all aer of adapter minus concat', outcome: not tested}
  - {test: 'ode-2d, shifted aer of cgate minus concat', outcome: holds, seeds: 5, difference: -23.98, low: -43.01, high: -4.947, p: 0.02494}
  - {test: 'ode-2d, shifted aer of flap minus concat', outcome: not tested}

- suite: rl
  claim: Under tuned PPO, the adapter generalises better on the ODE than concatenation and cGate
  contrasts:
  - rows: {experiment: ode-1d, preset: control-v1, method: ppo-adapter, split: shifted, metric: aer}
    against:
      method: [ppo-concat, ppo-cgate]
    expect: higher
    margin: 10
  verdict: does not hold
  evidence: 'ode-1d (control-v1), shifted aer of ppo-adapter minus ppo-concat: -19.2 (-43.9 to 5.5). ode-1d (control-v1), shifted aer of ppo-adapter minus ppo-cgate: +11.2 (-2.2 to 24.6).'
  seeds_needed: null
  figures:
  - {test: 'ode-1d (control-v1), shifted aer of ppo-adapter minus ppo-concat', outcome: does not hold, seeds: 10, difference: -19.19, low: -43.91, high: 5.526, p: 0.1335}
  - {test: 'ode-1d (control-v1), shifted aer of ppo-adapter minus ppo-cgate', outcome: undecided, seeds: 10, difference: 11.19, low: -2.2, high: 24.58, p: 0.103}

- suite: rl
  claim: Under tuned PPO, the adapter resists distractors better than concatenation and cGate
  looks: 2
  contrasts:
  - rows: {experiment: cartpole-distractors, method: ppo-adapter, variant: distractors=100, split: shifted, metric: aer}
    against:
      method: [ppo-concat, ppo-cgate]
    expect: higher
    margin: 25
  verdict: holds
  evidence: 'cartpole-distractors, shifted aer of ppo-adapter distractors=100 minus ppo-concat: +143.6 (88.1 to 199.0). cartpole-distractors, shifted aer of ppo-adapter distractors=100 minus ppo-cgate: +338.4 (288.5 to 388.3). Corrected for 2 looks.'
  seeds_needed: null
  figures:
  - {test: 'cartpole-distractors, shifted aer of ppo-adapter distractors=100 minus ppo-concat', outcome: holds, seeds: 27, difference: 143.6, low: 88.14, high: 199.0, p: 8.923e-07}
  - {test: 'cartpole-distractors, shifted aer of ppo-adapter distractors=100 minus ppo-cgate', outcome: holds, seeds: 27, difference: 338.4, low: 288.5, high: 388.3, p: 1.018e-15}

- suite: rl
  claim: Under tuned PPO, the adapter leads on Ant
  looks: 2
  contrasts:
  - rows: {experiment: ant, preset: robots-v1, method: ppo-adapter, split: shifted, metric: aer}
    against: {method: ppo}
    expect: higher
    margin: 250
  - rows: {experiment: ant, method: ppo-adapter, split: shifted, metric: aer}
    against: {method: ppo-concat}
    expect: higher
    margin: 250
  verdict: undecided
  evidence: 'ant (robots-v1), shifted aer of ppo-adapter minus ppo: +1466.4 (350.4 to 2582.4). ant, shifted aer of ppo-adapter minus ppo-concat: -25.2 (-466.7 to 416.3). Corrected for 2 looks. Deciding all would take about 71 seeds.'
  seeds_needed: 71
  figures:
  - {test: 'ant (robots-v1), shifted aer of ppo-adapter minus ppo', outcome: holds, seeds: 5, difference: 1466.0, low: 350.4, high: 2582.0, p: 0.0191}
  - {test: 'ant, shifted aer of ppo-adapter minus ppo-concat', outcome: undecided, seeds: 17, difference: -25.19, low: -466.7, high: 416.3, p: 1.0}

- suite: rl
  claim: Under tuned PPO, memory beats domain randomisation when Ant's density is hidden (not the paper's)
  contrasts:
  - rows: {experiment: ant, preset: robots-v1, method: rl2, split: source, metric: aer}
    against: {method: ppo}
    expect: higher
    margin: 250
  verdict: holds
  evidence: 'ant (robots-v1), source aer of rl2 minus ppo: +783.4 (58.8 to 1508.0).'
  seeds_needed: null
  figures:
  - {test: 'ant (robots-v1), source aer of rl2 minus ppo', outcome: holds, seeds: 5, difference: 783.4, low: 58.84, high: 1508.0, p: 0.03987}
